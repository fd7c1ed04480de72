package discovery

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/testing/nameserver"
	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nameServer(t *testing.T, rcode int, zone ...string) *net.Resolver {
	return nameserver.Start(t, rcode, zone...).Resolver
}

func srv(priority, weight int, port, target string) string {
	return fmt.Sprintf("_landfall._tcp.fleet.test. SRV %d %d %s %s", priority, weight, port, target)
}

// listen serves each connection until the test ends, and returns the port.
func listen(t *testing.T, host string, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		need.Unmet(t, "cannot listen on %s: %v", host, err)
	}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { _ = conn.Close() })()
				serve(conn)
			})
		}
	})
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func mute(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// newFleet returns a round that trusts a new CA, and a server with a certificate from it.
func newFleet(t *testing.T) (Round, func(net.Conn)) {
	certificate, key, err := authority.Generate()
	check(t, err)
	ca, err := authority.Load(authority.Record{Certificate: certificate, Key: key})
	check(t, err)
	own, err := ca.Controller(time.Now())
	check(t, err)
	round := Round{
		Domain: "fleet.test",
		TLS:    tunnel.ClientTLS(tunnel.NodeProtocol, ca.Fingerprint(), own, time.Now),
		Proxy:  func(string) (*url.URL, error) { return nil, nil },
	}
	return round, func(conn net.Conn) {
		mute(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{*own}, NextProtos: []string{tunnel.NodeProtocol}}))
	}
}

func dial(t *testing.T, round Round) *Found {
	t.Helper()
	found, err := round.Dial(t.Context())
	check(t, err)
	_ = found.Conn.Close()
	return found
}

func TestSRVOrderFollowsPriorityAndWeight(t *testing.T) {
	resolver := nameServer(t, dns.RcodeSuccess, srv(20, 100, "3", "spare.fleet.test."), srv(10, 10, "2", "light.fleet.test."), srv(10, 90, "1", "heavy.fleet.test."))
	heavyFirst := 0
	for i := range 400 {
		targets, err := LookupSRV(t.Context(), resolver, "fleet.test", node(i))
		if check(t, err); len(targets) != 3 || targets[2] != "spare.fleet.test.:3" {
			t.Fatalf("got %q", targets)
		}
		if targets[0] == "heavy.fleet.test.:1" {
			heavyFirst++
		}
	}
	// 360 is expected, with a standard deviation of 6.
	if heavyFirst < 300 || heavyFirst == 400 {
		t.Errorf("the heavy target came first %d times in 400", heavyFirst)
	}
}

func TestLaterTargetsAreLookedUpOnceTheFirstStumbles(t *testing.T) {
	round, controller := newFleet(t)
	good, hangsUp := listen(t, "127.0.0.1", controller), listen(t, "127.0.0.1", func(net.Conn) {})
	for first, wantFirst := range map[string]bool{good: true, hangsUp: false, listen(t, "127.0.0.1", mute): false} {
		round.Resolver = nameServer(t, dns.RcodeSuccess, srv(1, 0, first, "a.fleet.test."), srv(2, 0, good, "b.fleet.test."),
			"a.fleet.test. A 127.0.0.1", "b.fleet.test. A 127.0.0.1")
		var second atomic.Pointer[time.Time]
		round.Proxy = func(target string) (*url.URL, error) { // asked before each look-up
			if strings.HasPrefix(target, "b.") {
				second.Store(new(time.Now()))
			}
			return nil, nil
		}
		began := time.Now()
		if found := dial(t, round); strings.HasPrefix(found.Name, "a.") != wantFirst {
			t.Errorf("with port %s first, found %s", first, found.Name)
		}
		if at := second.Load(); first != hangsUp && at != nil && at.Sub(began) < stagger {
			t.Errorf("with port %s first, the second was looked up after %s", first, at.Sub(began))
		}
	}
}

