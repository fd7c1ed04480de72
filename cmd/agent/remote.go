package main

import (
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func newRemoteCommand() *cobra.Command {
	var supervise bool
	command := &cobra.Command{
		Use:   "remote ID",
		Short: "Wait for a remote command that has lost its operator, and exit as it did",
		Long: `Wait for a command that "landfall-controller exec" started and lost touch with. Print the rest
of its output, and exit with its exit status. The error or the warning about it gives the ID.`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if supervise {
				ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGTERM)
				defer stop()
				return uplink.Supervise(ctx, args[0])
			}
			code, err := uplink.Await(command.Context(), filepath.Join(uplink.CommandsDir, args[0]), command.OutOrStdout())
			if err == nil && code != 0 {
				return exitCode(code)
			}
			return err
		},
	}
	command.Flags().BoolVar(&supervise, "supervise", false, "be the main process of a remote command's unit; ID is then its directory")
	_ = command.Flags().MarkHidden("supervise") // it has just been made
	return command
}
