package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// awayAfter is how long a group's member is waited for once it is lost.
const awayAfter = time.Minute

// fleetView is how many nodes stand at one time.
type fleetView struct {
	nodes []registry.Summary
	// group is zero unless they are a group's, and the caller may see its configuration.
	group registry.GroupConfigInfo
	// pool is set if members that are away are passed over.
	pool bool
}

// verdict returns the exit code as things stand, whether waiting is over, and a line that says why.
func (v fleetView) verdict(began, now time.Time) (code int, over bool, line string) {
	counts := map[status.State]int{}
	var present, awaited []registry.Summary
	for _, node := range v.nodes {
		counts[node.State]++
		away := now.Sub(node.Since)
		if node.Code == registry.CodeControllerGone {
			away = min(away, now.Sub(began)) // the controller may have only just come back
		}
		if v.pool && (node.State == status.Stopped || node.State == status.Lost && away > awayAfter) {
			continue
		}
		if present = append(present, node); !node.State.Settled() {
			awaited = append(awaited, node)
		}
		if code != status.ExitFailed && node.State != status.Ready {
			code = node.State.ExitCode()
		}
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	line = cmp.Or(strings.Join(parts, ", "), "the group has no member yet")
	switch {
	case v.group.Halt != nil:
		return status.ExitFailed, true, line + "; the rollout has halted: " + v.group.Halt.Reason
	case len(v.nodes) == 0:
		return status.ExitOther, false, line + "; waiting for a machine to join with its token"
	case len(awaited) > 0:
		return code, false, line + "; " + awaited[0].Name + " is " + string(awaited[0].State) + ": " + awaited[0].Reason
	case v.group.State == registry.RolloutRolling:
		return cmp.Or(code, status.ExitOther), false, line + "; the rollout goes on"
	case len(present) == 0:
		return status.ExitOther, false, line + "; every member is away"
	}
	return code, true, line
}

// look reads the rollout first: once that is complete, the nodes answer for it.
func (s *selection) look(ctx context.Context, client *api.Client, words []string) (view fleetView, err error) {
	if view.pool = s.group != ""; view.pool {
		view.group, err = client.GroupConfig(ctx, s.group)
		if code := tunnel.CodeOf(err); err != nil && code != registry.CodeNotFound && code != tunnel.CodeNotAllowed {
			return view, err
		}
	}
	view.nodes, err = s.find(ctx, client, words)
	if view.pool && tunnel.CodeOf(err) == registry.CodeNotFound {
		// A group that exists has a rollout, even with no member and no configuration.
		if _, unknown := client.Rollout(ctx, s.group); tunnel.CodeOf(unknown) != tunnel.CodeNotAllowed {
			err = unknown
		}
	}
	for _, word := range words {
		if !isGlob(word) && !slices.ContainsFunc(view.nodes, func(node registry.Summary) bool { return node.Name == word }) {
			absent := status.Condition{State: status.Expected, Since: time.Now(), Code: registry.CodeNotFound, Reason: "there is no node of that name yet"}
			view.nodes = append(view.nodes, registry.Summary{Presence: registry.Presence{Name: word}, Condition: absent})
		}
	}
	return view, err
}

// waitForMany asks for the whole list each time, so that it costs one request however many nodes there are.
func (s *selection) waitForMany(cmd *cobra.Command, client *api.Client, words []string, timeout time.Duration, asJSON bool) error {
	began := time.Now()
	deadline := began.Add(timeout)
	ctx, cancel := context.WithDeadline(cmd.Context(), deadline.Add(lastAnswerGrace))
	defer cancel()
	pause := retry.Backoff{First: retryPause, Max: progressEvery}
	for said := ""; ; {
		view, err := s.look(ctx, client, words)
		code, over, line := view.verdict(began, time.Now())
		if err != nil {
			if !api.Transient(err) {
				return err
			}
			over, line = false, err.Error()
		}
		if line != said {
			said = line
			cmd.PrintErrln(status.Printable(line))
		}
		if !over && time.Now().After(deadline) {
			cmd.PrintErrf("landfall-controller: gave up after %s\n", timeout)
			if code, over = status.ExitOther, true; err != nil {
				return exitCode(code)
			}
		}
		if over {
			return cmp.Or(printNodes(cmd.OutOrStdout(), view.nodes, asJSON), error(exitCode(code)))
		}
		if err := retry.Sleep(cmd.Context(), min(pause.Next(), time.Until(deadline))); err != nil {
			return err
		}
	}
}
