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

// movePatience is how long a request waits for a move, before that is given up.
const movePatience = time.Second

// move begins to ask another replica to admit the node in place of this tunnel, which is
// to be closed if it does. An operation that is under way keeps the node where it is.
func (s *session) move(ctx context.Context, to *discovery.Found) {
	if s.moving != nil {
		_ = to.Conn.Close()
		return
	}
	select {
	case <-s.requested: // of an earlier move
	default:
	}
	if !s.operations.TryLock() {
		_ = to.Conn.Close()
		return
	}
	hello, moving := s.hello(s.token, !s.identity.certifiedBy(s.token)), make(chan *admission, 1)
	prove := s.prover(s.identity)
	s.moving = moving
	ctx, giveUp := context.WithCancel(ctx)
	s.helpers.Go(func() {
		select {
		case <-s.requested:
			_ = retry.Sleep(ctx, movePatience) // it ends early with the move
			giveUp()
		case <-ctx.Done():
		}
	})
	s.helpers.Go(func() {
		defer close(moving)
		defer giveUp()
		welcome, err := greet(ctx, to, hello, prove)
		if err != nil {
			_ = to.Conn.Close()
			s.operations.Unlock()
			return
		}
		moving <- &admission{Found: to, welcome: welcome, token: s.token, sent: hello.Status}
	})
}

// awaitMove returns the outcome of a move that is under way, or else nil.
func (s *session) awaitMove() *admission {
	if s.moving == nil {
		return nil
	}
	return <-s.moving
}
