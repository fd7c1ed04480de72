package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/platform"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

// Work is a step that "single" runs itself.
type Work struct {
	Step      string
	EveryBoot bool
	Run       func(context.Context) error
}

// Planner returns the work of one module, which writes to output.
type Planner func(config *userdata.Config, instance userdata.Instance, module string, output io.Writer) (work []Work, known bool)

type single struct {
	module, frequency string
	files             []string
}

func (c *cli) newSingleCommand() *cobra.Command {
	var s single
	cmd := &cobra.Command{
		Use:   "single --name MODULE",
		Short: "Run one module now, with the image's settings and the last user-data",
		Args:  cobra.ArbitraryArgs,
		RunE: c.runAsRoot(func(cmd *cobra.Command, args []string) error {
			if s.module == "" || !slices.Contains([]string{"", "always", "instance", "once"}, s.frequency) {
				return c.usage("--name is needed, and --frequency takes always, instance or once")
			}
			if len(args) > 0 {
				return c.usage("Landfall's modules take no arguments; put the settings in a file, and give it with --file")
			}
			s.module = strings.TrimPrefix(strings.ReplaceAll(strings.TrimSuffix(s.module, ".py"), "-", "_"), "cc_")
			if s.module == "ubuntu_advantage" {
				s.module = "ubuntu_pro"
			}
			return c.single(cmd.Context(), s, cmd.ErrOrStderr())
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&s.module, "name", "n", "", "the module, such as cc_growpart or write_files")
	flags.StringVar(&s.frequency, "frequency", "", "always, instance or once (default: the module's own)")
	flags.StringArrayVarP(&s.files, "file", "f", nil, "settings to merge over the user-data")
	flags.Bool("report", false, "accepted and ignored")
	return cmd
}

func (c *cli) single(ctx context.Context, s single, out io.Writer) error {
	input, err := c.lastInput()
	if err != nil {
		return err
	}
	if input.UserData, err = withFiles(input.UserData, s.files); err != nil {
		return err
	}
	config, findings := userdata.Load(ctx, input)
	for _, finding := range findings {
		fmt.Fprintln(out, finding)
	}
	if findings.HasErrors() {
		return errors.New("nothing was run, because the settings have an error")
	}
	work, known := c.Plan(config, input.Instance, s.module, out)
	switch s.module {
	case "growpart", "resizefs":
		return c.grow(ctx, s.module, config, out)
	case "disk_setup", "mounts":
		if err := c.setUpDisks(ctx, s, out); err != nil {
			return err
		}
	default:
		if !known && !slices.Contains(perInstanceModules, s.module) {
			return fmt.Errorf("there is no module %s", s.module)
		}
	}
	return c.runWork(ctx, s, input.Instance.ID, work)
}

// runWork goes by the module's mark, as cloud-init does.
func (c *cli) runWork(ctx context.Context, s single, instanceID string, work []Work) error {
	mark := Marks{c.root, instanceID}.file(s.module)
	if s.frequency == "once" {
		mark = onceMark(s.module)
	}
	marked := instanceID != "" && c.hasMark(mark)
	var failures []error
	var toMark bool
	for _, w := range work {
		always := s.frequency == "always" || s.frequency == "" && w.EveryBoot
		if marked && !always {
			continue
		}
		toMark = toMark || !always && instanceID != ""
		if err := w.Run(ctx); err != nil {
			failures = append(failures, fmt.Errorf("step %s: %w", w.Step, err))
		} else {
			c.acceptIfBroken(ctx, w.Step)
		}
	}
	if toMark {
		failures = append(failures, c.setMark(mark))
	}
	return errors.Join(failures...)
}

// acceptIfBroken lets the boot go on past a failed step whose work has now been done.
func (c *cli) acceptIfBroken(ctx context.Context, name string) {
	current, _ := c.Daemon.Status(ctx) // without a daemon there are no steps
	for _, step := range current.Steps {
		if step.Name == name && (step.State == "failed" || step.State == "interrupted") {
			_ = c.Daemon.Skip(ctx, name) // or else the status goes on naming it
		}
	}
}

// setUpDisks leaves disks to the daemon, which alone knows what is in use.
func (c *cli) setUpDisks(ctx context.Context, s single, out io.Writer) error {
	switch {
	case len(s.files) > 0:
		return errors.New("disks are set up only from the machine's own settings; put the file in /etc/cloud/cloud.cfg.d")
	case c.agentStopped(ctx):
		fmt.Fprintln(out, "cloud-init: the agent is not running, so the disks are set up at the next boot")
		return nil
	}
	if err := c.Daemon.Apply(ctx); err != nil || c.InStep {
		return err
	}
	return c.Daemon.Hold(ctx, "login")
}

func (c *cli) grow(ctx context.Context, module string, config *userdata.Config, out io.Writer) error {
	growpart := config.Growpart
	switch {
	case config.Partial:
		return fmt.Errorf("nothing was grown, because the configuration was not wholly read: %s", config.PartialCause)
	case !c.exists("/proc/self/mountinfo"):
		fmt.Fprintln(out, "cloud-init: /proc is not mounted, so nothing is grown before the next boot")
	case module == "resizefs" && config.ResizeRootfs != "false":
		_, err := mount.GrowFilesystem(c.path("/"))
		return err
	case module == "growpart" && growpart.Mode != "off" && (growpart.IgnoreGrowrootDisabled || !c.exists("/etc/growroot-disabled")):
		for _, device := range growpart.Devices {
			// As in cloud-init, a device that cannot grow is no failure.
			if _, err := mount.GrowDevice(ctx, c.path(device), growpart.Devices); err != nil {
				fmt.Fprintf(out, "warning: %s was not grown: %v\n", device, err)
			}
		}
	}
	return nil
}

// lastInput is the image's settings as they are now, with what the last boot was given.
func (r root) lastInput() (userdata.Input, error) {
	image, err := userdata.ReadImage(os.DirFS(string(r)))
	input := userdata.Input{Image: image, Fetch: func(ctx context.Context, address string, _ bool) ([]byte, error) {
		if fetch.IsLocal(address) {
			if body, err := (&fetch.Client{Limit: userdata.MaxSize}).Get(ctx, address); err == nil {
				return body, nil
			}
		}
		return platform.LastInclude(r.path(host.PlatformDir), address)
	}}
	if err != nil {
		return input, err
	}
	last, err := platform.Last(r.path(host.PlatformDir))
	if err != nil {
		return input, err
	} else if last != nil {
		input.Instance, input.PlatformConfig, input.VendorData, input.UserData = last.Instance, last.Config, last.VendorData, last.UserData
	}
	// This is what "agent apply FILE" has put in the user-data's place, if anything.
	if used, err := os.ReadFile(r.path(userDataFile)); err == nil {
		input.UserData = used
	} else if !errors.Is(err, fs.ErrNotExist) {
		return input, err
	}
	return input, nil
}

// withFiles returns user-data in which the files' keys outrank those that it had.
func withFiles(userData []byte, files []string) ([]byte, error) {
	if len(files) == 0 {
		return userData, nil
	}
	parts := []mimePart{{"application/octet-stream", "user-data", userData}}
	for _, name := range files {
		text, err := readInput(name)
		if err != nil {
			return nil, err
		}
		parts = append(parts, mimePart{"text/cloud-config", name, text})
	}
	return joinParts(parts), nil
}

// readInput also takes a pipe, and reads one byte past the limit, which Load then refuses.
func readInput(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, userdata.MaxSize+1))
}
