package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// maxDrains is how many nodes one command drains at a time, by default.
const maxDrains = 256

func newDrainCommand(t *target) *cobra.Command {
	var timeout time.Duration
	var force bool
	var chosen selection
	cmd := &cobra.Command{
		Use:   "drain NODE...",
		Short: "Have a node run its teardown, flush and unmount",
		Long: `Have a node run its teardown, flush and unmount, so that its volumes can be detached.

It returns within a few seconds of the timeout even if the node is gone or frozen.
It exits 0 only if the node has confirmed that it is drained. Several nodes drain
at the same time, and it exits 0 only if all have confirmed.`,
		Example: "  landfall-controller drain web-1 --timeout 1m --force\n  landfall-controller drain --group ci",
		Args:    chosen.arguments(),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be positive")
			}
			return chosen.each(cmd, client, args, func(name string, stdout, _ io.Writer) error {
				err := client.Drain(cmd.Context(), name, timeout, force)
				if code := tunnel.CodeOf(err); code == tunnel.CodeNotConnected || code == api.CodeTimedOut {
					return fmt.Errorf("%w. Its volumes may not be flushed. To retire it all the same: landfall-controller forget %s", err, name)
				}
				if err != nil {
					return err
				}
				_, err = fmt.Fprintln(stdout, "drained")
				return err
			})
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", api.DefaultDrainTimeout, "how long the node may take")
	chosen.addFlags(cmd, maxDrains)
	cmd.Flags().BoolVar(&force, "force", false, "end the processes that hold a volume")
	return cmd
}

func newResumeCommand(t *target) *cobra.Command {
	var chosen selection
	cmd := &cobra.Command{
		Use:     "resume NODE...",
		Short:   "Undo a drain",
		Long:    "Undo a drain: the node mounts its volumes and boots again, which `wait` follows. The node must allow `drain`.",
		Example: "  landfall-controller resume web-1",
		Args:    chosen.arguments(),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			return chosen.each(cmd, client, args, func(name string, _, _ io.Writer) error { return client.Resume(cmd.Context(), name) })
		}),
	}
	chosen.addFlags(cmd, maxDrains)
	return cmd
}

func newForgetCommand(t *target) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:     "forget NODE...",
		Short:   "Remove a node and revoke its credentials",
		Long:    "Remove a node and revoke its credentials. It needs nothing from the machine, and changes nothing on it.",
		Example: "  landfall-controller forget web-1",
		Args:    someNodes,
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			return new(selection).each(cmd, client, args, func(name string, _, _ io.Writer) error {
				err := client.Forget(cmd.Context(), name, ifExists)
				if tunnel.CodeOf(err) == registry.CodeNotFound {
					return fmt.Errorf("there is no node named %q; with --if-exists that is no error", name)
				}
				return err
			})
		}),
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such node")
	return cmd
}