func TestABusyControllerIsGivenTime(t *testing.T) {
	round, controller := newFleet(t)
	began := time.Now()
	var promptly atomic.Bool // unless this machine has stalled
	busy := func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		promptly.Store(time.Since(began) < stagger)
		mute(conn)
	}
	round.Domain, round.Fallbacks = "", []string{"127.0.0.1:" + listen(t, "127.0.0.1", busy), "127.0.0.1:" + listen(t, "127.0.0.1", controller)}
	if found := dial(t, round); found.Name != round.Fallbacks[1] || promptly.Load() && time.Since(began) < stagger+handshakeHeadStart {
		t.Errorf("found %s after %s", found.Name, time.Since(began))
	}
}

func TestOnlyTargetsThatRankAboveAreDialled(t *testing.T) {
	round, controller := newFleet(t)
	dead, good := listen(t, "127.0.0.1", func(net.Conn) {}), listen(t, "127.0.0.1", controller)
	round.Resolver = nameServer(t, dns.RcodeSuccess, srv(1, 0, dead, "a.fleet.test."), srv(2, 0, good, "b.fleet.test."), srv(3, 0, good, "c.fleet.test."),
		"a.fleet.test. A 127.0.0.1", "b.fleet.test. A 127.0.0.1", "c.fleet.test. A 127.0.0.1")
	round.Fallbacks = []string{"127.0.0.1:" + good}
	second := "b.fleet.test:" + good
	for from, want := range map[string]string{"a.fleet.test:" + dead: "", second: "", "c.fleet.test:" + good: second, "192.0.2.1:7443": second} {
		got := ""
		if found := round.DialAbove(t.Context(), from); found != nil {
			got = found.Name
			_ = found.Conn.Close()
		}
		if got != want {
			t.Errorf("from %s it found %q, want %q", from, got, want)
		}
	}
}

func TestGoodRecordsServeBesideBadOnes(t *testing.T) {
	resolver := nameServer(t, dns.RcodeSuccess, srv(1, 0, "1", `no\ host.fleet.test.`), srv(2, 0, "2", "ctl.fleet.test."))
	if targets, err := LookupSRV(t.Context(), resolver, "fleet.test.", Preference{}); err != nil || len(targets) != 1 || targets[0] != "ctl.fleet.test.:2" {
		t.Errorf("got %q, %v", targets, err)
	}
}

func TestDNSFailuresAreNamedAndFallenBackFrom(t *testing.T) {
	round, controller := newFleet(t)
	fallback := "127.0.0.1:" + listen(t, "127.0.0.1", controller)
	for _, test := range []struct {
		resolver   *net.Resolver
		code, text string
	}{
		{nameServer(t, dns.RcodeNameError), CodeNXDomain, "NXDOMAIN"},
		{nameServer(t, dns.RcodeServerFailure), CodeServFail, "SERVFAIL"},
		{nameServer(t, dns.RcodeRefused), CodeServFail, "refuses"},
		{nameServer(t, dns.RcodeSuccess, srv(0, 0, "0", ".")), CodeNoService, `"."`},
	} {
		round.Resolver, round.Fallbacks = test.resolver, nil
		_, err := round.Dial(t.Context())
		if tunnel.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.text) || !strings.Contains(err.Error(), "_landfall._tcp.fleet.test") {
			t.Errorf("got %v, want %s", err, test.code)
		}
		round.Fallbacks = []string{fallback}
		if found := dial(t, round); found.Address != fallback || found.DNS == nil || (found.DNS.Code != test.code && found.DNS.Code != CodeDNSTimeout) {
			t.Errorf("with %s, found %s and %v", test.code, found.Address, found.DNS)
		}
	}
}

func TestSilentDNSIsNamedAndNotWaitedFor(t *testing.T) {
	round, controller := newFleet(t)
	round.Resolver = nameServer(t, nameserver.Silence)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := LookupSRV(ctx, round.Resolver, round.Domain, Preference{}); tunnel.CodeOf(err) != CodeDNSTimeout {
		t.Errorf("got %v", err)
	}

	round.Fallbacks = []string{"127.0.0.1:" + listen(t, "127.0.0.1", controller)}
	if found := dial(t, round); found.DNS == nil || !strings.Contains(found.DNS.Reason, "timed out after "+dnsHeadStart.String()) {
		t.Errorf("the fallback waited for the look-up to fail, or does not name it: %v", found.DNS)
	}

	// Cancelling must close the look-up's socket, and not leave it to time out.
	ctx, cancel = context.WithCancel(t.Context())
	dial := round.Resolver.Dial
	round.Resolver.Dial = func(ctx context.Context, network, server string) (net.Conn, error) {
		defer cancel()
		conn, err := dial(ctx, network, server)
		return deaf{conn.(*net.UDPConn)}, err
	}
	if _, err := LookupSRV(ctx, round.Resolver, round.Domain, Preference{}); tunnel.CodeOf(err) != CodeDNSUnreachable {
		t.Errorf("a cancelled look-up gave %v", err)
	}
}

