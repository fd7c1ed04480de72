package graph

import "slices"

// State is where a node stands by itself, whatever has become of those before it.
type State uint8

// The states. A node may go from any to any other.
const (
	// Due has work to do, or has not got what it waits for.
	Due State = iota
	// Running holds its locks, whether this scheduler started it or an earlier one.
	Running
	// Held has not ended, and is not to be started.
	Held
	// Ended is over without success.
	Ended
	// Done has succeeded, or is excused.
	Done
)

// Survey is where the nodes of a graph stand at one moment. It never changes.
type Survey struct {
	*Graph
	states []State
	// reached is set for a node whose Needs and After are met, all the way up.
	reached []bool
}

// Survey asks for the state of each node.
func (g *Graph) Survey(state func(i int) State) *Survey {
	s := &Survey{Graph: g, states: make([]State, len(g.nodes)), reached: make([]bool, len(g.nodes))}
	for _, i := range g.order {
		s.states[i], s.reached[i] = state(i), true
		for _, e := range g.edges[i] {
			s.reached[i] = s.reached[i] && (e.kind == awaits || s.meets(e))
		}
	}
	return s
}

func (s *Survey) meets(e edge) bool {
	return s.reached[e.to] && (s.states[e.to] == Done || s.states[e.to] == Ended && e.kind != needs)
}

// State returns a node's own state.
func (s *Survey) State(i int) State { return s.states[i] }

// Reached reports whether all that a node needs and follows has passed.
func (s *Survey) Reached(i int) bool { return s.reached[i] }

// Unmet returns the nodes that a node waits for directly.
func (s *Survey) Unmet(i int) (nodes []int) {
	for _, e := range s.edges[i] {
		if s.waitsFor(i, e) {
			nodes = append(nodes, e.to)
		}
	}
	return nodes
}

func (s *Survey) waitsFor(i int, e edge) bool {
	return !s.meets(e) && (e.kind != awaits || s.states[i] == Due)
}

func (s *Survey) waitsForNothing(i int) bool {
	return !slices.ContainsFunc(s.edges[i], func(e edge) bool { return s.waitsFor(i, e) })
}

func (s *Survey) mayStart(i int) bool { return s.reached[i] && s.waitsForNothing(i) }

// HeldBack maps each node that cannot start for a failure to a failed node that it needs,
// however indirectly.
func (s *Survey) HeldBack() map[int]int {
	by := map[int]int{}
	for _, i := range s.order {
		for _, e := range s.edges[i] {
			if failed, held := by[e.to]; held && e.kind != awaits {
				by[i] = failed
			} else if e.kind == needs && s.states[e.to] == Ended {
				by[i] = e.to
			}
		}
	}
	return by
}

// LockHolder returns a running node that has a lock which node i needs.
func (s *Survey) LockHolder(i int) (holder int, lock string, found bool) {
	for _, lock := range s.nodes[i].Locks {
		for other, state := range s.states {
			if state == Running && other != i && slices.Contains(s.nodes[other].Locks, lock) {
				return other, lock, true
			}
		}
	}
	return 0, "", false
}

// Blockers returns all that keeps a node from being done, by index: each node on the way
// to it that is running, has failed where it is needed, or could start. It is empty
// only if the node is done, with all that it follows.
func (s *Survey) Blockers(target int) (blockers []int) {
	wanted := make([]bool, len(s.nodes))
	wanted[target] = !s.meets(edge{target, needs})
	s.addUnmet(wanted)
	for i := range wanted {
		if wanted[i] && (s.states[i] == Running || s.waitsForNothing(i)) {
			blockers = append(blockers, i)
		}
	}
	return blockers
}

// addUnmet also marks all that the marked nodes wait for, however indirectly.
func (s *Survey) addUnmet(marked []bool) {
	for _, i := range slices.Backward(s.order) {
		if !marked[i] {
			continue
		}
		for _, e := range s.edges[i] {
			marked[e.to] = marked[e.to] || s.waitsFor(i, e)
		}
	}
}
