package uplink_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/nameserver"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink/uplinktest"
)

// stalledMove is a node that has greeted a replica which does not answer until it is told to refuse.
type stalledMove struct {
	t       *testing.T
	node    *uplinktest.Node
	mux     *tunnel.Mux
	control *tunnel.Stream
	refuse  chan struct{}
	// greeting is the preferred replica's end.
	greeting net.Conn
}

func stallMove(t *testing.T) *stalledMove {
	s := newScript(t)
	tunnels, greetings, refuse := make(chan *stalledMove, 100), make(chan net.Conn, 100), make(chan struct{})
	names := nameserver.Start(t, dns.RcodeSuccess)
	preferred := s.listen(func(conn *tls.Conn) {
		greetings <- conn
		select {
		case <-refuse:
		case <-t.Context().Done():
		}
		_ = tunnel.NewStream(conn).Send(tunnel.Welcome{Notice: tunnel.Notice{Refusal: tunnel.Problemf(tunnel.CodeUnavailable, "no database")}})
	})
	first := s.listen(func(conn *tls.Conn) {
		if mux, control, err := tunnel.ControllerMux(conn, tunnel.Welcome{HeartbeatMS: controllertest.Timeout.Milliseconds()}); err == nil {
			defer mux.Close()
			names.Publish(nameserver.Replicas(preferred)...)
			_ = control.Send(tunnel.Notice{Controllers: []string{preferred}})
			tunnels <- &stalledMove{t: t, mux: mux, control: control, refuse: refuse}
			<-mux.Closed()
		}
	})
	node := s.runNode(uplink.Options{Domain: nameserver.Domain, Resolver: names.Resolver, Addresses: []string{first}})
	if one, two := s.next(), s.next(); one != first || two != preferred {
		t.Fatalf("it greeted %s and then %s", one, two)
	}
	m := <-tunnels
	m.node, m.greeting = node, <-greetings
	return m
}

func (m *stalledMove) ask() error {
	conn, err := m.mux.Open()
	if err != nil {
		m.t.Fatalf("the first tunnel has ended: %v", err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(controllertest.Timeout))
	return tunnel.NewStream(conn).Ask(tunnel.Request{Op: tunnel.OpLogs})
}

func TestNodeThatIsMovingStartsNothingAndStaysIfRefused(t *testing.T) {
	m := stallMove(t)
	if err := m.ask(); tunnel.CodeOf(err) != tunnel.CodeMoving {
		t.Errorf("during the move a request got %v", err)
	}
	close(m.refuse)
	controllertest.Eventually(t, "a request to be taken", m.ask)
}

func TestNodeThatIsMovingGoesOnReportingAndYieldsToARequest(t *testing.T) {
	m := stallMove(t)
	m.node.Become(status.Degraded, "")
	var report tunnel.Report
	if err := m.control.Receive(&report); err != nil || report.Status == nil || report.Status.State != status.Degraded {
		t.Fatalf("got %+v, %v", report, err)
	}
	if err := m.ask(); tunnel.CodeOf(err) != tunnel.CodeMoving {
		t.Errorf("the report waited for the end of the move: a request got %v", err)
	}
	if _, err := m.greeting.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the greeting was not given up: %v", err)
	}
	controllertest.Eventually(t, "a request to be taken", m.ask)
}
