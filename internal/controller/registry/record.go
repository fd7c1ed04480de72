package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	maxSaves     = 4
	maxEvents    = 40
	maxHomes     = 32
	maxAddresses = 16
)

// update is what a session has learnt and the database has not.
type update struct {
	status          *status.Status
	goodbye, closed bool
	heard           time.Time
	// ca is the one that the node has moved to.
	ca string
	// bootedAt comes with a session's first update.
	bootedAt time.Time
}

// then returns the one update that has the effect of u followed by later.
func (u update) then(later update) update {
	later.status, later.ca = cmp.Or(later.status, u.status), cmp.Or(later.ca, u.ca)
	later.goodbye, later.closed = u.goodbye || later.goodbye, u.closed || later.closed
	return later
}

// queue keeps only the sum of a session's updates, so that neither a talkative
// node nor a long outage of the database makes anything grow.
func (t *Tunnels) queue(s *session, u update) {
	t.mu.Lock()
	t.unsaved[s] = t.unsaved[s].then(u)
	t.mu.Unlock()
	retry.Wake(t.flushNow)
}

func (t *Tunnels) saveLoop(ctx context.Context) {
	for {
		select {
		case <-t.flushNow:
			if !t.Healthy() {
				continue // upkeep tries, and says when it works again
			}
			if err := t.save(ctx); err != nil && ctx.Err() == nil {
				t.setHealth(err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// save writes the queued updates. After a failure the rest stay queued.
func (t *Tunnels) save(ctx context.Context) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	batch := t.unsaved
	t.unsaved = map[*session]update{}
	t.mu.Unlock()

	saves, ctx := errgroup.WithContext(ctx)
	saves.SetLimit(maxSaves)
	for s, u := range batch {
		saves.Go(func() error {
			err := t.saveOne(ctx, s, u)
			t.mu.Lock()
			defer t.mu.Unlock()
			if later, ok := t.unsaved[s]; ok {
				u = u.then(later)
			}
			switch {
			case err != nil:
				t.unsaved[s] = u
			case u.closed:
				delete(t.sessions, s.id)
			}
			return err
		})
	}
	return saves.Wait()
}

func (t *Tunnels) saveOne(ctx context.Context, s *session, u update) error {
	return t.editNode(ctx, s.grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil || node.Session != s.id {
			return nil // a later tunnel has spoken, and this one's news is old
		}
		return record(ctx, q, node, u)
	})
}

// record applies an update to a node and to its current boot.
func record(ctx context.Context, q store.Queries, node *store.Node, u update) error {
	boot, err := q.Boot(ctx, node.Name, node.BootID)
	if err != nil {
		return err
	}
	boot = cmp.Or(boot, &store.Boot{ID: node.BootID, BootedAt: u.bootedAt})
	u.applyTo(node, boot)
	if err := q.PutBoot(ctx, node.Name, boot); err != nil {
		return err
	}
	return q.PutNode(ctx, node)
}

func (u update) applyTo(node *store.Node, boot *store.Boot) {
	node.LastSeen, node.CA = u.heard, cmp.Or(u.ca, node.CA)
	if s := u.status; s != nil {
		boot.Status, node.StatusDigest = *s, digestOf(*s)
		node.Goodbye, node.AgentVersion = false, storable(s.AgentVersion)
		node.Reported = status.Condition{State: status.State(storable(string(s.State))), Since: s.Since, Code: storable(s.Code), Reason: tunnel.Clip(s.Reason, 1000)}
		node.ReportedConfig, node.Addresses = storable(s.ConfigDigest), nil
		for _, address := range s.Addresses[:min(len(s.Addresses), maxAddresses)] {
			node.Addresses = append(node.Addresses, storable(address))
		}
		noteHomes(node, s.Volumes, u.heard)
		addEvent(boot, node.Reported, u.heard)
	}
	if u.goodbye {
		node.Goodbye = true
		addEvent(boot, status.Condition{State: status.Stopped}, u.heard)
	}
	if u.closed {
		node.Replica = ""
		if !node.Goodbye {
			addEvent(boot, status.Condition{State: status.Lost}, u.heard)
		}
	}
}

func digestOf(s status.Status) string {
	encoded, _ := json.Marshal(s) // tunnel.Fit has seen to that
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// addEvent notes a change of state. A long boot keeps its beginning and its end.
func addEvent(boot *store.Boot, event status.Condition, at time.Time) {
	if n := len(boot.Events); n > 0 && boot.Events[n-1].State == event.State {
		return
	}
	event.Since = at
	if boot.Events = append(boot.Events, event); len(boot.Events) > maxEvents {
		boot.Events = slices.Delete(boot.Events, maxEvents/4, maxEvents/4+1)
	}
}

// noteHomes remembers which filesystem each home is, across machines.
func noteHomes(node *store.Node, volumes []status.Volume, now time.Time) {
	for _, volume := range volumes {
		if !volume.Home || volume.State != status.Mounted || volume.UUID == "" {
			continue
		}
		path, uuid := storable(volume.Path), storable(volume.UUID)
		home, known := node.Homes[path]
		switch {
		case home.UUID == uuid || (!known && len(node.Homes) >= maxHomes):
			continue
		case !known || home.Former == uuid:
			home = store.Home{UUID: uuid}
		default:
			home = store.Home{UUID: uuid, Former: home.UUID, ChangedAt: now}
		}
		if node.Homes == nil {
			node.Homes = map[string]store.Home{}
		}
		node.Homes[path] = home
	}
}

// storable makes a node's short text fit for any column, log line or list.
func storable(text string) string { return status.Printable(tunnel.Clip(text, 200)) }
