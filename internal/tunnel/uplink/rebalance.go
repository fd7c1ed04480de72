package uplink

import (
	"context"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

// The pauses between looks for a replica that the node prefers. They are short after a
// new one has been announced, and grow, since DNS may learn of it much later.
const (
	firstLook = 2 * time.Second
	lookEvery = 30 * time.Minute
)

// looks says when to look for a replica that the node prefers. Without them a new or
// restarted replica would stay empty, and the death of another would move more nodes.
type looks struct {
	pauses retry.Backoff
	// replicas were announced last.
	replicas []string
}

// newLooks begins with long pauses: the node may have just left a replica that it would only lose again.
func newLooks(replicas []string) looks {
	return looks{pauses: retry.Backoff{First: lookEvery, Max: lookEvery, Jitter: true}, replicas: replicas}
}

// hasten shortens the pauses if a replica is new, and reports whether one is.
func (l *looks) hasten(announced []string) bool {
	added := slices.ContainsFunc(announced, func(address string) bool { return !slices.Contains(l.replicas, address) })
	if added {
		l.pauses = retry.Backoff{First: firstLook, Max: lookEvery, Growth: 4, Jitter: true}
	}
	if len(announced) > 0 {
		l.replicas = announced
	}
	return added
}

// look begins to dial the SRV targets that the node ranks above its own replica, and offers
// the first that answers.
func (s *session) look(ctx context.Context, offers chan<- *discovery.Found) {
	if s.Domain == "" {
		return
	}
	round := s.round(s.identity, s.token, s.known)
	s.helpers.Go(func() {
		if found := round.DialAbove(ctx, s.Name); found != nil {
			select {
			case offers <- found:
			case <-ctx.Done():
				_ = found.Conn.Close()
			}
		}
	})
}

// move asks another replica to admit the node in place of this tunnel, which is to be
// closed if it does. An operation that is under way keeps the node where it is.
func (s *session) move(ctx context.Context, to *discovery.Found) *admission {
	if s.operations.TryLock() {
		hello := s.hello(s.token, !s.identity.certifiedBy(s.token))
		if welcome, err := greet(ctx, to, hello); err == nil {
			return &admission{Found: to, welcome: welcome, token: s.token, sent: hello.Status}
		}
		s.operations.Unlock()
	}
	_ = to.Conn.Close()
	return nil
}
