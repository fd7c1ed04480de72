package registry

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestNextMove(t *testing.T) {
	now := time.Unix(1e9, 0)
	// Each member is a state and its marks, and is named by its place.
	parse := func(text string) (members []member) {
		for i, word := range strings.Fields(text) {
			state, _, _ := strings.Cut(word, "+")
			has := func(mark string) bool { return strings.Contains(word, "+"+mark) }
			m := member{name: fmt.Sprint(i), Condition: status.Condition{State: status.State(state)}, given: has("given"), own: has("own"), mayReturn: has("recent")}
			if m.turn.Passed = has("passed"); has("turn") || has("given") || has("passed") {
				m.turn.BeganAt = now
			}
			if has("late") {
				m.turn.BeganAt = now.Add(-2 * readyTimeout)
			}
			if has("orphan") {
				m.Code = CodeControllerGone
			}
			members = append(members, m)
		}
		return members
	}
	for members, want := range map[string]string{
		"":                                       "complete",
		"stopped lost lost+recent drained":       "complete",
		"failed starting ready+own ready":        "batch 3",
		"lost failed degraded":                   "batch 1",
		"starting+turn ready":                    "await 0",
		"ready+turn ready starting ready ready":  "batch 1 3",
		"ready+passed ready starting":            "last batch 1 2",
		"ready+passed ready lost+recent+orphan":  "batch 1",
		"ready+passed lost+recent+orphan":        "await 1",
		"ready+passed lost+orphan failed":        "complete",
		"stopped+passed ready ready ready":       "batch 1 2",
		"failed+turn ready":                      "halt 0",
		"degraded+passed starting+turn":          "halt 0",
		"starting+late ready":                    "halt 0",
		"lost+given+recent ready":                "await 0",
		"lost+given ready":                       "halt 0",
		"lost+turn ready ready":                  "batch 1",
		"stopped+given+recent ready":             "await 0",
		"stopped+given ready ready":              "batch 1",
		"stopped+given stopped+given ready":      "halt 0",
		"ready+passed ready+passed ready+passed": "complete",
	} {
		next := nextMove(&store.Rollout{}, parse(members), now)
		got, listed := "await", next.awaited
		switch {
		case next.halt != nil:
			got, listed = "halt "+next.halt.Node, nil
		case next.complete:
			got = "complete"
		case next.lastBatch:
			got, listed = "last batch", next.batch
		case len(next.batch) > 0:
			got, listed = "batch", next.batch
		}
		for _, m := range listed {
			got += " " + m.name
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", members, got, want)
		}
	}
	if !nextMove(&store.Rollout{LastBatch: true}, parse("ready+passed ready"), now).complete {
		t.Error("members that keep joining keep a rollout from ending")
	}
}

func TestPowerOffIsNotCalledADrain(t *testing.T) {
	node, boot := &store.Node{ConnectedAt: time.Now()}, &store.Boot{}
	for _, state := range []status.State{status.Ready, status.Draining, status.Draining} {
		update{status: &status.Status{Condition: status.Condition{State: state}}}.applyTo(node, boot)
	}
	update{goodbye: true, closed: true}.applyTo(node, boot)
	if got := summarize(node, false, time.Now()).Reason; got != "the machine shut down when it was ready" {
		t.Errorf("got %q", got)
	}
	node.Drain = &store.Drain{}
	if got := summarize(node, false, time.Now()).Reason; got != "the machine shut down when it was draining" {
		t.Errorf("during a drain that was asked for, got %q", got)
	}
}
