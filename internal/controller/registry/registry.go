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
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Codes of the problems that arise at the controller only.
const (
	CodeNotFound      = "not_found"
	CodeTimedOut      = "timed_out"
	CodeNodesNotMoved = "nodes_not_moved"
	CodeConfigPending = "config_pending"
	CodeConfigRefused = "config_refused"
	// CodeControllerGone is for a node that is lost because its replica is.
	CodeControllerGone = "controller_gone"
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
	// Webhook is the URL, if any, that is told of nodes that get into trouble or out of it.
	Webhook string
	// SecretKeyFile has the key that secrets are sealed with. MakeSecretKey, if set, writes
	// that file for the first secret.
	SecretKeyFile string
	MakeSecretKey func() error
	// Verifier checks the clouds' proofs, and is needed by Serve. JoinWindow is how long after its
	// start an EC2 instance may join for the first time.
	Verifier   *vouch.Verifier
	JoinWindow time.Duration
	Log        *slog.Logger
	Now        func() time.Time
}

// Registry is one replica's view of the fleet, in parts that each have one job. Without
// Serve it holds no tunnels, and can still manage tokens and read nodes.
type Registry struct {
	*replica
	Tokens      *Tokens
	Admission   *Admission
	Tunnels     *Tunnels
	Nodes       *Nodes
	Relay       *Relay
	Configs     *Configs
	Secrets     *Secrets
	Authorities *Authorities
}

// New returns a registry on a store, making the CA if the store has none.
func New(ctx context.Context, db *store.Store, options Options) (*Registry, error) {
	var ping time.Duration
	if options.Heartbeat == 0 {
		options.Heartbeat, ping = tunnel.DefaultHeartbeat, tunnel.DefaultPing
	}
	options.CertificateLifetime = cmp.Or(options.CertificateLifetime, DefaultCertificateLifetime)
	options.Upkeep = cmp.Or(options.Upkeep, defaultUpkeep)
	options.JoinWindow = cmp.Or(options.JoinWindow, vouch.DefaultJoinWindow)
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
	shared := newReplica(db, ca, options)
	r := &Registry{replica: shared, Nodes: &Nodes{shared}, Configs: &Configs{replica: shared, turns: make(chan struct{}, maxDeliveryTurns)}}
	r.Secrets = &Secrets{replica: shared, turns: make(chan struct{}, maxHandouts), news: make(chan struct{})}
	r.Relay = &Relay{replica: shared, secrets: r.Secrets}
	r.Tokens = &Tokens{replica: shared, slowLane: make(chan struct{}, 1)}
	r.Admission = &Admission{replica: shared, tokens: r.Tokens, relay: r.Relay, turns: make(chan struct{}, maxAdmissions), left: map[string]int{}}
	r.Tunnels = &Tunnels{
		replica: shared, admission: r.Admission, relay: r.Relay, configs: r.Configs, secrets: r.Secrets, ping: ping,
		greetings: make(gate, maxGreetings), flushNow: make(chan struct{}, 1), sessions: map[string]*session{}, unsaved: map[*session]update{},
	}
	r.Relay.session = r.Tunnels.session
	r.Authorities = &Authorities{replica: shared, rotated: r.Tunnels.announceCA}
	return r, nil
}

// Serve holds tunnels from listener until ctx ends, and closes it. It calls
// started once nodes can be admitted.
func (r *Registry) Serve(ctx context.Context, listener net.Listener, started func()) error {
	defer listener.Close()
	if err := r.Secrets.checkKey(ctx); err != nil {
		return err
	}
	if !r.store.Shared() {
		// Whoever held the other leases was this controller, before a crash.
		if err := r.edit(ctx, "replicas", func(ctx context.Context, q store.Queries) error { return q.EndAllLeases(ctx) }); err != nil {
			return err
		}
	}
	if err := r.upkeep(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	r.setLife(ctx)
	var loops sync.WaitGroup
	loops.Go(func() { r.upkeepLoop(ctx) })
	loops.Go(func() { r.Tunnels.saveLoop(ctx) })
	loops.Go(func() { r.Configs.rolloutLoop(ctx) })
	if r.options.Webhook != "" {
		al := &alerts{replica: r.replica, queued: make(chan struct{}, 1)}
		loops.Go(func() { al.watchLoop(ctx) })
		loops.Go(func() { al.sendLoop(ctx) })
	}
	loops.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	started()

	err := r.Tunnels.accept(ctx, listener)
	cancel()
	loops.Wait()
	r.endLife()

	closing, stop := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer stop()
	if err := r.Tunnels.save(closing); err != nil {
		r.log.Warn("cannot save the last reports, which the nodes will repeat", "error", err)
	}
	if err := r.edit(closing, r.id, func(ctx context.Context, q store.Queries) error { return q.EndLease(ctx, r.id) }); err != nil {
		r.log.Warn("cannot give up the lease, which will run out by itself", "error", err)
	}
	return err
}

// Backup writes all the records as they are now, with the CA's key.
func (r *Registry) Backup(ctx context.Context, who string, w io.Writer) error {
	r.audit(who, "backup")
	err := r.store.Backup(ctx, w, r.now())
	if err != nil {
		r.log.Error("cannot finish a backup", "error", err)
	}
	return err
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
