package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
)

// The values of `cloud-init status`, other than "error".
const (
	notStarted = "not started"
	running    = "running"
	done       = "done"
	disabled   = "disabled"
)

const waitInterval = 250 * time.Millisecond

// report is what `cloud-init status` knows.
type report struct {
	*progress
	state       string
	off         Switch
	errors      []string
	recoverable map[string][]string
	// cleaned is set after `cloud-init clean`, when there is nothing to wait for.
	cleaned bool
}

func (c *cli) newStatusCommand() *cobra.Command {
	var wait, long bool
	var format string
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Report whether cloud-config has finished",
		Args:  cobra.NoArgs,
		RunE: c.run(func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains([]string{"tabular", "json", "yaml"}, format) {
				c.code = exitUsage
				return errors.New("--format must be json, yaml or tabular")
			}
			out, dots := cmd.OutOrStdout(), io.Discard
			if format == "tabular" {
				dots = out
			}
			r, err := c.awaitStatus(cmd.Context(), wait, dots)
			if err != nil {
				return err
			}
			c.code = r.exitCode()
			return r.print(out, format, long)
		}),
	}
	cmd.Flags().BoolVarP(&wait, "wait", "w", false, "wait until it has")
	cmd.Flags().BoolVarP(&long, "long", "l", false, "show the errors too")
	cmd.Flags().StringVar(&format, "format", "tabular", "json, yaml or tabular")
	return cmd
}

func (c *cli) awaitStatus(ctx context.Context, wait bool, dots io.Writer) (report, error) {
	for round := 0; ; round++ {
		// Asking systemd costs a process, so a long wait does it seldom.
		r, err := c.status(ctx, round%20 == 0)
		if err != nil || !wait || r.state == done || r.state == disabled || r.cleaned {
			return r, err
		}
		fmt.Fprint(dots, ".")
		if err := retry.Sleep(ctx, waitInterval); err != nil {
			return r, err
		}
	}
}

func (c *cli) status(ctx context.Context, checkAgent bool) (report, error) {
	stopped := checkAgent && !c.exists(resultFile) && c.agentStopped(ctx)
	// The result is written after the status, so it is looked for first.
	finished := c.exists(resultFile)
	p, err := c.readProgress(statusFile)
	if err != nil {
		return report{}, err
	}
	r := report{progress: p, errors: []string{}, recoverable: map[string][]string{}}
	for _, s := range p.stages() {
		r.errors = append(r.errors, s.Errors...)
		for level, messages := range s.Recoverable {
			r.recoverable[level] = append(r.recoverable[level], messages...)
		}
	}
	// A file that is made in mid-boot ends no wait, since the boot goes on.
	if r.off = Switch(c.readID(disabledFile)); r.off != "" {
		p.Datasource = nil // a disabled cloud-init looks for none
	} else if (finished || stopped) && c.exists(disablingFile) {
		r.off = byFile
	}
	switch started := p.Local.Start != nil; {
	case r.off != "", c.exists(disabledFile), stopped && !started:
		r.state = disabled
	case finished && !c.exists(lastStatus) && c.agentStopped(ctx):
		r = report{progress: newProgress(), state: notStarted, cleaned: true, errors: []string{}, recoverable: map[string][]string{}}
	case finished:
		r.state = done
	case stopped:
		r.state = done
		r.errors = append(r.errors, "landfall.service stopped before it had finished; see 'systemctl status landfall'")
	case started:
		r.state = running
	default:
		r.state = notStarted
	}
	return r, nil
}

// serviceStopped reports whether the daemon is neither running nor about to.
func serviceStopped(ctx context.Context) bool {
	if !thisMachine.exists("/run/systemd/system") {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	out, err := host.Output(ctx, "systemctl", "show", "--property=ActiveState,Job", "landfall.service")
	if err != nil {
		return false
	}
	properties := strings.Fields(out)
	hasJob := slices.ContainsFunc(properties, func(p string) bool { return strings.HasPrefix(p, "Job=") && p != "Job=" })
	return !hasJob && (slices.Contains(properties, "ActiveState=inactive") || slices.Contains(properties, "ActiveState=failed"))
}

func (r report) exitCode() int {
	switch {
	case len(r.errors) > 0:
		return 1
	case len(r.recoverable) > 0:
		return 2
	}
	return 0
}

// fields are those of the JSON and YAML forms.
func (r report) fields() map[string]any {
	f := map[string]any{
		"status": r.state, "extended_status": r.state, "stage": r.Stage, "errors": r.errors, "recoverable_errors": r.recoverable,
		"boot_status_code": "enabled-by-generator", "datasource": "", "detail": "Provided by Landfall", "last_update": "",
		"init-local": r.Local, "init": r.Init, "modules-config": r.Config, "modules-final": r.Final,
	}
	switch {
	case len(r.errors) > 0:
		f["status"], f["extended_status"] = "error", "error - "+r.state
	case len(r.recoverable) > 0:
		f["extended_status"] = "degraded " + r.state
	}
	switch {
	case r.off != "" && r.Datasource == nil:
		f["detail"] = "Cloud-init disabled by " + r.off.Describe()
	case r.off == "" && r.state == disabled:
		f["boot_status_code"], f["detail"] = "disabled-by-generator", "Landfall provisions nothing in this boot; see 'agent status'"
	case r.Datasource != nil:
		name, _, _ := strings.Cut(*r.Datasource, " ")
		f["datasource"], f["detail"] = strings.ToLower(strings.TrimPrefix(name, "DataSource")), *r.Datasource
	case r.Stage != nil:
		f["detail"] = "Running in stage: " + *r.Stage
	}
	if r.off != "" {
		f["boot_status_code"] = string(r.off)
	}
	for _, s := range r.stages() {
		for _, seconds := range []*float64{s.Start, s.Finished} {
			if seconds != nil {
				// cloud-init, too, prints the uptime as if it were a date.
				f["last_update"] = time.Unix(int64(*seconds), 0).UTC().Format(time.RFC1123Z)
			}
		}
	}
	return f
}

func (r report) print(out io.Writer, format string, long bool) error {
	f := r.fields()
	var text []byte
	var err error
	switch format {
	case "json":
		text, err = marshal(f, "  ")
	case "yaml":
		text, err = yaml.Marshal(f)
		text = slices.Concat([]byte("---\n"), text, []byte("...\n"))
	default:
		text = fmt.Appendf(nil, "status: %s\n", f["status"])
		if long {
			text = append(text, r.details(f)...)
		}
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func (r report) details(f map[string]any) string {
	var text strings.Builder
	for _, name := range []string{"extended_status", "boot_status_code", "last_update", "detail"} {
		if f[name] != "" {
			fmt.Fprintf(&text, "%s: %s\n", name, f[name])
		}
	}
	if len(r.errors) == 0 {
		text.WriteString("errors: []\n")
	} else {
		fmt.Fprintf(&text, "errors:\n\t- %s\n", strings.Join(r.errors, "\n\t- "))
	}
	if len(r.recoverable) == 0 {
		return text.String() + "recoverable_errors: {}\n"
	}
	text.WriteString("recoverable_errors:\n")
	for _, level := range slices.Sorted(maps.Keys(r.recoverable)) {
		fmt.Fprintf(&text, "%s:\n\t- %s\n", level, strings.Join(r.recoverable[level], "\n\t- "))
	}
	return text.String()
}
