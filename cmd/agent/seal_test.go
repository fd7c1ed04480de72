package main

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestOnlyWorkThatStaysInTheImageHoldsASealBack(t *testing.T) {
	for name, want := range map[string]string{
		"cloud-config/keys_to_console": "", "warm-cache": "step warm-cache is still running",
	} {
		current := status.Status{Condition: status.Condition{State: status.Ready}, Steps: []status.Step{
			{Name: name, Background: true, Condition: status.Condition{State: status.Running}},
		}}
		if got := unfinished(current); got != want {
			t.Errorf("with %s running: got %q, want %q", name, got, want)
		}
	}
}
