package cloudinit

import (
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/userdata"
)

func (c *cli) newDevelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "devel", Short: "Render a template, or join parts into one user-data", Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("of devel, Landfall provides render, make-mime and schema")
		},
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
	}
	cmd.AddCommand(c.newRenderCommand(), c.newMakeMIMECommand(), c.newSchemaCommand())
	return cmd
}

func (c *cli) newRenderCommand() *cobra.Command {
	var q query
	cmd := &cobra.Command{
		Use: "render FILE", Short: "Print a Jinja template with this instance's data", Args: cobra.ExactArgs(1),
		RunE: c.run(func(cmd *cobra.Command, args []string) error {
			data, err := c.readData(q)
			if err != nil {
				return err
			}
			template, err := readInput(args[0])
			if err != nil {
				return err
			}
			header, _, _ := strings.Cut(strings.ToLower(string(template)), "\n")
			if !strings.Contains(header, "template:") || !strings.Contains(header, "jinja") {
				return fmt.Errorf("%s is no template: its first line must be '## template: jinja'", args[0])
			}
			text, err := userdata.Render(string(template), userdata.TemplateNames(data))
			if err == nil {
				fmt.Fprint(cmd.OutOrStdout(), text)
			}
			return err
		}),
	}
	cmd.Flags().StringVarP(&q.instanceData, "instance-data", "i", "", "read this instance-data.json")
	return cmd
}

var partTypes = strings.Fields(`cloud-boothook cloud-config cloud-config-archive cloud-config-jsonp jinja2 part-handler
	x-include-once-url x-include-url x-shellscript x-shellscript-per-boot x-shellscript-per-instance x-shellscript-per-once`)

func (c *cli) newMakeMIMECommand() *cobra.Command {
	var attachments []string
	var list, force bool
	cmd := &cobra.Command{
		Use: "make-mime -a FILE:TYPE...", Short: "Join files into one user-data", Args: cobra.NoArgs,
		RunE: c.run(func(cmd *cobra.Command, _ []string) error {
			if list {
				fmt.Fprintln(cmd.OutOrStdout(), strings.Join(partTypes, "\n"))
				return nil
			}
			var parts []mimePart
			for _, attachment := range attachments {
				name, kind, found := strings.Cut(attachment, ":")
				if kind = strings.TrimSpace(kind); !found || mime.FormatMediaType("text/"+kind, nil) == "" {
					return c.usage("--attach takes FILE:TYPE, such as setup.sh:x-shellscript")
				} else if !force && !slices.Contains(partTypes, strings.ToLower(kind)) {
					return fmt.Errorf("%s is not among --list-types; --force takes it all the same", kind)
				}
				text, err := readInput(name)
				if err != nil {
					return err
				} else if len(text) > userdata.MaxSize {
					return fmt.Errorf("%s is over %d MiB", name, userdata.MaxSize>>20)
				}
				parts = append(parts, mimePart{"text/" + kind, name, text})
			}
			_, err := cmd.OutOrStdout().Write(joinParts(parts))
			return err
		}),
	}
	cmd.Flags().StringArrayVarP(&attachments, "attach", "a", nil, "a file and its type, such as setup.sh:x-shellscript")
	cmd.Flags().BoolVarP(&list, "list-types", "l", false, "print the types")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "take a type that is not among them")
	return cmd
}

type mimePart struct {
	mediaType, filename string
	content             []byte
}

func joinParts(parts []mimePart) []byte {
	const boundary, width = "==landfall==", 76 // no line of base64 begins with dashes
	message := fmt.Appendf(nil, "Content-Type: multipart/mixed; boundary=%q\nMIME-Version: 1.0\n\n", boundary)
	for _, part := range parts {
		message = fmt.Appendf(message, "--%s\nContent-Type: %s; charset=\"utf-8\"\nContent-Transfer-Encoding: base64\nContent-Disposition: %s\n\n",
			boundary, part.mediaType, mime.FormatMediaType("attachment", map[string]string{"filename": part.filename}))
		for line := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, part.content), width) {
			message = append(append(message, line...), '\n')
		}
		message = append(message, '\n')
	}
	return fmt.Appendf(message, "--%s--\n", boundary)
}
