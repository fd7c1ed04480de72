package agent

import (
	"fmt"
	"maps"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
)

// Change is what a new configuration means for one step.
type Change struct {
	Step string `json:"step"`
	// Runs says whether the step is going to run, and Reason why or why not.
	Runs   bool   `json:"runs"`
	Reason string `json:"reason"`
}

// changesSince leaves out the steps that were done, or running, and are the same.
func (f *facts) changesSince(before map[string]nodeState) (changes []Change) {
	removed := maps.Clone(before)
	heldBack := f.boot.Survey(func(i int) graph.State { return f.stateOf(&f.nodes[i]) }).HeldBack()
	for i, n := range f.nodes {
		failed, held := heldBack[i]
		old, existed := before[n.Name]
		delete(removed, n.Name)
		add := func(runs bool, format string, args ...any) {
			changes = append(changes, Change{n.Name, runs, fmt.Sprintf(format, args...)})
		}
		switch step, edited := n.step, existed && old.Digest != n.Digest; {
		case n.Kind != modules.StepNode:
		case step.active && edited:
			add(true, "it has changed while it was running, and is stopped first")
		case step.active:
		case step.unread:
			add(true, "it is due, unless volume %s has a record of it", n.Step.Volume)
		case step.Changed:
			add(false, `it has changed, but is done; "agent retry %s" runs it`, n.Name)
		case step.State == bootstrap.Skipped && edited:
			add(false, `it has changed, but was skipped; "agent retry %s" runs it`, n.Name)
		case step.broken() && !step.Due:
			add(false, `it has failed, and has not changed; "agent retry %s" runs it`, n.Name)
		case !step.Due:
		case held:
			add(false, "it waits for %s, which has failed", f.nodes[failed].Label)
		case !existed:
			add(true, "it is new")
		case edited || old.step.broken():
			add(true, "it has changed")
		default:
			add(true, "it has yet to run")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		if old := removed[name]; old.step.active {
			changes = append(changes, Change{name, false, "it has been removed, and is stopped"})
		} else if old.Kind == modules.StepNode && old.Step.Own {
			changes = append(changes, Change{name, false, "it has been removed; what it did is not undone"})
		}
	}
	return changes
}
