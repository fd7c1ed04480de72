package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/retry"
)

const (
	superviseName = "supervise"
	redialEvery   = 50 * time.Millisecond
	// holdTimeout is how long a gate waits for a daemon that is not there.
	holdTimeout = time.Minute
)

func newRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "run",
		Short:   "Run the daemon, which provisions this machine",
		Long:    "Run the daemon. It rewrites this machine's accounts, network and mounts, and is meant to be started by landfall.service.",
		Example: "  systemctl enable landfall.service",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM, syscall.SIGINT)
			defer stop()
			return agent.Run(ctx, agent.Options{
				Supervisor:       []string{self, superviseName},
				RemoteSupervisor: []string{self, "remote", "--supervise"},
				Log:              slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil)),
			})
		},
	}
}

// The commands below are for Landfall's own units.

func newSuperviseCommand() *cobra.Command {
	return &cobra.Command{
		Use: superviseName + " JOB", Short: "Be the main process of a step's unit", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return bootstrap.Supervise(command.Context(), args[0])
		},
	}
}

func newHoldCommand() *cobra.Command {
	var limit time.Duration
	command := &cobra.Command{
		Use: "hold POINT", Short: "Wait until the boot has passed a point", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, cancel := withOptionalTimeout(command.Context(), limit)
			defer cancel()
			err := hold(ctx, args[0])
			if ctx.Err() != nil {
				command.PrintErrf("letting the boot go on after %s; see: agent status\n", limit)
				return nil
			}
			return err
		},
	}
	command.Flags().DurationVar(&limit, "at-most", 0, "let the boot go on after this long")
	return command
}

// hold goes on through restarts of the daemon.
func hold(ctx context.Context, point string) error {
	for giveUp := time.Now().Add(holdTimeout); ; {
		began := time.Now()
		err := newClient().Hold(ctx, point)
		if time.Since(began) > time.Second { // the daemon was there
			giveUp = time.Now().Add(holdTimeout)
		}
		if !errors.Is(err, agent.ErrNotRunning) || time.Now().After(giveUp) || retry.Sleep(ctx, redialEvery) != nil {
			return err
		}
	}
}

func newTeardownCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use: "teardown", Short: "Run the teardown steps if the machine is shutting down", Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			err := newClient().Teardown(command.Context(), timeout)
			if errors.Is(err, agent.ErrNotRunning) { // sealed, or being removed: no reason to fail the unit
				command.PrintErrln("no teardown:", err)
				return nil
			}
			return err
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", defaultDrainTimeout, "how long the steps may take together")
	return command
}

// withOptionalTimeout takes zero for no limit.
func withOptionalTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, limit)
}
