package graph

import (
	"fmt"
	"slices"
	"testing"
)

func TestBadGraphsAreRefused(t *testing.T) {
	for want, nodes := range map[string][]Node{
		"two nodes are named a":               {{Name: "a"}, {Name: "a"}},
		"a waits for b, which does not exist": {{Name: "a", Awaits: []string{"b"}}},
		"a waits for a":                       {{Name: "a", Needs: []string{"a"}}},
		"b waits for c waits for b":           {{Name: "a", Needs: []string{"b"}}, {Name: "b", After: []string{"c"}}, {Name: "c", Needs: []string{"b"}}},
	} {
		if _, err := New(nodes); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestPartOfAGraphKeepsItsOrder(t *testing.T) {
	g, _ := New([]Node{{Name: "a"}, {Name: "b"}, {Name: "gap", Needs: []string{"a"}, After: []string{"b"}}, {Name: "c", Needs: []string{"gap"}}})
	got := g.Only(func(i int) bool { return i != 2 })
	if len(got) != 3 || fmt.Sprint(got[2].Needs, got[2].After) != "[a] [b]" {
		t.Errorf("got %+v", got)
	}
}

func TestChainFollowsTheLastNeedOrLock(t *testing.T) {
	g, _ := New([]Node{
		{Name: "base"},
		{Name: "done at an earlier boot", After: []string{"base"}},
		{Name: "quick", Needs: []string{"base"}},
		{Name: "holder", Needs: []string{"done at an earlier boot"}, Locks: []string{"l"}},
		{Name: "locked out", Needs: []string{"quick"}, Locks: []string{"l"}},
		{Name: "ready", Needs: []string{"locked out", "quick"}},
	})
	if got := g.Chain(5, []Span{{0, 1}, {}, {1, 2}, {1, 5}, {5, 6}, {6, 7}}); !slices.Equal(got, []int{0, 3, 4, 5}) {
		t.Errorf("got %v", got)
	}
}
