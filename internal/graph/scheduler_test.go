package graph

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var errReplaced = errors.New("replaced")

// randomNodes returns a graph without a circle, in an order that is not its own.
func randomNodes(random *rand.Rand) []Node {
	nodes := make([]Node, 1+random.IntN(30))
	for i := range nodes {
		n := &nodes[i]
		n.Name, n.Digest = fmt.Sprint("n", i), fmt.Sprint(random.IntN(8)/7)
		for range random.IntN(min(i, 3) + 1) {
			list := []*[]string{&n.Needs, &n.After, &n.Awaits}[random.IntN(3)]
			*list = append(*list, fmt.Sprint("n", random.IntN(i)))
		}
		for range random.IntN(3) {
			n.Locks = append(n.Locks, fmt.Sprint("lock", random.IntN(5)))
		}
	}
	random.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
	return nodes
}

// site does the work, and holds the scheduler to a slow and plain model of the rules.
type site struct {
	t *testing.T

	mu      sync.Mutex
	random  *rand.Rand
	graph   *Graph
	states  map[string]State
	active  map[string]Node
	changed chan struct{}
}

func (s *site) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *site) load() {
	s.change(func() {
		var err error
		if s.graph, err = New(randomNodes(s.random)); err != nil {
			s.t.Fatal(err)
		}
	})
}

func (s *site) watch() (*Survey, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.graph.Survey(func(i int) State { return s.states[s.graph.nodes[i].Name] }), s.changed
}

func (s *site) passed(name string, succeeded bool) bool {
	return (s.states[name] == Done || s.states[name] == Ended && !succeeded) && s.reached(s.graph.nodes[s.graph.index[name]])
}

func (s *site) reached(n Node) bool {
	return !slices.ContainsFunc(n.Needs, func(name string) bool { return !s.passed(name, true) }) &&
		!slices.ContainsFunc(n.After, func(name string) bool { return !s.passed(name, false) })
}

func (s *site) free(n Node) bool {
	return s.reached(n) && !slices.ContainsFunc(n.Awaits, func(name string) bool { return !s.passed(name, false) })
}

func (s *site) rival(n Node) string {
	for _, other := range s.active {
		if other.Name == n.Name || slices.ContainsFunc(other.Locks, func(lock string) bool { return slices.Contains(n.Locks, lock) }) {
			return other.Name
		}
	}
	return ""
}

func (s *site) do(ctx context.Context, n Node) {
	var takes time.Duration
	outcome := Done
	s.change(func() {
		if state := s.states[n.Name]; state != Due && state != Running || state == Due && !s.free(n) || s.rival(n) != "" {
			s.t.Errorf("%+v began in state %d, beside %q, with %v", n, state, s.rival(n), s.states)
		}
		s.states[n.Name], s.active[n.Name] = Running, n
		if takes = time.Duration(s.random.IntN(4)) * time.Second; s.random.IntN(12) == 0 {
			outcome = Ended
		}
	})
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		if outcome = Due; errors.Is(context.Cause(ctx), errReplaced) {
			time.Sleep(time.Second) // during which its locks are still its own
		}
	}
	s.change(func() { s.states[n.Name] = outcome; delete(s.active, n.Name) })
}

// checkAtRest fails if anything waits that could run, or waits without a reason.
func (s *site) checkAtRest() {
	synctest.Wait()
	survey, _ := s.watch()
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, n := range s.graph.nodes {
		_, _, locked := survey.LockHolder(i) // a new graph may give a running node more locks
		if s.states[n.Name] == Due && s.free(n) && s.rival(n) == "" && !locked {
			s.t.Errorf("%+v could run, with %v", n, s.states)
		}
		blockers := survey.Blockers(i)
		if (len(blockers) == 0) != s.passed(n.Name, true) {
			s.t.Errorf("%+v has the blockers %v, with %v", n, blockers, s.states)
		}
		for _, b := range blockers {
			if blocker := s.graph.nodes[b]; s.states[blocker.Name] == Done || s.states[blocker.Name] == Due && !s.free(blocker) {
				s.t.Errorf("%+v is only an echo, with %v", blocker, s.states)
			}
		}
	}
}

func TestRandomGraphsWithRetriesRestartsAndNewGraphs(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			s := &site{t: t, random: rand.New(rand.NewPCG(seed, 1)), states: map[string]State{}, active: map[string]Node{}, changed: make(chan struct{})}
			events := rand.New(rand.NewPCG(seed, 2))
			s.load()
			start := func() (stop func()) {
				ctx, cancel := context.WithCancel(t.Context())
				var owner sync.WaitGroup
				owner.Go(func() { Scheduler{Watch: s.watch, Do: s.do, Replaced: errReplaced}.Run(ctx) })
				return func() { cancel(); owner.Wait() }
			}
			stop := start()
			for range 25 {
				time.Sleep(time.Second)
				s.checkAtRest()
				switch events.IntN(10) {
				case 0:
					s.load()
				case 1:
					s.change(func() {
						if name := fmt.Sprint("n", events.IntN(30)); s.states[name] != Running {
							s.states[name] = Due
						}
					})
				case 2:
					if stop(); len(s.active) > 0 {
						t.Errorf("%v outlived the scheduler", s.active)
					}
					stop = start()
				}
				synctest.Wait()
			}
			time.Sleep(time.Hour)
			if s.checkAtRest(); len(s.active) > 0 {
				t.Errorf("%v never end", s.active)
			}
			stop()
		})
		if t.Failed() {
			t.Fatal("seed", seed)
		}
	}
}

func TestRunThatWasLeftBehindKeepsItsLocksAndIsPickedUp(t *testing.T) {
	for standalone, want := range map[bool][]string{false: {"first"}, true: {"first", "left"}} {
		g, _ := New([]Node{{Name: "rival", Locks: []string{"l"}}, {Name: "first"}, {Name: "left", Needs: []string{"first"}, Locks: []string{"l"}, Standalone: standalone}})
		var got []string
		for _, n := range g.Survey(func(i int) State { return []State{Due, Due, Running}[i] }).startable(nil) {
			got = append(got, n.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("standalone %t: started %q, want %q", standalone, got, want)
		}
	}
}

func TestNewGraphStopsOnlyWhatItLacksOrHasChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &site{t: t, states: map[string]State{}, changed: make(chan struct{})}
		s.graph, _ = New([]Node{{Name: "kept"}, {Name: "gone"}, {Name: "edited"}})
		var events []string
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go Scheduler{Watch: s.watch, Replaced: errReplaced, Do: func(ctx context.Context, n Node) {
			s.change(func() { events = append(events, "start "+n.Name+n.Digest) })
			<-ctx.Done()
			s.change(func() { events = append(events, fmt.Sprint(context.Cause(ctx), " ", n.Name)) })
		}}.Run(ctx)
		synctest.Wait()
		s.change(func() { events = nil; s.graph, _ = New([]Node{{Name: "kept"}, {Name: "edited", Digest: "2"}}) })
		synctest.Wait()
		if want := []string{"replaced edited", "replaced gone", "start edited2"}; !slices.Equal(slices.Sorted(slices.Values(events)), want) {
			t.Errorf("got %q", events)
		}
	})
}
