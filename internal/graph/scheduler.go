package graph

import (
	"context"
	"slices"
)

// Scheduler starts whatever has its needs met. It keeps no record of what is done.
type Scheduler struct {
	// Watch returns the present survey, and a channel that is closed when there is another.
	// That may be of another graph.
	Watch func() (*Survey, <-chan struct{})
	// Do works on a node of a survey, and has changed its state by the time that it returns:
	// a node that is still due is started again. It may also stay, to keep the state true.
	Do func(ctx context.Context, node Node)
	// Replaced is the cause with which a node is stopped when a new graph lacks it, or has
	// it with another digest. Its locks are held until it has returned.
	Replaced error
}

type run struct {
	Node
	stop context.CancelCauseFunc
}

// Run schedules until ctx ends, and returns once every node has.
func (s Scheduler) Run(ctx context.Context) {
	running, ended := map[string]run{}, make(chan string)
	for ctx.Err() == nil {
		survey, changed := s.Watch()
		for name, r := range running {
			if i, found := survey.index[name]; !found || survey.nodes[i].Digest != r.Digest {
				r.stop(s.Replaced)
			}
		}
		for _, node := range survey.startable(running) {
			ctx, stop := context.WithCancelCause(ctx)
			running[node.Name] = run{node, stop}
			go func() {
				defer stop(nil)
				s.Do(ctx, node)
				ended <- node.Name
			}()
		}
		select {
		case name := <-ended:
			delete(running, name)
		case <-changed:
		case <-ctx.Done():
		}
	}
	for range len(running) {
		<-ended
	}
}

func (s *Survey) startable(running map[string]run) (nodes []Node) {
	// A stalled node keeps its locks from all but what it needs in order to go on.
	locked, reserved := map[string]bool{}, map[string]bool{}
	lock := func(locks map[string]bool, node *Node) {
		for _, name := range node.Locks {
			locks[name] = true
		}
	}
	free := func(locks map[string]bool, node *Node) bool {
		return !slices.ContainsFunc(node.Locks, func(name string) bool { return locks[name] })
	}
	for _, r := range running {
		lock(locked, &r.Node)
	}
	needed := make([]bool, len(s.nodes))
	for i, state := range s.states {
		if needed[i] = s.stalled(i); needed[i] {
			lock(reserved, &s.nodes[i])
		} else if state == Running {
			lock(locked, &s.nodes[i])
		}
	}
	if len(reserved) > 0 {
		s.addUnmet(needed)
	}
	for i, state := range s.states {
		node := &s.nodes[i]
		switch {
		case state == Running && !s.stalled(i):
		case state == Due && s.mayStart(i) && free(locked, node) && (needed[i] || free(reserved, node)):
		default:
			continue
		}
		if _, started := running[node.Name]; !started {
			lock(locked, node)
			nodes = append(nodes, *node)
		}
	}
	return nodes
}

// stalled reports whether a node is running, and cannot be taken up until those before it have passed.
func (s *Survey) stalled(i int) bool {
	return s.states[i] == Running && !s.nodes[i].Standalone && !s.reached[i]
}
