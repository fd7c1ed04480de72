package uplink_test

import (
	"crypto/tls"
	"net"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/testing/nameserver"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func TestNodeThatIsMovingStartsNothingAndStaysIfRefused(t *testing.T) {
	s := newScript(t)
	muxes, refuse := make(chan *tunnel.Mux, 100), make(chan struct{})
	names := nameserver.Start(t, dns.RcodeSuccess)
	preferred := s.listen(func(conn *tls.Conn) {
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
			muxes <- mux
			<-mux.Closed()
		}
	})
	s.runNode(uplink.Options{Domain: nameserver.Domain, Resolver: names.Resolver, Addresses: []string{first}})
	if one, two := s.next(), s.next(); one != first || two != preferred {
		t.Fatalf("it greeted %s and then %s", one, two)
	}
	mux := <-muxes
	ask := func() (err error) {
		var conn net.Conn
		if conn, err = mux.Open(); err != nil {
			t.Fatalf("the first tunnel has ended: %v", err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(controllertest.Timeout))
		return tunnel.NewStream(conn).Ask(tunnel.Request{Op: tunnel.OpLogs})
	}
	if err := ask(); tunnel.CodeOf(err) != tunnel.CodeMoving {
		t.Errorf("during the move a request got %v", err)
	}
	close(refuse)
	controllertest.Eventually(t, "a request to be taken", ask)
}
