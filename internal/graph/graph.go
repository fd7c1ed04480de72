// Package graph owns the order of work: nodes that wait for each other, what may start
// next, what holds a node back, and the scheduler. It knows nothing of what the nodes do.
package graph

import (
	"fmt"
	"slices"
	"strings"
)

// Node is a piece of work, or something to wait for.
type Node struct {
	Name string
	// Needs must have succeeded before the node starts, and After must have ended either
	// way. Whatever follows the node waits for these too, even once the node is done.
	Needs, After []string
	// Awaits must have ended before the node starts, and mean nothing once it has.
	Awaits []string
	// Locks are held while it runs. Nodes that share one never overlap.
	Locks []string
	// Digest stands for its input. A new graph in which it differs stops the node.
	Digest string
	// Standalone says that a run which was left behind is picked up at once, and not
	// only when the node could start.
	Standalone bool
}

// Graph is nodes without a circle. It never changes.
type Graph struct {
	nodes []Node
	index map[string]int
	edges [][]edge
	// order has each node after all that it waits for, and otherwise as they were given.
	order []int
}

type edge struct {
	to   int
	kind edgeKind
}

type edgeKind int

const (
	needs edgeKind = iota
	after
	awaits
)

// CircleError names nodes of which each waits for the next, and the last for the first.
type CircleError struct{ Names []string }

func (e *CircleError) Error() string {
	return strings.Join(append(slices.Clone(e.Names), e.Names[0]), " waits for ")
}

// New makes a graph. A node's index is its place in nodes, and of two that want one lock
// at the same moment, the earlier gets it.
func New(nodes []Node) (*Graph, error) {
	g := &Graph{nodes: nodes, index: make(map[string]int, len(nodes)), edges: make([][]edge, len(nodes))}
	for i, node := range nodes {
		if _, taken := g.index[node.Name]; taken {
			return nil, fmt.Errorf("two nodes are named %s", node.Name)
		}
		g.index[node.Name] = i
	}
	for i, node := range nodes {
		for kind, names := range [...][]string{needs: node.Needs, after: node.After, awaits: node.Awaits} {
			for _, name := range names {
				to, found := g.index[name]
				if !found {
					return nil, fmt.Errorf("%s waits for %s, which does not exist", node.Name, name)
				}
				g.edges[i] = append(g.edges[i], edge{to, edgeKind(kind)})
			}
		}
	}
	if err := g.sort(); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *Graph) sort() error {
	entered, placed := make([]bool, len(g.nodes)), make([]bool, len(g.nodes))
	var path []string
	var place func(i int) error
	place = func(i int) error {
		if placed[i] {
			return nil
		} else if entered[i] {
			return &CircleError{path[slices.Index(path, g.nodes[i].Name):]}
		}
		entered[i], path = true, append(path, g.nodes[i].Name)
		for _, e := range g.edges[i] {
			if err := place(e.to); err != nil {
				return err
			}
		}
		placed[i], path, g.order = true, path[:len(path)-1], append(g.order, i)
		return nil
	}
	for i := range g.nodes {
		if err := place(i); err != nil {
			return err
		}
	}
	return nil
}

// Index returns the place of a node.
func (g *Graph) Index(name string) (i int, found bool) {
	i, found = g.index[name]
	return i, found
}

// Only returns the nodes that keep picks, in the order that they have in g: where one
// waited for a node that is left out, it waits for what that waited for.
func (g *Graph) Only(keep func(i int) bool) []Node {
	// What must have ended, and what must have succeeded, for each node to count as ended.
	ended, succeeded := make([][]string, len(g.nodes)), make([][]string, len(g.nodes))
	var kept []Node
	for _, i := range g.order {
		for _, e := range g.edges[i] {
			switch name := g.nodes[e.to].Name; {
			case keep(e.to) && e.kind == needs:
				succeeded[i] = append(succeeded[i], name)
			case keep(e.to):
				ended[i] = append(ended[i], name)
			default:
				ended[i], succeeded[i] = append(ended[i], ended[e.to]...), append(succeeded[i], succeeded[e.to]...)
			}
		}
		ended[i], succeeded[i] = slices.Compact(slices.Sorted(slices.Values(ended[i]))), slices.Compact(slices.Sorted(slices.Values(succeeded[i])))
		if node := g.nodes[i]; keep(i) {
			node.Needs, node.After, node.Awaits = succeeded[i], ended[i], nil
			kept = append(kept, node)
		}
	}
	return kept
}
