package graph

import (
	"slices"
	"testing"
)

// An earlier node is retried while a later one runs, and then the scheduler is replaced.
func TestAStalledNodeLendsItsLocksOnlyToWhatItWaitsFor(t *testing.T) {
	g, err := New([]Node{
		{Name: "other", Locks: []string{"lock"}},
		{Name: "retried", Locks: []string{"lock"}},
		{Name: "between", After: []string{"retried"}},
		{Name: "stalled", After: []string{"between"}, Locks: []string{"lock"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for states, want := range map[[4]State]string{
		{Due, Due, Done, Running}:  "retried",
		{Due, Done, Done, Running}: "stalled",
		{Due, Done, Done, Done}:    "other",
	} {
		var names []string
		for _, node := range g.Survey(func(i int) State { return states[i] }).startable(nil) {
			names = append(names, node.Name)
		}
		if !slices.Equal(names, []string{want}) {
			t.Errorf("in %v, %q start; want %s", states, names, want)
		}
	}
}
