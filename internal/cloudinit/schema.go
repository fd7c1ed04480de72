package cloudinit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func (c *cli) newSchemaCommand() *cobra.Command {
	var file, kind string
	var system, annotate bool
	cmd := &cobra.Command{
		Use:   "schema --config-file FILE | --system",
		Short: "Check user-data or a network's description",
		Args:  cobra.NoArgs,
		RunE: c.run(func(cmd *cobra.Command, _ []string) error {
			switch {
			case kind != "cloud-config" && kind != "network-config":
				return c.usage("--schema-type takes cloud-config or network-config")
			case system == (file != ""):
				return errors.New("give either --config-file or --system")
			case system && !c.privileged:
				return errors.New("only root may read this machine's user-data; use sudo")
			}
			what := "user-data"
			var text []byte
			var findings userdata.Findings
			var err error
			if system {
				text, findings, err = c.checkSystem(cmd.Context())
			} else if text, err = readInput(file); err == nil && kind == "network-config" {
				what = kind
				if _, err := network.Parse(file, text); err != nil {
					findings = userdata.Findings{{Severity: userdata.Error, File: file, Message: err.Error()}}
				}
			} else if err == nil {
				findings = checkFile(cmd.Context(), os.DirFS(string(c.root)), file, text)
			}
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			for _, finding := range findings {
				fmt.Fprintln(cmd.ErrOrStderr(), finding)
			}
			switch {
			case !slices.ContainsFunc(findings, breaksSchema):
				fmt.Fprintln(out, "Valid schema", cmp.Or(file, what))
				return nil
			case annotate:
				printAnnotated(out, cmp.Or(file, what), userdata.Unpack(text), findings)
			default:
				fmt.Fprintln(out, "Invalid", what, cmp.Or(file, instanceDir(c.readID(instanceIDFile))+"/user-data.txt"))
			}
			c.code = 1
			fmt.Fprintln(cmd.ErrOrStderr(), "Error: Invalid schema:", what)
			return nil
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&file, "config-file", "c", "", "the file to check")
	flags.StringVarP(&kind, "schema-type", "t", "cloud-config", "cloud-config or network-config")
	flags.BoolVar(&system, "system", false, "check what this machine was given")
	flags.BoolVar(&annotate, "annotate", false, "print the file with its errors marked")
	flags.StringP("instance-data", "i", "", "accepted and ignored: a template is checked with example values")
	return cmd
}

// breaksSchema leaves out Landfall's advice, and keys that only cloud-init acts on.
func breaksSchema(f userdata.Finding) bool {
	return f.Severity == userdata.Error ||
		slices.Contains([]string{"unknown_key", "near_miss", "unknown_format", "wrong_type", "bad_value", "missing_key"}, f.Code) ||
		f.Code == "header" && !strings.Contains(f.Message, "#!")
}

func checkFile(ctx context.Context, machine fs.FS, name string, text []byte) userdata.Findings {
	image, _ := userdata.ReadImage(machine) // only its distribution is wanted
	_, findings := userdata.Load(ctx, userdata.Input{
		Preview: true, Name: name, UserData: text, Image: userdata.Image{Distro: image.Distro},
		Instance: userdata.Instance{Platform: "nocloud", ID: "example-id", Hostname: "example", Region: "example-region", Zone: "example-zone"},
	})
	return findings
}

func (r root) checkSystem(ctx context.Context) ([]byte, userdata.Findings, error) {
	if !r.exists(userDataFile) {
		return nil, nil, fmt.Errorf("%s does not exist; 'agent status' says how far the boot is", userDataFile)
	}
	input, err := r.lastInput()
	if err != nil {
		return nil, nil, err
	}
	_, findings := userdata.Load(ctx, input)
	return input.UserData, slices.DeleteFunc(findings, func(f userdata.Finding) bool {
		return f.Severity != userdata.Error && strings.HasPrefix(f.File, "/etc/") // the image's are not what was given
	}), nil
}

func printAnnotated(out io.Writer, name, text string, findings userdata.Findings) {
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	var notes []string
	for _, f := range findings {
		if !breaksSchema(f) {
			continue
		}
		label := fmt.Sprintf("E%d", len(notes)+1)
		notes = append(notes, "# "+label+": "+f.Text())
		if f.File == name && f.Line > 0 && f.Line <= len(lines) {
			lines[f.Line-1] += "\t\t# " + label
		}
	}
	fmt.Fprintf(out, "%s\n\n# Errors: -------------\n%s\n", strings.Join(lines, "\n"), strings.Join(notes, "\n"))
}
