// Package registry owns what a controller knows and decides: who may join, which
// tunnel speaks for which node, what state each node is in, and how to reach it.
//
// The database is the truth. A replica holds tunnels, writes what they report
// under the session that each was granted, and drops those that the database no
// longer gives it.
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
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Codes of the problems that arise at the controller only.
const (
	CodeNotFound      = "not_found"
	CodeTimedOut      = "timed_out"
	CodeNodesNotMoved = "nodes_not_moved"
	CodeConfigPending = "config_pending"
	CodeConfigRefused = "config_refused"
)

const (
	// DefaultCertificateLifetime is how long a node's certificate lasts.
	DefaultCertificateLifetime = 30 * 24 * time.Hour

	defaultUpkeep = 2 * time.Second
	// lease is how long the nodes of a replica that has fallen silent count as connected.
	lease           = 15 * time.Second
	databaseTimeout = 5 * time.Second
	// Few at a time, so that a returning fleet leaves the database to others too.
	maxAdmissions = 4
)

// Options configure a registry. Each has a default.
type Options struct {
	// Advertise is the host:port at which nodes and other replicas reach this one.
	Advertise string
	// Heartbeat is how often nodes ping, and a third of the silence that ends a tunnel.
	// Without it, those are tunnel.DefaultPing and three times tunnel.DefaultHeartbeat.
	Heartbeat           time.Duration
	CertificateLifetime time.Duration
	// Upkeep is how often the replica renews its lease and looks for what others have changed.
	Upkeep time.Duration
	Log    *slog.Logger
	Now    func() time.Time
}

// Registry is one replica's view of the fleet. Without Serve it holds no tunnels,
// and can still manage tokens and read nodes.
type Registry struct {
	options Options
	log     *slog.Logger
	now     func() time.Time
	store   *store.Store
	ca      atomic.Pointer[authority.Authority]
	metrics *metrics
	// id is new with each process, as are the tunnels that it holds.
	id string
	// ping is zero if nodes are to ping each heartbeat.
	ping time.Duration

	pending  limit.Pending
	failures limit.Failures
	// slowLane has the look-ups of tokens from addresses that are over their failures.
	slowLane   chan struct{}
	greetings  gate
	admissions chan struct{}
	upkeepNow  chan struct{}
	flushNow   chan struct{}
	workers    sync.WaitGroup

	mu sync.Mutex
	// sessions has each from before the database does until after it has its end.
	sessions  map[string]*session
	unsaved   map[*session]update
	watchers  map[string]map[chan struct{}]bool
	announced []string
	// noticesDue is when sendNotices next has work. News makes it zero.
	noticesDue time.Time
	// left counts the nodes that have left each replica for this one, until it is notified.
	left map[string]int
	// life is the context of the workers. It is nil unless Serve is running.
	life context.Context
	// rescan makes the next upkeep check the tunnels even if no one has notified this replica.
	rescan bool

	// revision is the one that upkeep has dealt with.
	revision int64
	// saving keeps an older report from overtaking a newer one.
	saving sync.Mutex
	health
}

// New returns a registry on a store, making the CA if the store has none.
func New(ctx context.Context, db *store.Store, options Options) (*Registry, error) {
	var ping time.Duration
	if options.Heartbeat == 0 {
		options.Heartbeat, ping = tunnel.DefaultHeartbeat, tunnel.DefaultPing
	}
	options.CertificateLifetime = cmp.Or(options.CertificateLifetime, DefaultCertificateLifetime)
	options.Upkeep = cmp.Or(options.Upkeep, defaultUpkeep)
	if options.Now == nil {
		options.Now = time.Now
	}
	records, err := db.EnsureAuthority(ctx, authority.Generate)
	if err != nil {
		return nil, err
	}
	ca, err := authority.Load(records...)
	if err != nil {
		return nil, err
	}
	r := &Registry{
		options:    options,
		log:        cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		now:        func() time.Time { return options.Now().UTC().Truncate(time.Millisecond) },
		store:      db,
		ping:       ping,
		id:         rand.Text(),
		slowLane:   make(chan struct{}, 1),
		greetings:  make(gate, maxGreetings),
		admissions: make(chan struct{}, maxAdmissions),
		upkeepNow:  make(chan struct{}, 1),
		flushNow:   make(chan struct{}, 1),
		sessions:   map[string]*session{},
		unsaved:    map[*session]update{},
		left:       map[string]int{},
		watchers:   map[string]map[chan struct{}]bool{},
	}
	r.ca.Store(ca)
	r.health.log = r.log
	r.metrics = newMetrics(r)
	return r, nil
}

// spawn starts work that Serve waits for, and reports false if Serve is not running.
// It is called with the lock held.
func (r *Registry) spawn(work func(context.Context)) bool {
	ctx := r.life
	if ctx != nil {
		r.workers.Go(func() { work(ctx) })
	}
	return ctx != nil
}

// editExisting is editNode for a node that must exist.
func (r *Registry) editExisting(ctx context.Context, name string, durability store.Durability, change func(context.Context, store.Queries, *store.Node) error) error {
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
func (r *Registry) editNode(ctx context.Context, name string, durability store.Durability, change func(context.Context, store.Queries, *store.Node) error) error {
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
func (r *Registry) edit(ctx context.Context, subject string, change func(context.Context, store.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return r.store.Edit(ctx, "/"+subject, store.Volatile, func(q store.Queries) error { return change(ctx, q) })
}

func (r *Registry) audit(who, action string, details ...any) {
	r.log.Info("audit", append([]any{"who", who, "action", action}, details...)...)
}

// ValidName reports whether a node, group or token may be called this.
func ValidName(name string) bool {
	for i, c := range name {
		if !nameCharacter(c) || (i == 0 && (c == '.' || c == '-' || c == '_')) {
			return false
		}
	}
	return name != "" && len(name) <= 253
}

func nameCharacter(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '.' || c == '-' || c == '_'
}

func noSuchNode(name string) error {
	return tunnel.Problemf(CodeNotFound, "there is no node named %q: no token has been made for it, and no machine of a group has joined under that name", name)
}
