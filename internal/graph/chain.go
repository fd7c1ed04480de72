package graph

import (
	"slices"
	"time"
)

// Span is when a node ran, on any one clock. It is zero for a node that did not.
type Span struct{ Start, End time.Duration }

// Chain returns the nodes that decided when target ended, the first one first. Before each
// comes the last to end of those that it waited for, or that had a lock of its own.
func (g *Graph) Chain(target int, spans []Span) (chain []int) {
	// last is the node that ended last of all that each waits for, however indirectly.
	last := make([]int, len(g.nodes))
	later := func(a, b, limit int) int {
		if b < 0 || spans[b].End == 0 || spans[limit].End > 0 && spans[b].End > spans[limit].End || a >= 0 && spans[a].End > spans[b].End {
			return a
		}
		return b
	}
	for _, i := range g.order {
		last[i] = -1
		for _, e := range g.edges[i] {
			if e.kind != awaits || spans[i].End > 0 {
				last[i] = later(later(last[i], last[e.to], i), e.to, i)
			}
		}
	}
	seen := make([]bool, len(g.nodes))
	for i := target; i >= 0 && !seen[i]; {
		chain, seen[i] = append(chain, i), true
		previous := last[i]
		for other, span := range spans {
			if !seen[other] && span.End <= spans[i].Start && (previous < 0 || span.End > spans[previous].End) &&
				slices.ContainsFunc(g.nodes[other].Locks, func(lock string) bool { return slices.Contains(g.nodes[i].Locks, lock) }) {
				previous = later(previous, other, i)
			}
		}
		i = previous
	}
	slices.Reverse(chain)
	return chain
}
