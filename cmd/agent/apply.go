package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
	"github.com/landfall-agent/landfall/internal/status"
)

func newApplyCommand() *cobra.Command {
	var what agent.Apply
	var timeout time.Duration
	var asJSON bool
	command := &cobra.Command{
		Use:   "apply [FILE]",
		Short: "Read the configuration again, run what is due, and wait",
		Long: `Read the configuration again, say what will run and what will not, and wait as
"agent status --wait" does. New steps run, and so does a failed one whose text has changed.
A configuration with an error changes nothing, and no disk is ever overwritten. Without
FILE, an error that concerns one module fails only that module's step, as at a boot.

FILE stands in for the platform's user-data on this instance, across reboots too, until
--reset. It may be - for standard input. A FILE that is empty, or is not user-data, is refused.`,
		Example: "  agent apply\n  agent apply fixed.yaml\n  agent apply --reset",
		Args: func(command *cobra.Command, args []string) error {
			if what.Reset && len(args) > 0 {
				return errors.New("--reset goes back to the platform's user-data, and so takes no file")
			}
			return cobra.MaximumNArgs(1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				if what.File, what.UserData, err = readUserDataArgument(command, args[0]); err != nil {
					return err
				} else if args[0] != "-" {
					what.File, _ = filepath.Abs(what.File) // it has just been opened
				}
			}
			changes, err := newClient().Apply(command.Context(), what)
			if err != nil {
				return err
			}
			printChanges(command.ErrOrStderr(), changes)
			current, err := waitForChanges(command.Context(), changes, timeout, command.ErrOrStderr())
			if err != nil {
				return err
			}
			return reportStatus(command, current, asJSON)
		},
	}
	command.Flags().BoolVar(&what.Reset, "reset", false, "go back to the platform's user-data")
	command.Flags().BoolVar(&asJSON, "json", false, "print the status as JSON")
	command.Flags().DurationVar(&timeout, "timeout", 0, "stop waiting after this long (default: never)")
	return command
}

// waitForChanges is waitForStatus, but a step that stays failed does not end the wait for the others.
func waitForChanges(ctx context.Context, changes []agent.Change, timeout time.Duration, progress io.Writer) (agent.Status, error) {
	waiting, cancel := withOptionalTimeout(ctx, timeout)
	defer cancel()
	current, err := waitForStatus(waiting, timeout, progress)
	if err != nil || current.State != agent.Failed {
		return current, err
	}
	if slices.ContainsFunc(changes, func(c agent.Change) bool { return c.Runs }) {
		fmt.Fprintln(progress, "failed: waiting for any step that can still run")
	}
	if newClient().AwaitIdle(waiting) != nil && waiting.Err() != nil {
		fmt.Fprintf(progress, "gave up waiting after %s\n", timeout)
		return readStatus(ctx, 0)
	}
	// After any other error the daemon has restarted, and its status has to do.
	return waitForStatus(waiting, timeout, progress)
}

func printChanges(w io.Writer, changes []agent.Change) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "no step is due")
	}
	for _, change := range changes {
		verb := "will not run"
		if change.Runs {
			verb = "will run"
		}
		fmt.Fprintln(w, status.Printable(fmt.Sprintf("step %s %s: %s", change.Step, verb, change.Reason)))
	}
}
