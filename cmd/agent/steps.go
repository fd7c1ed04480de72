package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
)

func newLogsCommand() *cobra.Command {
	var follow, timestamps bool
	command := &cobra.Command{
		Use:     "logs [STEP]",
		Short:   "Print a step's output, or that of every step",
		Example: "  agent logs cloud-config/runcmd\n  agent logs -f",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			var step string
			if len(args) > 0 {
				step = args[0]
			}
			if timestamps {
				return newClient().TimedLogs(command.Context(), step, follow, command.OutOrStdout())
			}
			return newClient().Logs(command.Context(), step, follow, command.OutOrStdout())
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing until the step, or the boot, has ended")
	command.Flags().BoolVarP(&timestamps, "timestamps", "t", false, "put the time before each line")
	return command
}

func newRetryCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "retry STEP...",
		Short:   "Run a step again; the boot goes on from there",
		Example: "  agent retry tools && agent status --wait",
		Args:    cobra.MinimumNArgs(1),
		RunE:    forEachStep((*agent.Client).Retry, `will run again, as the agent last read it; after an edit, use "agent apply"`),
	}
}

func newSkipCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "skip STEP...",
		Short:   "Accept a step as it is, ending it if it runs; the boot goes on from there",
		Example: "  agent skip cloud-config/runcmd",
		Args:    cobra.MinimumNArgs(1),
		RunE:    forEachStep((*agent.Client).Skip, "is accepted as it is"),
	}
}

func forEachStep(act func(*agent.Client, context.Context, string) error, outcome string) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, steps []string) error {
		for _, step := range steps {
			if err := act(newClient(), command.Context(), step); err != nil {
				return err
			}
			command.PrintErrf("step %s %s\n", step, outcome)
		}
		return nil
	}
}
