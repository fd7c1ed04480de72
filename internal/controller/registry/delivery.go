package registry

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// upkeepsPerOffer paces the offers of a configuration that a node has not taken.
	upkeepsPerOffer = 15
	// maxDeliveryTurns leaves the database to others too.
	maxDeliveryTurns = 4
)

// delivery is how a session stands with its node's configuration.
type delivery struct {
	mu                               sync.Mutex
	allowed, open, running, promised bool
	// wanted is the sources of what the node is due, and reported the digest in its status.
	wanted, reported string
	// earlier is what the node took before this tunnel.
	earlier store.Delivery
	// taken is the sources of what it last accepted on this tunnel. Its status may lag behind.
	taken *string
	// again offers once more what was not taken.
	again *time.Timer
}

// begin reports whether an offer is going to follow.
func (d *delivery) begin(node *store.Node) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.allowed, d.earlier = slices.Contains(node.Allow, tunnel.AllowConfig), node.Delivered
	d.wanted, d.reported = node.ConfigSources(), node.ReportedConfig
	d.promised = d.allowed && d.due()
	return d.promised
}

func (d *delivery) due() bool {
	switch {
	case d.taken != nil:
		return *d.taken != d.wanted
	case d.promised:
		return true // even if it has been withdrawn, since the node waits
	case d.earlier.Sources == d.wanted:
		return d.reported != d.earlier.Digest
	}
	return d.reported != d.wanted
}

func (cs *Configs) setOpen(s *session, open bool) {
	cs.offerAfter(s, func(d *delivery) bool {
		d.open = open
		return true
	})
}

func (cs *Configs) want(s *session, wanted string) {
	cs.offerAfter(s, func(d *delivery) bool {
		d.wanted = wanted
		return true // it may be a refused text that has been set again
	})
}

func (cs *Configs) reported(s *session, digest string) {
	cs.offerAfter(s, func(d *delivery) (changed bool) {
		changed, d.reported = d.reported != digest, digest
		return changed
	})
}

// offerAfter applies a change to a delivery and, if it reports one, starts an offer that is due.
func (cs *Configs) offerAfter(s *session, change func(*delivery) bool) {
	d := &s.config
	d.mu.Lock()
	defer d.mu.Unlock()
	if !change(d) {
		return
	}
	if d.again != nil {
		d.again.Stop()
	}
	if wanted := d.wanted; d.open && d.allowed && !d.running && d.due() {
		d.running = cs.spawn(func(ctx context.Context) { cs.offer(ctx, s, wanted) })
	}
}

func (cs *Configs) offer(ctx context.Context, s *session, wanted string) {
	sources, err := cs.deliver(ctx, s)
	cs.offerAfter(s, func(d *delivery) bool {
		if d.running = false; err == nil {
			d.taken = &sources
		}
		if d.open && d.due() {
			d.again = time.AfterFunc(upkeepsPerOffer*cs.options.Upkeep, func() { cs.offerAfter(s, func(*delivery) bool { return true }) })
		}
		return d.wanted != wanted
	})
}

// deliver sends a node what it is due, and records that it took that, or why not.
func (cs *Configs) deliver(ctx context.Context, s *session) (sources string, err error) {
	group, own, err := cs.readDue(ctx, s.grant.Node)
	if err != nil {
		return "", err
	}
	sources = store.ConfigSources(group.Digest, own.Digest)
	request := tunnel.Request{Op: tunnel.OpConfig, Who: own.SetBy}
	if group.SetAt.After(own.SetAt) {
		request.Who = group.SetBy
	}
	text, refusal := mergeConfigs(group.Text, own.Text)
	if request.Config = []byte(text); refusal == nil {
		refusal = send(ctx, s, request)
	}
	if code := tunnel.CodeOf(refusal); refusal != nil && (code == "" || code == tunnel.CodeNotConnected || code == tunnel.CodeMoving) {
		return "", refusal
	}
	defer cs.takeTurn()()
	err = cs.editNode(ctx, s.grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		switch {
		case node == nil || node.Session != s.id:
			return nil
		case refusal == nil:
			node.ConfigRefusal, node.Delivered = nil, store.Delivery{Sources: sources, Digest: configDigest(text)}
		case node.ConfigRefusal == nil || node.ConfigRefusal.Sources != sources:
			node.ConfigRefusal = &store.ConfigRefusal{Sources: sources, At: cs.now()}
		}
		if refusal != nil {
			node.ConfigRefusal.Reason = tunnel.Clip(refusal.Error(), 1000)
		}
		return q.PutNode(ctx, node)
	})
	if err != nil && ctx.Err() == nil {
		cs.log.Warn("cannot record what a node said of its configuration", "node", s.grant.Node, "error", err)
	}
	return sources, errors.Join(refusal, err)
}

// takeTurn needs no context: each holder is bounded by one.
func (cs *Configs) takeTurn() (end func()) {
	cs.turns <- struct{}{}
	return func() { <-cs.turns }
}

func (cs *Configs) readDue(ctx context.Context, name string) (group, own store.Config, err error) {
	defer cs.takeTurn()()
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	node, err := cs.find(ctx, name)
	if err == nil {
		group, err = groupConfigOf(ctx, cs.store.Queries, node)
	}
	if err == nil && node.OwnConfig != "" {
		own, err = ownConfig(ctx, cs.store.Queries, name)
	}
	return group, own, err
}

func send(ctx context.Context, s *session, request tunnel.Request) error {
	conn, err := s.mux.Open()
	if err != nil {
		return err
	}
	opening, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err := ask(opening, conn, request); err != nil {
		return err
	}
	return Collect(ctx, conn, io.Discard)
}
