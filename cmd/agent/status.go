package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
)

// answerWithin is how long a daemon may take over a plain question.
const answerWithin = 10 * time.Second

func newStatusCommand() *cobra.Command {
	var asJSON, wait bool
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "status",
		Short: "Show where the boot stands, and why",
		Long: `Show where the boot stands, and why.

The exit code is 0 for ready, 1 for failed or degraded, 2 for a wrong call, 3 for
any other state or when --wait runs out of time, and 4 when the daemon is not
running. Warnings never change it.`,
		Example: "  agent status\n  agent status --wait --timeout 10m --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var current agent.Status
			var err error
			if wait {
				current, err = waitForStatus(command.Context(), timeout, command.ErrOrStderr())
			} else {
				current, err = readStatus(command.Context(), timeout)
			}
			if err != nil {
				return err
			}
			return reportStatus(command, current, asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&wait, "wait", false, "wait for the daemon to start, and while the node is starting or draining")
	command.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long (default: never)")
	return command
}

// reportStatus prints a status, and ends with the exit code of its state.
func reportStatus(command *cobra.Command, current agent.Status, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(command.OutOrStdout(), current)
	} else {
		_, err = io.WriteString(command.OutOrStdout(), current.Text(time.Now()))
	}
	if code := current.State.ExitCode(); err == nil && code != status.ExitReady {
		return exitCode(code)
	}
	return err
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func readStatus(ctx context.Context, timeout time.Duration) (agent.Status, error) {
	if timeout <= 0 {
		timeout = answerWithin
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w, or has not answered in %s", agent.ErrNotRunning, timeout))
	defer cancel()
	return newClient().Status(ctx)
}

// waitForStatus returns the first status that is settled, or else the last one
// seen in time. It goes on through restarts of the daemon.
func waitForStatus(ctx context.Context, timeout time.Duration, progress io.Writer) (last agent.Status, err error) {
	ctx, cancel := withOptionalTimeout(ctx, timeout)
	defer cancel()
	var shown string
	show := func(line string) {
		if line != shown {
			shown = line
			_, _ = fmt.Fprintln(progress, status.Printable(line))
		}
	}
	for {
		err := newClient().Watch(ctx, func(current agent.Status) bool {
			if last = current; !current.State.Settled() {
				show(string(current.State) + ": " + current.Reason)
			}
			return !current.State.Settled()
		})
		switch {
		case err == nil:
			return last, nil
		case ctx.Err() != nil:
			show(fmt.Sprintf("gave up waiting after %s", timeout))
			if last.State == "" {
				return last, exitCode(status.ExitOther)
			}
			return last, nil
		case !errors.Is(err, agent.ErrNotRunning):
			return last, err
		}
		last = agent.Status{}
		show("waiting for the daemon to start")
		_ = retry.Sleep(ctx, redialEvery) // the next Watch sees that time is up
	}
}
