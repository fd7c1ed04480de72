package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/status"
)

const defaultDrainTimeout = 2 * time.Minute

func newDrainCommand() *cobra.Command {
	var timeout time.Duration
	var force bool
	command := &cobra.Command{
		Use:   "drain",
		Short: "Run the teardown, flush and unmount, so that the volumes can be detached",
		Long: `Make the volumes safe to detach: stop the running steps, run the teardown steps, and flush
and unmount the volumes. The drain lasts until "agent resume" or a reboot.
The exit code is 0 only if the volumes are safe to detach.`,
		Example: "  agent drain --timeout 1m --force",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if timeout <= 0 {
				return errors.New("--timeout must be more than zero, such as 30s")
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			if err := newClient().Drain(command.Context(), timeout, force); err != nil {
				return fmt.Errorf("cannot drain: %w", err)
			}
			text := "drained: the volumes are safe to detach"
			if current, err := newClient().Status(command.Context()); err == nil && current.State == status.Drained {
				text = "drained: " + status.Printable(current.Reason) // which names any other disk
			}
			_, err := fmt.Fprintln(command.OutOrStdout(), text)
			return err
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", defaultDrainTimeout, "how long the drain may take")
	command.Flags().BoolVar(&force, "force", false, "go on after a failed teardown, and end the processes that hold a volume")
	return command
}

func newResumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "Undo a drain: mount the volumes again and go on with the boot",
		Example: "  agent resume && agent status --wait",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := newClient().Resume(command.Context()); err != nil {
				return err
			}
			command.PrintErrln(`resumed: the boot goes on; "agent status --wait" waits for it`)
			return nil
		},
	}
}
