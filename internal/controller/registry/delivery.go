package registry

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// upkeepsPerOffer paces the offers of a configuration that a node has not taken.
const upkeepsPerOffer = 15

// delivery is how a session stands with its node's configuration. Each string is a
// digest, and empty for no configuration.
type delivery struct {
	mu                     sync.Mutex
	allowed, open, running bool
	wanted, reported       string
	// taken is what the node last accepted on this tunnel. Its status may lag behind.
	taken *string
	// again offers once more what was not taken.
	again *time.Timer
}

func (d *delivery) begin(node *store.Node) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.allowed, d.wanted, d.reported = slices.Contains(node.Allow, tunnel.AllowConfig), node.Config, node.ReportedConfig
}

func (d *delivery) due() bool {
	if d.taken != nil {
		return *d.taken != d.wanted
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
	config, err := cs.storedConfig(ctx, s.grant.Node)
	if err == nil {
		err = cs.deliverConfig(ctx, s, config)
	}
	cs.offerAfter(s, func(d *delivery) bool {
		if d.running = false; err == nil {
			d.taken = &config.Digest
		}
		if d.open && d.due() {
			d.again = time.AfterFunc(upkeepsPerOffer*cs.options.Upkeep, func() { cs.offerAfter(s, func(*delivery) bool { return true }) })
		}
		return d.wanted != wanted
	})
}

// deliverConfig records the node's refusal, or that there is none any more.
func (cs *Configs) deliverConfig(ctx context.Context, s *session, config store.Config) error {
	conn, err := s.mux.Open()
	if err != nil {
		return err
	}
	opening, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err = ask(opening, conn, tunnel.Request{Op: tunnel.OpConfig, Who: config.SetBy, Config: []byte(config.Text)}); err == nil {
		err = Collect(ctx, conn, io.Discard)
	}
	if code := tunnel.CodeOf(err); err != nil && (code == "" || code == tunnel.CodeNotConnected || code == tunnel.CodeMoving) {
		return err
	}
	recordErr := cs.editNode(ctx, s.grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil || node.Session != s.id {
			return nil
		}
		earlier := node.ConfigRefusal
		if node.ConfigRefusal = nil; err != nil {
			node.ConfigRefusal = &store.ConfigRefusal{Digest: config.Digest, At: cs.now(), Reason: tunnel.Clip(err.Error(), 1000)}
			if earlier != nil && earlier.Digest == config.Digest {
				node.ConfigRefusal.At = earlier.At
			}
		}
		return q.PutNode(ctx, node)
	})
	if recordErr != nil && ctx.Err() == nil {
		cs.log.Warn("cannot record what a node said of its configuration", "node", s.grant.Node, "error", recordErr)
	}
	return err
}
