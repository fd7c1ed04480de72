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
	maxWarnings  = 8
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
	var group string
	var readyAfter time.Duration
	err := t.editNode(ctx, s.grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) (err error) {
		if node == nil || node.Session != s.id {
			return nil // a later tunnel has spoken, and this one's news is old
		}
		group = node.Group
		readyAfter, err = record(ctx, q, node, u)
		return err
	})
	if err == nil {
		t.metrics.observeReady(group, readyAfter)
	}
	return err
}

// record applies an update to a node and to its current boot. It returns the time from
// power-on to ready, the first time that a boot has one.
func record(ctx context.Context, q store.Queries, node *store.Node, u update) (readyAfter time.Duration, err error) {
	boot, err := q.Boot(ctx, node.Name, node.BootID)
	if err != nil {
		return 0, err
	}
	boot = cmp.Or(boot, &store.Boot{ID: node.BootID, BootedAt: u.bootedAt})
	if u.applyTo(node, boot); boot.ReadyAfterMS == 0 {
		boot.ReadyAfterMS = boot.Status.ReadyAfterMS
		readyAfter = time.Duration(boot.ReadyAfterMS) * time.Millisecond
	}
	if err := q.PutBoot(ctx, node.Name, boot); err != nil {
		return 0, err
	}
	return readyAfter, q.PutNode(ctx, node)
}

func (u update) applyTo(node *store.Node, boot *store.Boot) {
	node.LastSeen, node.CA = u.heard, cmp.Or(u.ca, node.CA)
	if s := u.status; s != nil {
		boot.Status, node.StatusDigest = *s, digestOf(*s)
		node.Goodbye, node.AgentVersion = false, storable(s.AgentVersion)
		if node.Warnings = firstWarnings(*s); s.State != status.Draining {
			node.BeforeDrain = status.Condition{}
		} else if node.Reported.State != status.Draining {
			node.BeforeDrain = node.Reported
		}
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

// firstWarnings returns as much of a node's warnings as a list has room for.
func firstWarnings(s status.Status) (kept []status.Warning) {
	for _, warning := range s.Warnings[:min(len(s.Warnings), maxWarnings)] {
		kept = append(kept, status.Warning{Code: storable(warning.Code), Message: tunnel.Clip(warning.Message, 500)})
	}
	return kept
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
