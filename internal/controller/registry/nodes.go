package registry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// pollInterval is how soon a wait sees what another replica has written.
	pollInterval = 500 * time.Millisecond
	// batchSize keeps each query short, and the memory of a walk small, whatever the fleet's size.
	batchSize = 1000
)

// Query chooses nodes. The zero Query is for all.
type Query struct {
	Scope Scope
	// Names has patterns as in a Scope, and States any number of states.
	Names  string
	States []string
	// After and Limit cut a page: After is the last name of the page before.
	After string
	Limit int
}

func (r *Registry) eachNode(ctx context.Context, after string, visit func(*store.Node) bool) error {
	for {
		limited, cancel := context.WithTimeout(ctx, databaseTimeout)
		nodes, err := r.store.Nodes(limited, after, batchSize)
		cancel()
		if err != nil {
			return err
		}
		for i := range nodes {
			if !visit(&nodes[i]) {
				return nil
			}
		}
		if len(nodes) < batchSize {
			return nil
		}
		after = nodes[len(nodes)-1].Name
	}
}

// Walk visits the chosen nodes, in the database's order of names, while visit returns true.
func (r *Registry) Walk(ctx context.Context, query Query, visit func(Summary) bool) error {
	if query.Names != "" {
		if err := checkPatterns(query.Names); err != nil {
			return err
		}
	}
	if query.After != "" && !ValidName(query.After) {
		return tunnel.Problemf(tunnel.CodeInvalid, "after is not the name of a node")
	}
	if err := r.checkCurrent(); err != nil {
		return err
	}
	return r.eachNode(ctx, query.After, func(node *store.Node) bool {
		if !query.Scope.Covers(node.Name) || (query.Names != "" && !matches(query.Names, node.Name)) {
			return true
		}
		summary := summarize(node, r.connected(node), r.now())
		return (len(query.States) > 0 && !slices.Contains(query.States, string(summary.State))) || visit(summary)
	})
}

// Nodes lists the chosen nodes by name. A page keeps the database's order, on which the next depends.
func (r *Registry) Nodes(ctx context.Context, query Query) ([]Summary, error) {
	summaries := []Summary{}
	err := r.Walk(ctx, query, func(node Summary) bool {
		summaries = append(summaries, node)
		return len(summaries) != query.Limit
	})
	if query.Limit == 0 {
		slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	}
	return summaries, err
}

func (r *Registry) find(ctx context.Context, name string) (*store.Node, error) {
	if !ValidName(name) {
		return nil, noSuchNode(name)
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := r.store.Node(ctx, name)
	if err == nil && node == nil {
		return nil, noSuchNode(name)
	}
	return node, err
}

// findCurrent is find for a caller that gives the node's state as the truth.
func (r *Registry) findCurrent(ctx context.Context, name string) (*store.Node, error) {
	if err := r.checkCurrent(); err != nil {
		return nil, err
	}
	return r.find(ctx, name)
}

// Node returns all that is known of a node now.
func (r *Registry) Node(ctx context.Context, name string) (Detail, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := r.findCurrent(ctx, name)
	if err != nil {
		return Detail{}, err
	}
	boot, err := r.store.Boot(ctx, name, node.BootID)
	if err != nil {
		return Detail{}, err
	}
	return detail(node, summarize(node, r.connected(node), r.now()), boot), nil
}

// Boots returns a node's recent boots, latest first.
func (r *Registry) Boots(ctx context.Context, name string) ([]store.Boot, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := r.findCurrent(ctx, name)
	if err != nil {
		return nil, err
	}
	boots, err := r.store.Boots(ctx, name)
	for i := range boots {
		boots[i].Status = statusForOperator(node, boots[i].Status)
	}
	return append([]store.Boot{}, boots...), err
}

// Wait returns a node as soon as its state is settled, or as it stands when the
// time is up. It waits for a name that does not exist yet, as a group's may not.
func (r *Registry) Wait(ctx context.Context, name string, timeout time.Duration) (node Detail, err error) {
	err = r.poll(ctx, name, timeout, func() (done bool, err error) {
		if node, err = r.Node(ctx, name); err != nil {
			return tunnel.CodeOf(err) != CodeNotFound, err
		}
		return node.State.Settled(), nil
	})
	return node, err
}

// poll calls look whenever a node may have changed, and returns its last error once it
// is done or the time is up.
func (r *Registry) poll(ctx context.Context, name string, timeout time.Duration, look func() (done bool, err error)) error {
	changed, stop := r.watch(name)
	defer stop()
	deadline := time.After(timeout)
	for expired := false; ; {
		if done, err := look(); done || expired {
			return err
		}
		select {
		case <-changed:
		case <-time.After(pollInterval):
		case <-deadline:
			expired = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *Registry) watch(name string) (changed <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watchers[name] == nil {
		r.watchers[name] = map[chan struct{}]bool{}
	}
	r.watchers[name][signal] = true
	return signal, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if delete(r.watchers[name], signal); len(r.watchers[name]) == 0 {
			delete(r.watchers, name)
		}
	}
}

func (r *Registry) changed(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for signal := range r.watchers[name] {
		retry.Wake(signal)
	}
}
