package uplink

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

const (
	codeTokenChanged = "token_changed"

	// heartbeatsPerRefresh spaces the requests for a Notice that could not be saved.
	heartbeatsPerRefresh = 12
	// pingBatches is how many round times there are from one ping to the next.
	pingBatches = 10
	// reportGap lets a burst of changes travel as one report.
	reportGap      = 20 * time.Millisecond
	goodbyeTimeout = 2 * time.Second
	// partingTimeout is the share of that for telling operators what became of their commands.
	partingTimeout = goodbyeTimeout / 2
	maxOperations  = 256
)

// session is one tunnel, from the Welcome on.
type session struct {
	*link
	*admission
	mux       *tunnel.Mux
	control   *tunnel.Stream
	heartbeat time.Duration
	// notices is closed when the control stream ends.
	notices chan tunnel.Notice
	// unsaved is set while the last Notice is not on disk.
	unsaved bool
	// helpers end with the session.
	helpers sync.WaitGroup
	// operations is shared by those that are under way, and taken whole by a move.
	operations sync.RWMutex
	// attended counts the commands in units whose operators are still there.
	attended atomic.Int32
	// moving delivers the outcome of a move, and is nil while there is none.
	moving <-chan *admission
	// requested tells a move that it keeps a request waiting.
	requested chan struct{}
	// asked has the requests for secrets that the controller has been sent.
	asked map[tunnel.SecretRequest]*want
}

// serve runs a tunnel until it ends, and returns the one that the node has moved to,
// or else why it did.
func (l *link) serve(ctx context.Context, admitted *admission) (*admission, error) {
	defer admitted.Conn.Close()
	s := &session{link: l, admission: admitted, heartbeat: tunnel.DefaultHeartbeat, notices: make(chan tunnel.Notice), requested: make(chan struct{}, 1)}
	if ms := s.welcome.HeartbeatMS; ms > 0 {
		s.heartbeat = time.Duration(ms) * time.Millisecond
	}
	l.previous, l.name = s.welcome.Session, s.welcome.Node
	l.Welcomed(s.welcome.ConfigDue)
	var err error
	if s.mux, err = tunnel.NodeMux(s.Conn, s.heartbeat); err != nil {
		return nil, err
	}

	defer s.helpers.Wait()
	defer s.mux.Close()
	// Not ended by ctx at once, since the goodbye comes after that.
	alive, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	s.helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-alive.Done():
		}
		select {
		case <-time.After(goodbyeTimeout):
			s.mux.Close()
		case <-alive.Done():
		}
	})
	s.helpers.Go(func() { s.ping(alive) })

	conn, err := s.mux.Accept(alive)
	if err != nil {
		return nil, s.broken()
	}
	s.control = tunnel.NewStream(conn)
	s.helpers.Go(func() { s.listen(alive) })
	s.helpers.Go(func() { s.acceptOperations(ctx) })

	s.save(s.welcome.Notice)
	aside := cmp.Or(l.newer, s.DNS)
	if aside != nil {
		aside = tunnel.Problemf(aside.Code, "%s, although %s", s.Name, aside.Reason)
	}
	l.report(status.Connected, s.Name, aside)
	s.openSecrets()
	return s.run(ctx)
}

func (s *session) run(ctx context.Context) (*admission, error) {
	refresh := time.NewTicker(heartbeatsPerRefresh * s.heartbeat)
	defer refresh.Stop()
	var changed <-chan struct{}
	due := time.After(0)
	looks, preferred := newLooks(s.welcome.Controllers), make(chan *discovery.Found)
	lookDue := time.After(looks.pauses.Next())
	looking, stopLooking := context.WithCancel(ctx)
	defer func() {
		stopLooking()
		if next := s.awaitMove(); next != nil {
			_ = next.Conn.Close()
		}
	}()
	for {
		// A send that fails closes the control stream, which ends the notices.
		select {
		case <-changed:
			changed, due = nil, time.After(reportGap)
		case <-due:
			var current status.Status
			if current, changed = s.watch(); !reflect.DeepEqual(current, s.sent) {
				s.sent = current
				_ = s.control.Send(tunnel.Report{Status: &current})
			}
		case <-refresh.C:
			if s.unsaved {
				_ = s.control.Send(tunnel.Report{Refresh: true})
			}
		case notice, ok := <-s.notices:
			if !ok || notice.Refusal != nil {
				// A replica drops the tunnel as soon as another has admitted the node.
				if next := s.awaitMove(); next != nil {
					return next, nil
				}
			}
			if !ok {
				return nil, s.broken()
			}
			if notice.Refusal != nil {
				return nil, refusedBy(s.Name, notice.Refusal)
			}
			if notice.Secret != nil {
				s.Secrets.take(*notice.Secret)
				continue
			}
			s.save(notice)
			if looks.hasten(notice.Controllers) {
				lookDue = time.After(looks.pauses.Next())
			}
		case <-s.Secrets.wanted:
			s.askForSecrets()
		case <-lookDue:
			lookDue = time.After(looks.pauses.Next())
			s.look(looking, preferred)
		case found := <-preferred:
			s.move(looking, found)
		case next := <-s.moving:
			if s.moving = nil; next != nil {
				return next, nil
			}
		case <-s.tokenChanged:
			if token, err := s.currentToken(s.identity); err == nil && token != s.token {
				return nil, tunnel.Problemf(codeTokenChanged, "connecting again with the new token in %s", s.TokenFile)
			}
		case <-ctx.Done():
			s.leave()
			return nil, ctx.Err()
		}
	}
}

