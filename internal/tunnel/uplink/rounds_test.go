package uplink_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink/uplinktest"
)

// script plays controllers that answer every greeting in one way, and hang up.
type script struct {
	t       *testing.T
	ca      *authority.Authority
	greeted chan string
}

func newScript(t *testing.T) *script {
	t.Parallel()
	certificate, key, err := authority.Generate()
	if err != nil {
		t.Fatal(err)
	}
	ca, err := authority.Load(authority.Record{Certificate: certificate, Key: key})
	if err != nil {
		t.Fatal(err)
	}
	return &script{t: t, ca: ca, greeted: make(chan string, 1000)}
}

func (s *script) controller(answer tunnel.Welcome) string {
	return s.listen(func(conn *tls.Conn) { _ = tunnel.NewStream(conn).Send(answer) })
}

func (s *script) listen(answer func(*tls.Conn)) string {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		NextProtos:     []string{tunnel.NodeProtocol},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.ca.Controller(time.Now()) },
	})
	if err != nil {
		s.t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if tunnel.NewStream(conn).Receive(&tunnel.Hello{}) == nil {
				s.greeted <- listener.Addr().String()
				answer(conn.(*tls.Conn))
			}
			_ = conn.Close()
		}
	})
	s.t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func (s *script) runNode(options uplink.Options) *uplinktest.Node {
	node := uplinktest.NewNode("i-1", status.Ready)
	options.Token = tunnel.Token{CA: s.ca.Fingerprint(), ID: "0123456789abcdef", Secret: strings.Repeat("A", 43)}.Encode()
	options.StateDir, options.Node = s.t.TempDir(), node
	options.Proxy = func(string) (*url.URL, error) { return nil, nil }
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = uplink.Run(ctx, options) })
	s.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return node
}

func at(addresses ...string) uplink.Options { return uplink.Options{Addresses: addresses} }

func (s *script) next() string {
	s.t.Helper()
	select {
	case address := <-s.greeted:
		return address
	case <-time.After(controllertest.Timeout):
		s.t.Fatal("the node has stopped trying")
		return ""
	}
}

func TestReplicaThatCannotAdmitIsSkipped(t *testing.T) {
	s := newScript(t)
	unavailable := tunnel.Welcome{Notice: tunnel.Notice{Refusal: tunnel.Problemf(tunnel.CodeUnavailable, "no database")}}
	s.runNode(at(s.controller(unavailable), s.controller(unavailable)))
	if first, second := s.next(), s.next(); first == second {
		t.Errorf("%s was asked twice before the other was asked once", first)
	}
}

func TestNodeAsksForNoticesOnlyIfItMust(t *testing.T) {
	for name, test := range map[string]struct {
		answer tunnel.Welcome
		asks   bool
	}{
		"all is saved":                     {tunnel.Welcome{}, false},
		"a notice that could not be saved": {tunnel.Welcome{Notice: tunnel.Notice{Certificate: []byte("bad")}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			const heartbeat = 100 * time.Millisecond
			s, asked := newScript(t), make(chan bool, 1000)
			test.answer.HeartbeatMS = heartbeat.Milliseconds()
			s.runNode(at(s.listen(func(conn *tls.Conn) {
				mux, control, err := tunnel.ControllerMux(conn, test.answer)
				if err != nil {
					return
				}
				defer mux.Close()
				if !test.asks {
					defer time.AfterFunc(20*heartbeat, mux.Close).Stop()
				}
				var report tunnel.Report
				// A stalled machine may end the tunnel first, and the node then makes another.
				if err := control.Receive(&report); err == nil || !test.asks {
					asked <- report.Refresh
				}
			})))
			select {
			case got := <-asked:
				if got != test.asks {
					t.Errorf("asked = %t", got)
				}
			case <-time.After(controllertest.Timeout):
				t.Error("the node never asked")
			}
		})
	}
}

func TestNodePingsAsItIsAsked(t *testing.T) {
	s, heard := newScript(t), make(chan *tunnel.Mux, 1000)
	s.runNode(at(s.listen(func(conn *tls.Conn) {
		if mux, _, err := tunnel.ControllerMux(conn, tunnel.Welcome{HeartbeatMS: time.Hour.Milliseconds(), PingMS: 50}); err == nil {
			heard <- mux
			<-mux.Closed()
		}
	})))
	mux := <-heard
	since := time.Now().Add(time.Second) // by when it has nothing else to say
	controllertest.Eventually(t, "a ping", func() error {
		if mux.LastHeard().Before(since) {
			return errors.New("none has come")
		}
		return nil
	})
}

// Only lower bounds are checked, which no slowness can break.
func TestNodeDoesNotHammer(t *testing.T) {
	for name, test := range map[string]struct {
		answer    tunnel.Welcome
		greetings int
	}{
		"a session that ends at once":  {tunnel.Welcome{Session: "brief"}, 5},
		"a controller that wants time": {tunnel.Welcome{Notice: tunnel.Notice{Refusal: &tunnel.Problem{Code: tunnel.CodeUnavailable, RetryAfterMS: 1700}}}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			began := time.Now()
			s.runNode(at(s.controller(test.answer)))
			for range test.greetings {
				s.next()
			}
			if took := time.Since(began); took < 1700*time.Millisecond {
				t.Errorf("%d greetings in %s", test.greetings, took)
			}
		})
	}
}
