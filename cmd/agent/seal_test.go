package main

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestARunningStepHoldsASealBack(t *testing.T) {
	for state, want := range map[status.State]string{status.Done: "", status.Running: "step warm-cache is still running"} {
		current := status.Status{Condition: status.Condition{State: status.Ready}, Steps: []status.Step{
			{Name: "warm-cache", Background: true, Condition: status.Condition{State: state}},
		}}
		if got := unfinished(current); got != want {
			t.Errorf("with a step that is %s: got %q, want %q", state, got, want)
		}
	}
}
