package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// progressEvery is how often wait looks up from waiting to say what it sees.
	progressEvery   = 2 * time.Second
	remindEvery     = 30 * time.Second
	lastAnswerGrace = 5 * time.Second
	retryPause      = 250 * time.Millisecond
)

func newNodesCommand(t *target) *cobra.Command {
	var asJSON bool
	var states []string
	var group string
	cmd := &cobra.Command{
		Use:     "nodes [GLOB...]",
		Short:   "List the nodes, with their states and reasons",
		Example: "  landfall-controller nodes --json\n  landfall-controller nodes 'web-*' --state failed,lost",
		PreRunE: func(*cobra.Command, []string) error { return checkStates(states) },
		RunE: t.anyway(false, func(cmd *cobra.Command, client *api.Client, patterns []string) error {
			nodes, err := client.FindMembers(cmd.Context(), group, patterns, states)
			if err != nil {
				return err
			}
			return printNodes(cmd.OutOrStdout(), nodes, asJSON)
		}),
	}
	cmd.Flags().StringVar(&group, "group", "", "list only the members of the group `NAME`")
	cmd.Flags().StringSliceVar(&states, "state", nil, "list only the nodes in `STATE`, which may be a comma-separated list")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printNodes(out io.Writer, nodes []registry.Summary, asJSON bool) error {
	if asJSON {
		return printJSON(out, nodes)
	}
	rows := [][]string{{"NAME", "STATE", "FOR", "CONNECTED", "INSTANCE", "AGENT", "ADDRESSES", "GROUP", "REASON"}}
	var warnings [][]string
	for _, node := range nodes {
		rows = append(rows, []string{node.Name, string(node.State), status.Span(time.Since(node.Since)), yesOrNo(node.Connected), node.InstanceID, node.AgentVersion, someOf(node.Addresses), node.Group, node.Reason})
		for _, warning := range node.Warnings {
			warnings = append(warnings, []string{"warning: " + node.Name + ": " + warning.Message})
		}
	}
	return printTable(out, append(rows, warnings...))
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

// someOf keeps a host of containers, with its many addresses, to one column.
func someOf(addresses []string) string {
	const shown = 2
	if len(addresses) > shown {
		return fmt.Sprintf("%s,+%d", strings.Join(addresses[:shown], ","), len(addresses)-shown)
	}
	return strings.Join(addresses, ",")
}

func newStatusCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status NODE",
		Short:   "Show where a node stands, and why",
		Long:    "Show where a node stands, and why, with the output and exit codes of `agent status`.",
		Example: "  landfall-controller status web-1",
		Args:    arguments(0, "NODE"),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			return (&selection{parallel: 1}).each(cmd, client, args, func(name string, out, _ io.Writer) error {
				node, err := client.Node(cmd.Context(), name)
				if err != nil {
					return err
				}
				if asJSON {
					out = cmd.OutOrStdout() // each object names its node
				}
				return printStatus(out, node, asJSON)
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// printStatus returns the exit code of the node's state.
func printStatus(out io.Writer, node registry.Detail, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(out, node)
	} else {
		_, err = io.WriteString(out, node.Text(time.Now()))
	}
	if err != nil {
		return err
	}
	return exitCode(node.State.ExitCode())
}

func newWaitCommand(t *target) *cobra.Command {
	var asJSON bool
	var timeout time.Duration
	var chosen selection
	cmd := &cobra.Command{
		Use:   "wait NODE...",
		Short: "Wait until a node is ready, or has failed",
		Long: `Wait until a node is ready, or has failed, and then do as status does.

It goes on while the node is expected, starting, draining, stopped or lost, while
it does not exist yet, and while the controller is away. Progress goes to
standard error. When the time runs out it exits 3.

With several nodes, a glob or a group, it waits for all, lists them, and exits 0
only if all are ready. For a group it also waits for a rollout, exits 1 if that
halts, and passes over members that are stopped, or lost for over a minute. If the
group has no member yet, it waits for the first.`,
		Example: "  landfall-controller wait web-1 --timeout 10m\n  landfall-controller wait --group ci",
		Args:    chosen.arguments(),
		RunE: t.online(func(cmd *cobra.Command, client *api.Client, args []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be positive")
			}
			if chosen.many(args) {
				return chosen.waitForMany(cmd, client, args, timeout, asJSON)
			}
			node, err := waitFor(cmd.Context(), client, args[0], timeout, cmd.ErrOrStderr())
			switch {
			case err != nil && !transient(err):
				return err
			case err != nil:
				cmd.PrintErrf("landfall-controller: gave up after %s: %v\n", timeout, err)
				return exitCode(status.ExitOther)
			case !node.State.Settled():
				cmd.PrintErrf("landfall-controller: gave up after %s\n", timeout)
			}
			return printStatus(cmd.OutOrStdout(), node, asJSON)
		}),
	}
	chosen.addGroupFlag(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", time.Hour, "how long to wait")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// transient reports whether an error may clear up while one waits.
func transient(err error) bool {
	return api.Transient(err) || tunnel.CodeOf(err) == registry.CodeNotFound
}

func waitFor(ctx context.Context, client *api.Client, name string, timeout time.Duration, progress io.Writer) (registry.Detail, error) {
	deadline := time.Now().Add(timeout)
	ctx, cancel := context.WithDeadline(ctx, deadline.Add(lastAnswerGrace))
	defer cancel()
	var lastNews string
	var lastSaid time.Time
	for poll := time.Millisecond; ; poll = progressEvery {
		node, err := client.Wait(ctx, name, max(min(poll, time.Until(deadline)), time.Millisecond))
		switch {
		case ctx.Err() == context.Canceled:
			return node, ctx.Err()
		case time.Now().After(deadline), err == nil && node.State.Settled(), err != nil && !transient(err):
			return node, err
		}
		news, line := string(node.State)+node.Reason, node.Headline(time.Now())
		if err != nil {
			news, line = err.Error(), err.Error()
		}
		if news != lastNews || time.Since(lastSaid) > remindEvery {
			lastNews, lastSaid = news, time.Now()
			_, _ = fmt.Fprintln(progress, line)
		}
		if err != nil {
			_ = retry.Sleep(ctx, retryPause) // the next call sees the end
		}
	}
}
