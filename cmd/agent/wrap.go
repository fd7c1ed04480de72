package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/image/wrap"
	"github.com/landfall-agent/landfall/internal/volumes"
)

func newWrapCommand() *cobra.Command {
	var source userDataSource
	var from, sums string
	command := &cobra.Command{
		Use:   "wrap FILE --from URL --sums SHA256SUMS",
		Short: "Print user-data that installs Landfall on an image with cloud-init",
		Long: `Print user-data for an image that has cloud-init and no Landfall. On its first boot the
machine fetches its package from the folder at URL, checks it against the sum, and
installs it. Landfall then applies FILE in that same boot. The output also works on an
image that has Landfall. FILE may be - for standard input, and is checked as by
"agent validate".`,
		Example: "  agent wrap user-data.yaml --from https://example.com/landfall --sums dist/SHA256SUMS >wrapped",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			text, err := os.ReadFile(sums)
			if err != nil {
				return fmt.Errorf("cannot read the sums: %w", err)
			}
			packages, err := wrap.ParseSums(string(text))
			if err != nil {
				return fmt.Errorf("cannot use %s: %w", sums, err)
			}
			loaded, err := source.load(command, args[0])
			if err != nil {
				return err
			}
			printFindings(command.ErrOrStderr(), loaded.findings)
			if loaded.findings.HasErrors() {
				return errors.New("not wrapped: a machine would not apply all of this user-data")
			}
			wrapped, err := wrap.Wrap(loaded.config.UserData, guardedPaths(loaded.volumes), from, packages)
			if err != nil {
				return err
			}
			if clouds := wrap.OverLimits(len(wrapped)); len(clouds) > 0 {
				command.PrintErrf("warning: the result has %d bytes, which is over the size limit of %s; wrap the file gzipped, or move parts of it to an #include\n",
					len(wrapped), strings.Join(clouds, ", "))
			}
			_, err = command.OutOrStdout().Write(wrapped)
			return err
		},
	}
	command.Flags().StringVar(&from, "from", "", "the HTTP or HTTPS `URL` of a folder that holds the packages, as \"make package\" names them; a query, such as a signature, is kept")
	command.Flags().StringVar(&sums, "sums", "", "the `file` of the packages' SHA-256 sums; they go into the output, so the server need not be trusted")
	source.addFlags(command)
	_ = errors.Join(command.MarkFlagRequired("from"), command.MarkFlagRequired("sums")) // both exist
	return command
}

// guardedPaths takes all under /home for a home, since the image's default user is not known here.
func guardedPaths(planned []volumes.Volume) (paths []string) {
	for _, volume := range planned {
		if volume.Required || strings.HasPrefix(volume.Path+"/", "/home/") {
			paths = append(paths, volume.Path)
		}
	}
	return paths
}
