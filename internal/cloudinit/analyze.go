package cloudinit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/status"
)

// timedStep is a step that has run in this boot.
type timedStep struct {
	event, result string
	began         time.Time
	took          time.Duration
}

// timeline is this boot, as far as "analyze" shows it.
type timeline struct {
	kernel, agent time.Time
	steps         []timedStep
}

func (c *cli) newAnalyzeCommand() *cobra.Command {
	var outfile, infile string
	cmd := &cobra.Command{
		Use:       "analyze blame|show|dump|boot",
		Short:     "Show how long this boot's steps took; see also 'agent analyze'",
		ValidArgs: []string{"blame", "show", "dump", "boot"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: c.run(func(cmd *cobra.Command, args []string) error {
			if infile != mainLog {
				return errors.New("the times come from the running agent, not from a log")
			}
			current, err := c.Daemon.Status(cmd.Context())
			if err != nil {
				return err
			}
			p, err := c.readProgress(statusFile)
			if err != nil {
				return err
			}
			kernel := time.Now().Add(-host.Uptime())
			agent := kernel.Add(time.Duration(*cmp.Or(p.Local.Start, new(0.0)) * float64(time.Second)))
			text, err := newTimeline(kernel.Add(host.PowerOn()), agent, current.Steps).format(args[0])
			if err != nil {
				return err
			} else if outfile != "-" {
				return os.WriteFile(outfile, text, 0o644)
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		}),
	}
	cmd.Flags().StringVarP(&outfile, "outfile", "o", "-", "write to this file")
	cmd.Flags().StringVarP(&infile, "infile", "i", mainLog, "no other is taken")
	return cmd
}

func newTimeline(kernel, agent time.Time, steps []status.Step) timeline {
	t := timeline{kernel: kernel, agent: agent}
	for _, step := range steps {
		result := map[status.State]string{"done": "SUCCESS", "failed": "FAIL"}[step.State]
		if took := time.Duration(step.DurationMS) * time.Millisecond; result != "" && step.Since.After(agent) {
			t.steps = append(t.steps, timedStep{step.Name, result, step.Since.Add(-took), took})
		}
	}
	return t
}

func (t timeline) format(view string) (text []byte, err error) {
	const heading, ending = "-- Boot Record 01 --\n", "\n1 boot records analyzed\n"
	switch view {
	case "blame":
		for _, step := range slices.SortedStableFunc(slices.Values(t.steps), func(a, b timedStep) int { return cmp.Compare(b.took, a.took) }) {
			text = fmt.Appendf(text, "     %08.5fs (%s)\n", step.took.Seconds(), step.event)
		}
	case "show":
		var total time.Duration
		for _, step := range t.steps {
			text = fmt.Appendf(text, "|`->%s @%08.5fs +%08.5fs\n", step.event, step.began.Sub(t.agent).Seconds(), step.took.Seconds())
			total += step.took
		}
		text = fmt.Appendf(text, "\nTotal Time: %3.5f seconds\n", total.Seconds())
	case "dump":
		events := []map[string]any{}
		for _, step := range t.steps {
			began := float64(step.began.UnixMilli()) / 1000
			events = append(events,
				map[string]any{"name": step.event, "description": "running " + step.event, "event_type": "start", "origin": "cloudinit", "timestamp": began},
				map[string]any{"name": step.event, "description": "ran " + step.event, "event_type": "finish", "origin": "cloudinit", "timestamp": began + step.took.Seconds(), "result": step.result})
		}
		return marshal(events, " ")
	default:
		const layout = "2006-01-02 15:04:05.000000"
		return fmt.Appendf(nil, "-- Most Recent Boot Record --\n    Kernel Started at: %s\n    Cloud-init start: %s\n",
			t.kernel.UTC().Format(layout), t.agent.UTC().Format(layout)), nil
	}
	return slices.Concat([]byte(heading), text, []byte(ending)), nil
}
