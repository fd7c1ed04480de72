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
	locked := map[string]bool{}
	lock := func(node Node) {
		for _, name := range node.Locks {
			locked[name] = true
		}
	}
	for _, r := range running {
		lock(r.Node)
	}
	for i, state := range s.states {
		if state == Running {
			lock(s.nodes[i])
		}
	}
	for i, state := range s.states {
		node := &s.nodes[i]
		switch {
		case state == Running && (node.Standalone || s.reached[i]):
		case state == Due && s.mayStart(i) && !slices.ContainsFunc(node.Locks, func(name string) bool { return locked[name] }):
		default:
			continue
		}
		if _, started := running[node.Name]; !started {
			lock(*node)
			nodes = append(nodes, *node)
		}
	}
	return nodes
}
