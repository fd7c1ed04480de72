package registry

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"slices"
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

	// The registry's lock guards these.
	live, dropped bool
	config        delivery
	told          told
}

// serveNode calls greeted once the node is admitted or refused.
func (r *Registry) serveNode(ctx context.Context, conn *tls.Conn, heartbeat time.Duration, greeted func()) {
	s := &session{id: rand.Text(), open: make(chan struct{})}
	r.mu.Lock()
	r.sessions[s.id] = s
	r.mu.Unlock()
	opened := r.greet(ctx, s, conn, heartbeat)
	close(s.open)
	greeted()
	if !opened {
		// If the database has this session after all, upkeep finds it with no tunnel.
		r.mu.Lock()
		delete(r.sessions, s.id)
		r.rescan = r.rescan || s.grant.Node != ""
		r.mu.Unlock()
		return
	}

	r.setLive(s, true)
	r.metrics.admissions.Inc()
	r.log.Info("connected", "node", s.grant.Node, "from", remoteHost(conn))
	err := r.listen(s)
	r.setLive(s, false)
	s.mux.Close()
	if ctx.Err() == nil {
		// At shutdown the end of the lease says this of all tunnels at once.
		r.log.Info("disconnected", "node", s.grant.Node, "silent", s.mux.Silent(), "cause", err)
		r.queue(s, update{closed: true, heard: r.now().Add(-time.Since(s.mux.LastHeard()))})
	}
}

func (r *Registry) setLive(s *session, live bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.live = live; live {
		r.metrics.tunnels.Inc()
		r.offerConfig(s)
	} else {
		r.metrics.tunnels.Dec()
	}
}

// greet takes a connection from its Hello to an open control stream.
func (r *Registry) greet(ctx context.Context, s *session, conn *tls.Conn, heartbeat time.Duration) bool {
	a := &applicant{session: s, conn: conn}
	stream := tunnel.NewStream(conn)
	if err := stream.Receive(&a.hello); err != nil {
		if tunnel.CodeOf(err) != "" {
			r.refuse(conn, "", err)
		}
		return false
	}
	node, err := r.admit(ctx, a)
	if err != nil {
		r.refuse(conn, a.claim.name, err)
		return false
	}
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	welcome := tunnel.Welcome{Time: r.now(), Node: node.Name, Group: node.Group}
	if a.hello.Check {
		_ = stream.Send(welcome)
		return false
	}

	cert := conn.ConnectionState().PeerCertificates[0]
	s.grant, s.publicKey = authority.Grant{Node: node.Name, TokenID: node.TokenID}, cert.PublicKey
	r.mu.Lock()
	if a.claim.token == nil {
		s.told = told{renewAt: cert.NotAfter.Add(-r.options.CertificateLifetime / 2), issuer: a.claim.ca}
	}
	s.config = delivery{allowed: slices.Contains(node.Allow, tunnel.AllowConfig), wanted: node.Config, reported: node.ReportedConfig}
	r.mu.Unlock()
	welcome.Notice, welcome.Session, welcome.Notifies = r.notice(s), s.id, true
	welcome.HeartbeatMS, welcome.PingMS = heartbeat.Milliseconds(), r.ping.Milliseconds()
	s.mux, s.control, err = tunnel.ControllerMux(conn, welcome)
	return err == nil
}

// listen takes in reports until the tunnel ends. It never waits on the database.
func (r *Registry) listen(s *session) error {
	for {
		report, err := nextReport(s.control)
		if tunnel.CodeOf(err) != "" {
			r.metrics.refusals.WithLabelValues(tunnel.CodeProtocol).Inc()
			s.disconnect(tunnel.AsProblem(err, ""))
		}
		if report == nil {
			return err
		}
		if report.Status != nil {
			*report.Status = tunnel.Fit(*report.Status)
			r.configReported(s, storable(report.Status.ConfigDigest))
		}
		if report.Status != nil || report.Goodbye || report.CA != "" {
			r.queue(s, update{status: report.Status, goodbye: report.Goodbye, ca: storable(report.CA), heard: r.now()})
		}
		if report.Refresh {
			if err := r.sendNotice(s); err != nil {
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
