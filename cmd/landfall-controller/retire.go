package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func newDrainCommand(t *target) *cobra.Command {
	var timeout time.Duration
	var force bool
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Have a node run its teardown, flush and unmount",
		Long: `Have a node run its teardown, flush and unmount, so that its volumes can be detached.

It returns within a few seconds of the timeout even if the node is gone or frozen.
It exits 0 only if the node has confirmed that it is drained.`,
		Example: "  landfall-controller drain web-1 --timeout 1m --force",
		Args:    arguments(0, "NODE"),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be positive")
			}
			err := client.Drain(cmd.Context(), args[0], timeout, force)
			switch tunnel.CodeOf(err) {
			case "":
				_, err = fmt.Fprintln(cmd.OutOrStdout(), "drained")
			case tunnel.CodeNotConnected, api.CodeTimedOut:
				return fmt.Errorf("%w. Its volumes may not be flushed. To retire it all the same: landfall-controller forget %s", err, args[0])
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", api.DefaultDrainTimeout, "how long the node may take")
	cmd.Flags().BoolVar(&force, "force", false, "end the processes that hold a volume")
	return cmd
}

func newForgetCommand(t *target) *cobra.Command {
	var ifExists bool
	cmd := &cobra.Command{
		Use:     "forget NODE",
		Short:   "Remove a node and revoke its credentials",
		Long:    "Remove a node and revoke its credentials. It needs nothing from the machine, and changes nothing on it.",
		Example: "  landfall-controller forget web-1",
		Args:    arguments(0, "NODE"),
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, args []string) error {
			err := client.Forget(cmd.Context(), args[0], ifExists)
			if tunnel.CodeOf(err) == registry.CodeNotFound {
				return fmt.Errorf("there is no node named %q; with --if-exists that is no error", args[0])
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such node")
	return cmd
}
