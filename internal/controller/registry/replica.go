package registry

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/limit"
	"github.com/landfall-agent/landfall/internal/controller/store"
)

// replica is what the parts of a registry share: the database, the CA, the clock, the log,
// and the owner of their goroutines.
type replica struct {
	options Options
	log     *slog.Logger
	now     func() time.Time
	store   *store.Store
	ca      atomic.Pointer[authority.Authority]
	metrics *metrics
	// id is new with each process, as are the tunnels that it holds.
	id        string
	failures  limit.Failures
	upkeepNow chan struct{}
	health

	workers sync.WaitGroup
	living  sync.Mutex
	// life is the context of the workers. It is nil unless Serve is running.
	life context.Context

	watching sync.Mutex
	watchers map[string]map[chan struct{}]bool
}

func newReplica(db *store.Store, ca *authority.Authority, options Options) *replica {
	r := &replica{
		options:   options,
		log:       cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		now:       func() time.Time { return options.Now().UTC().Truncate(time.Millisecond) },
		store:     db,
		metrics:   newMetrics(),
		id:        rand.Text(),
		upkeepNow: make(chan struct{}, 1),
		watchers:  map[string]map[chan struct{}]bool{},
	}
	r.ca.Store(ca)
	r.health.log = r.log
	return r
}

func (r *replica) setLife(ctx context.Context) {
	r.living.Lock()
	defer r.living.Unlock()
	r.life = ctx
}

// endLife lets no more work start, and waits for what has.
func (r *replica) endLife() {
	r.living.Lock()
	r.life = nil
	r.living.Unlock()
	r.workers.Wait()
}

// spawn starts work that Serve waits for, and reports false if Serve is not running.
func (r *replica) spawn(work func(context.Context)) bool {
	r.living.Lock()
	defer r.living.Unlock()
	ctx := r.life
	if ctx != nil {
		r.workers.Go(func() { work(ctx) })
	}
	return ctx != nil
}

// editExisting is editNode for a node that must exist.
func (r *replica) editExisting(ctx context.Context, name string, durability store.Durability, change func(context.Context, store.Queries, *store.Node) error) error {
	if !ValidName(name) {
		return noSuchNode(name)
	}
	return r.editNode(ctx, name, durability, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil {
			return noSuchNode(name)
		}
		return change(ctx, q, node)
	})
}

// editNode runs change on a node, which is nil if the name is free, with no other
// edit of that name under way anywhere.
func (r *replica) editNode(ctx context.Context, name string, durability store.Durability, change func(context.Context, store.Queries, *store.Node) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	defer r.changed(name)
	return r.store.Edit(ctx, name, durability, func(q store.Queries) error {
		node, err := q.Node(ctx, name)
		if err != nil {
			return err
		}
		return change(ctx, q, node)
	})
}

// edit runs a change that concerns no one node.
func (r *replica) edit(ctx context.Context, subject string, change func(context.Context, store.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return r.store.Edit(ctx, "/"+subject, store.Volatile, func(q store.Queries) error { return change(ctx, q) })
}

func (r *replica) audit(who, action string, details ...any) {
	r.log.Info("audit", append([]any{"who", who, "action", action}, details...)...)
}

func (r *replica) connected(node *store.Node) bool {
	return node.Replica == r.id || node.Lease.Live
}

// mayReturn reports whether a node is away, and has not had time to find a controller since it
// was last seen, or since this replica has been there to be found.
func (r *replica) mayReturn(node *store.Node) bool {
	return !r.connected(node) && min(r.now().Sub(lastSeen(node)), r.healthyFor()) < upkeepsPerSweep*r.options.Upkeep
}
