package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/agent"
)

func newAnalyzeCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "analyze",
		Short: "Show the steps and waits that decided when the node was ready",
		Long: `Show the time from power-on until the node was first ready in this boot, the chain of
steps and waits that decided it, and each one's share. Work that ran beside the chain is
left out, since making it faster would gain nothing.`,
		Example: "  agent status --wait && agent analyze",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			current, err := readStatus(command.Context(), 0)
			switch {
			case err != nil:
				return err
			case len(current.Chain) == 0 && current.State == agent.Ready:
				return errors.New("the release that ran this boot did not time it; the next boot will be timed")
			case len(current.Chain) == 0:
				return fmt.Errorf("the node has not been ready in this boot; it is %s", current.Headline(time.Now()))
			case asJSON:
				return printJSON(command.OutOrStdout(), map[string]any{"ready_after_ms": current.ReadyAfterMS, "chain": current.Chain})
			}
			_, err = io.WriteString(command.OutOrStdout(), current.ChainText())
			return err
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}
