package registry

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
)

const (
	// pollInterval is how soon a wait sees what another replica has written.
	pollInterval = 500 * time.Millisecond
	// batchSize keeps each query short, and the memory of a walk small, whatever the fleet's size.
	batchSize = 1000
)

func (r *replica) eachNode(ctx context.Context, after string, visit func(*store.Node) bool) error {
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

func (r *replica) find(ctx context.Context, name string) (*store.Node, error) {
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
func (r *replica) findCurrent(ctx context.Context, name string) (*store.Node, error) {
	if err := r.checkCurrent(); err != nil {
		return nil, err
	}
	return r.find(ctx, name)
}

// poll calls look whenever a node may have changed, and returns its last error once it
// is done or the time is up.
func (r *replica) poll(ctx context.Context, name string, timeout time.Duration, look func() (done bool, err error)) error {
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

func (r *replica) watch(name string) (changed <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	r.watching.Lock()
	defer r.watching.Unlock()
	if r.watchers[name] == nil {
		r.watchers[name] = map[chan struct{}]bool{}
	}
	r.watchers[name][signal] = true
	return signal, func() {
		r.watching.Lock()
		defer r.watching.Unlock()
		if delete(r.watchers[name], signal); len(r.watchers[name]) == 0 {
			delete(r.watchers, name)
		}
	}
}

func (r *replica) changed(name string) {
	r.watching.Lock()
	defer r.watching.Unlock()
	for signal := range r.watchers[name] {
		retry.Wake(signal)
	}
}
