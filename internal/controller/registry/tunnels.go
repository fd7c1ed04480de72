package registry

import (
	"context"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/limit"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Tunnels holds this replica's tunnels: it accepts them, saves what they report, tells them
// what is new, and drops those that the database no longer gives it.
type Tunnels struct {
	*replica
	admission *Admission
	relay     *Relay
	configs   *Configs
	secrets   *Secrets
	// ping is zero if nodes are to ping each heartbeat.
	ping      time.Duration
	pending   limit.Pending
	greetings gate
	flushNow  chan struct{}
	// saving keeps an older report from overtaking a newer one.
	saving sync.Mutex
	// revision is the one that upkeep has dealt with.
	revision int64

	mu sync.Mutex
	// sessions has each from before the database does until after it has its end.
	sessions  map[string]*session
	unsaved   map[*session]update
	announced []string
	// noticesDue is when sendNotices next has work. News makes it zero.
	noticesDue time.Time
	// rescan makes the next upkeep check the tunnels even if no one has notified this replica.
	rescan bool
}

// session returns nil if this replica holds none with the ID.
func (t *Tunnels) session(id string) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sessions[id]
}

// scanAgain is for when a Notify may have been missed.
func (t *Tunnels) scanAgain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rescan = true
}

// checkTunnels brings the tunnels and the database into agreement. That reads a row for
// each, so it is done only after a Notify.
func (t *Tunnels) checkTunnels(ctx context.Context, revision int64) error {
	t.mu.Lock()
	if !t.rescan && revision == t.revision {
		t.mu.Unlock()
		return nil
	}
	// Taken first: each of these was in the database before it is read.
	held := make(map[*session]bool, len(t.sessions))
	for _, s := range t.sessions {
		if s.live {
			held[s] = true
		}
	}
	// The change may concern one that is still being admitted.
	t.rescan = len(held) < len(t.sessions)
	t.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	holdings, err := t.store.Holdings(ctx, t.id)
	if err != nil {
		return err
	}
	t.revision = revision
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reconcile(held, holdings)
	return nil
}

// reconcile is called with the lock held.
func (t *Tunnels) reconcile(held map[*session]bool, holdings []store.Holding) {
	for _, holding := range holdings {
		if s := t.sessions[holding.Session]; s != nil {
			delete(held, s)
			t.configs.want(s, holding.ConfigSources)
			continue
		}
		orphan := &session{id: holding.Session, grant: authority.Grant{Node: holding.Node}}
		t.unsaved[orphan] = update{closed: true, heard: t.now()}
	}
	for s := range held {
		if s.live && !s.dropped {
			s.dropped = true
			t.workers.Go(func() {
				// The node asks again at once, and the refusal then says exactly why.
				s.disconnect(tunnel.Problemf(tunnel.CodeSessionEnded, "the node was forgotten or replaced, or its token was revoked"))
			})
		}
	}
}