// deaf ignores deadlines, so that only closing it ends a read.
type deaf struct{ *net.UDPConn }

func (deaf) SetDeadline(time.Time) error { return nil }

func TestDeadAddressesAreNotWaitedFor(t *testing.T) {
	round, controller := newFleet(t)
	var tried, abandoned atomic.Int32
	dead := func(conn net.Conn) {
		tried.Add(1)
		mute(conn)
		abandoned.Add(1)
	}
	var overlapped atomic.Bool
	live := listen(t, "127.0.0.1", func(conn net.Conn) {
		overlapped.Store(abandoned.Load() == 0)
		controller(conn)
	})
	round.Resolver = nameServer(t, dns.RcodeSuccess,
		srv(1, 0, listen(t, "127.0.0.1", dead), "ctl.fleet.test."), srv(2, 0, "1", "unlisted.fleet.test."),
		srv(3, 0, listen(t, "127.0.0.1", dead), "ctl.fleet.test."), srv(4, 0, live, "ctl.fleet.test."), "ctl.fleet.test. A 127.0.0.1")
	if found := dial(t, round); found.Name != "ctl.fleet.test:"+live || tried.Load() == 0 || !overlapped.Load() {
		t.Errorf("found %s after trying %d dead addresses; while they hung: %t", found, tried.Load(), overlapped.Load())
	}
}

func TestIPv6(t *testing.T) {
	round, controller := newFleet(t)
	port := listen(t, "::1", controller)
	round.Resolver = nameServer(t, dns.RcodeSuccess, srv(1, 0, port, "ctl.fleet.test."), "ctl.fleet.test. AAAA ::1")
	if found := dial(t, round); found.Address != "[::1]:"+port {
		t.Errorf("found %s", found)
	}
}

func TestProxy(t *testing.T) {
	round, controller := newFleet(t)
	proxy := "127.0.0.1:" + listen(t, "127.0.0.1", func(conn net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.Method != http.MethodConnect || request.Host != "ctl.fleet.test:7443" ||
			request.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:s3cret")) {
			_, _ = io.WriteString(conn, "HTTP/1.1 407 No\r\n\r\n")
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n")
		controller(conn)
	})
	// Only the proxy knows the name.
	round.Resolver, round.Fallbacks = nameServer(t, dns.RcodeNameError), []string{"ctl.fleet.test:7443"}
	round.Proxy = func(string) (*url.URL, error) { return url.Parse("http://me:s3cret@" + proxy) }
	dial(t, round)

	round.Domain = ""
	round.Proxy = func(string) (*url.URL, error) { return url.Parse("http://me:wr0ng@" + proxy) }
	_, err := round.Dial(t.Context())
	if tunnel.CodeOf(err) != CodeProxy || !strings.Contains(err.Error(), "proxy "+proxy+": it answers CONNECT with 407") || strings.Contains(err.Error(), "wr0ng") {
		t.Errorf("got %v", err)
	}
}

func TestServerFollowsResolvConfAtOnce(t *testing.T) {
	const conf = "# generated\nnameserver 127.0.0.53\nnameserver ::2\noptions edns0\n"
	for _, test := range []struct{ chosen, conf, want string }{
		{"[::1]:53", conf, "127.0.0.53:53"},
		{"[::2]:53", conf, "[::2]:53"},
		{"[::1]:53", "nameserver\nnameserver nonsense\n", "[::1]:53"},
	} {
		if got := currentServer(test.chosen, []byte(test.conf)); got != test.want {
			t.Errorf("for %s and %q, got %s", test.chosen, test.conf, got)
		}
	}
}
