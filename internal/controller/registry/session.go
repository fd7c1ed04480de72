package registry

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// session is one tunnel that this replica holds.
type session struct {
	id string
	// open is closed once the fields below are set, or will never be.
	open    chan struct{}
	grant   authority.Grant
	mux     *tunnel.Mux
	control *tunnel.Stream
	// publicKey is the node's.
	publicKey any
	noticing  sync.Mutex

	config delivery
	wants  wants

	// The lock of Tunnels guards these.
	live, dropped bool
	told          told
}

// serveNode calls greeted once the node is admitted or refused.
func (t *Tunnels) serveNode(ctx context.Context, conn *tls.Conn, heartbeat time.Duration, greeted func()) {
	s := &session{id: rand.Text(), open: make(chan struct{})}
	t.mu.Lock()
	t.sessions[s.id] = s
	t.mu.Unlock()
	opened := t.greet(ctx, s, conn, heartbeat)
	close(s.open)
	greeted()
	if !opened {
		// If the database has this session after all, upkeep finds it with no tunnel.
		t.mu.Lock()
		delete(t.sessions, s.id)
		t.rescan = t.rescan || s.grant.Node != ""
		t.mu.Unlock()
		return
	}

	t.setLive(s, true)
	t.configs.setOpen(s, true)
	t.metrics.admissions.Inc()
	t.log.Info("connected", "node", s.grant.Node, "from", remoteHost(conn))
	err := t.listen(s)
	t.configs.setOpen(s, false)
	t.setLive(s, false)
	s.mux.Close()
	if ctx.Err() == nil {
		// At shutdown the end of the lease says this of all tunnels at once.
		t.log.Info("disconnected", "node", s.grant.Node, "silent", s.mux.Silent(), "cause", err)
		t.queue(s, update{closed: true, heard: t.now().Add(-time.Since(s.mux.LastHeard()))})
	}
}

func (t *Tunnels) setLive(s *session, live bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s.live = live; live {
		t.metrics.tunnels.Inc()
	} else {
		t.metrics.tunnels.Dec()
	}
}

// greet takes a connection from its Hello to an open control stream.
func (t *Tunnels) greet(ctx context.Context, s *session, conn *tls.Conn, heartbeat time.Duration) bool {
	stream := tunnel.NewStream(conn)
	a := &applicant{session: s, conn: conn, stream: stream}
	if err := stream.Receive(&a.hello); err != nil {
		if tunnel.CodeOf(err) != "" {
			t.refuse(a, err)
		}
		return false
	}
	node, err := t.admission.admit(ctx, a)
	if err != nil {
		t.refuse(a, err)
		return false
	}
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	welcome := tunnel.Welcome{Time: t.now(), Node: node.Name, Group: node.Group}
	if a.hello.Check {
		_ = stream.Send(welcome)
		return false
	}

	cert := conn.ConnectionState().PeerCertificates[0]
	s.grant, s.publicKey = authority.Grant{Node: node.Name, TokenID: node.TokenID}, cert.PublicKey
	t.mu.Lock()
	if a.claim.token == nil {
		s.told = told{renewAt: cert.NotAfter.Add(-t.options.CertificateLifetime / 2), issuer: a.claim.ca}
	}
	t.mu.Unlock()
	welcome.ConfigDue = s.config.begin(node)
	welcome.Notice, welcome.Session, welcome.Notifies = t.notice(s), s.id, true
	welcome.Secrets = true
	welcome.HeartbeatMS, welcome.PingMS = heartbeat.Milliseconds(), t.ping.Milliseconds()
	s.mux, s.control, err = tunnel.ControllerMux(conn, welcome)
	return err == nil
}

// listen takes in reports until the tunnel ends. It never waits on the database.
func (t *Tunnels) listen(s *session) error {
	for {
		report, err := nextReport(s.control)
		if report != nil && report.Withdraw != nil {
			s.wants.withdraw(*report.Withdraw)
		}
		if report != nil && report.Want != nil {
			err = t.secrets.want(s, *report.Want)
		}
		if tunnel.CodeOf(err) != "" {
			t.metrics.refusals.WithLabelValues(tunnel.CodeProtocol).Inc()
			s.disconnect(tunnel.AsProblem(err, ""))
		}
		if report == nil || err != nil {
			return err
		}
		if report.Status != nil {
			*report.Status = tunnel.Fit(*report.Status)
			t.configs.reported(s, storable(report.Status.ConfigDigest))
		}
		if report.Status != nil || report.Goodbye || report.CA != "" {
			t.queue(s, update{status: report.Status, goodbye: report.Goodbye, ca: storable(report.CA), heard: t.now()})
		}
		if report.Refresh {
			if err := t.sendNotice(s); err != nil {
				return err
			}
		}
	}
}

// nextReport returns nil, and no error, when the node has said all it will.
func nextReport(control *tunnel.Stream) (*tunnel.Report, error) {
	for {
		kind, payload, err := control.ReadFrame()
		if err != nil || kind == tunnel.KindEOF {
			return nil, err
		}
		if kind == tunnel.KindMessage {
			var report tunnel.Report
			if err := json.Unmarshal(payload, &report); err != nil {
				return nil, tunnel.Problemf(tunnel.CodeProtocol, "a report cannot be read: %v", err)
			}
			return &report, nil
		}
	}
}

// disconnect gives a reason and closes the tunnel, on time even if the node is frozen.
func (s *session) disconnect(why *tunnel.Problem) {
	late := time.AfterFunc(closeTimeout, s.mux.Close)
	defer late.Stop()
	if s.control.Send(tunnel.Notice{Refusal: why}) == nil {
		<-s.mux.Closed()
	}
	s.mux.Close()
}