// leave sends the last status, and waits for the controller to have read it.
func (s *session) leave() {
	for began := time.Now(); s.attended.Load() > 0 && time.Since(began) < partingTimeout; {
		time.Sleep(partingTimeout / 100)
	}
	current, _ := s.watch()
	if s.control.Send(tunnel.Report{Status: &current, Goodbye: s.Stopping()}) != nil {
		return
	}
	_ = s.control.WriteFrame(tunnel.KindEOF, nil)
	for range s.notices { // only their end matters now
	}
}

func (s *session) broken() error {
	s.lost = s.Name
	if s.mux.Silent() {
		return tunnel.Problemf(CodeSilent, "%s was silent for %s", s.Name, status.Span(tunnel.MissedHeartbeats*s.heartbeat))
	}
	return tunnel.Problemf(CodeDisconnected, "the connection to %s was closed", s.Name)
}

// ping gives each end something to hear. The mux judges the silence.
func (s *session) ping(ctx context.Context) {
	interval := s.heartbeat
	if ms := s.welcome.PingMS; ms > 0 {
		interval = time.Duration(ms) * time.Millisecond
	}
	for next := nextPing(time.Now(), interval); retry.Sleep(ctx, time.Until(next)) == nil; {
		next = nextPing(time.Now(), interval)
		_ = s.mux.Ping()
	}
}

// nextPing is an interval from now at most, on a round time. Nodes whose clocks are
// right thus ping in batches, and waking up is most of what a ping costs a controller.
func nextPing(now time.Time, interval time.Duration) time.Time {
	// Added to now, so that setting the clock does not move it.
	return now.Add(interval - now.Sub(now.Truncate(interval/pingBatches)))
}

func (s *session) listen(ctx context.Context) {
	defer close(s.notices)
	for {
		var notice tunnel.Notice
		if s.control.Receive(&notice) != nil {
			return
		}
		select {
		case s.notices <- notice:
		case <-ctx.Done():
			return
		}
	}
}

func (s *session) acceptOperations(ctx context.Context) {
	var open atomic.Int32
	for {
		conn, err := s.mux.Accept(ctx)
		if err != nil {
			return
		}
		var refusal *tunnel.Problem
		switch {
		case open.Load() >= maxOperations:
			refusal = tunnel.Problemf(tunnel.CodeUnavailable, "the node already has %d streams open", maxOperations)
		case !s.operations.TryRLock():
			retry.Wake(s.requested)
			refusal = tunnel.Problemf(tunnel.CodeMoving, "the node is moving to another replica; try again")
		default:
			open.Add(1)
			s.workers.Go(func() {
				defer s.operations.RUnlock()
				defer open.Add(-1)
				s.operate(ctx, conn)
			})
			continue
		}
		_ = tunnel.NewStream(conn).Send(tunnel.Result{Problem: refusal})
		_ = conn.Close()
	}
}

// save keeps what a controller has said. The tunnel matters more than a full
// disk: the key is safe already, and with it the token gets a certificate again.
func (s *session) save(notice tunnel.Notice) {
	worked, announced := s.Address, notice.Controllers
	if s.OverWebSocket() {
		// The replicas' own addresses are behind the ingress.
		worked, announced = s.Name, nil
	}
	err := errors.Join(
		s.identity.accept(s.StateDir, s.token, s.welcome.Group, notice.Certificate),
		s.known.learn(s.StateDir, s.token.CA, worked, announced),
	)
	moved, moveErr := s.identity.moveTo(s.StateDir, s.token, notice.CA)
	if moved {
		// The answer brings a certificate from the new CA.
		_ = s.control.Send(tunnel.Report{CA: notice.CA, Refresh: true})
	}
	err = errors.Join(err, moveErr)
	if s.unsaved = err != nil; s.unsaved {
		s.Log.Warn("cannot save what the controller said", "error", err)
	}
}
