package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/image/bake"
	"github.com/landfall-agent/landfall/internal/status"
)

type bakeFlags struct {
	bake.Options
	root, image, output, size string
	force                     bool
}

func newBakeCommand() *cobra.Command {
	var flags bakeFlags
	command := &cobra.Command{
		Use:   "bake FILE (--root DIR | --image IN --output OUT)",
		Short: "Install the packages and run the image's steps ahead of time, and seal the image",
		Long: `Do part of the user-data ahead of time, in an image: its repositories, its packages and its
steps with 'per: image'. Then seal the result. A boot with the same file skips what the image has done,
and runs whatever has been edited or added since.

Accounts, write_files and credentials are there during the bake, and gone after it. The work is
done in a systemd-nspawn container with the host's network, and nothing is kept unless all of it
succeeds. With --root / it is done on this very machine, which must be a builder that you
mean to turn into an image. It needs root.`,
		Example: "  agent bake user-data.yaml --image debian-13.qcow2 --output workspace.qcow2 --package landfall.deb --size 20G\n" +
			"  agent bake user-data.yaml --root /mnt/image\n  agent bake user-data.yaml --root / && poweroff",
		Args:    cobra.ExactArgs(1),
		PreRunE: checkBakeFlags,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if flags.Name, flags.UserData, err = readUserDataArgument(command, args[0]); err != nil {
				return err
			}
			flags.Progress = command.ErrOrStderr()
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			if name, contained := bake.Contained(); contained {
				flags.Name = name
				return bake.Machine(ctx, flags.Options)
			}
			baked, err := flags.bake(ctx, command.Flags().Changed("image"))
			if err != nil && ctx.Err() != nil {
				command.PrintErrln(status.Printable(err.Error()))
				return exitCode(exitInterrupted)
			} else if err != nil {
				return err
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), "baked", status.Printable(baked))
			return err
		},
	}
	command.Flags().StringVar(&flags.root, "root", "", "bake the root filesystem in this `directory`, which a failed bake leaves as it was; / means the running machine")
	command.Flags().StringVar(&flags.image, "image", "", "bake a copy of this raw or qcow2 image `file`")
	command.Flags().StringVar(&flags.output, "output", "", "the `file` to write, which must not exist yet; it has the format of --image, unless it ends in .raw or .qcow2")
	command.Flags().StringVar(&flags.size, "size", "", "grow the image and its root filesystem to this `size`, such as 20G; the root must be the last partition")
	command.Flags().StringVar(&flags.Package, "package", "", "install Landfall from this deb or rpm `file` first, as an image without Landfall needs")
	command.Flags().BoolVar(&flags.AllKeys, "all-keys", false, "remove every authorized SSH key, not only the platform's")
	command.Flags().BoolVar(&flags.force, "force", false, "bake the running machine although it is still being provisioned")
	return command
}

func checkBakeFlags(command *cobra.Command, args []string) error {
	given := command.Flags().Changed
	switch err := checkRootOrImage(command, args); {
	case err != nil:
		return err
	case given("image") && !given("output"):
		return errors.New("--image is never changed, so name the file to write with --output")
	case given("root") && (given("output") || given("size")):
		return errors.New("--output and --size go with --image; a directory given as --root is baked in place")
	}
	return nil
}

// bake returns what it has baked.
func (f bakeFlags) bake(ctx context.Context, isImage bool) (_ string, err error) {
	var size int64
	if f.size != "" {
		if size, err = bake.ParseSize(f.size); err != nil {
			return "", fmt.Errorf("--size: %w", err)
		}
	}
	if _, err := os.Stat(f.Package); f.Package != "" && err != nil {
		return "", fmt.Errorf("--package: %w", err)
	}
	switch {
	case os.Geteuid() != 0:
		return "", errors.New("baking needs root: run this with sudo")
	case isImage && (f.image == "" || f.output == ""):
		return "", errors.New("--image or --output is empty")
	case isImage:
		return f.output, bake.Image(ctx, f.image, f.output, size, f.Options)
	}
	dir, err := rootDirectory(f.root)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", fmt.Errorf("--root: there is no directory %s", f.root)
	case err != nil:
		return "", err
	case f.root != "/" && isOwnRoot(dir):
		return "", fmt.Errorf("%s is this machine's own root; if it is a builder that you mean to bake, say --root /", f.root)
	case f.root != "/":
		return dir, bake.Directory(ctx, dir, f.Options)
	}
	if err := checkIdle(ctx, f.force); err != nil {
		return "", fmt.Errorf("not baked: %w", err)
	}
	return "this machine; power it off from this session", bake.Machine(ctx, f.Options)
}

func isOwnRoot(dir string) bool {
	given, err := os.Stat(dir)
	ours, ourErr := os.Stat("/")
	return err == nil && ourErr == nil && os.SameFile(given, ours)
}
