package controller_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// upgradeHeaders make nginx a load balancer that knows no upgrade but a WebSocket's.
const upgradeHeaders = `proxy_http_version 1.1; set $upgrade ""; if ($http_upgrade = websocket) { set $upgrade websocket; }
	proxy_set_header Upgrade $upgrade; proxy_set_header Connection $connection_upgrade;`

// drainPolls tells a test each time that a client asks how a drain stands.
type drainPolls struct {
	http.RoundTripper
	began chan struct{}
}

func (d *drainPolls) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/drain") {
		d.began <- struct{}{}
	}
	return d.RoundTripper.RoundTrip(r)
}

func TestReplicasBehindNginx(t *testing.T) {
	t.Parallel()
	const idleTimeout = 6 * time.Second
	config := controller.Config{Database: postgres.New(t, postgres.Options{}).Database(), Options: registry.Options{Heartbeat: idleTimeout / 3}}
	a, b := controllertest.Start(t, config), controllertest.Start(t, config)
	pair := loopbackPair(t)
	nginx := controllertest.StartNginx(t, fmt.Sprintf(`ssl_certificate %s; ssl_certificate_key %[1]s;
		location /landfall/ { proxy_pass http://controllers/; proxy_read_timeout %s; %s }`, pair, idleTimeout, upgradeHeaders), a, b)
	address := "https://" + nginx.Address + "/landfall"
	client := remote(t, a, address, pair)

	polls := &drainPolls{RoundTripper: client.Transport, began: make(chan struct{}, 1000)}
	client.Transport = polls

	var drains atomic.Int64
	proceed := make(chan struct{})
	m := a.Machine(uplink.Options{Token: a.NodeToken("web"), Addresses: []string{address}, Allow: []string{"exec", "drain"}})
	m.BeforeDrain = func(ctx context.Context) error {
		drains.Add(1)
		m.Become(status.Draining, "")
		select {
		case <-proceed:
		case <-ctx.Done():
		}
		return ctx.Err()
	}
	m.Boot().AwaitConnected()
	data := noise(1 << 20)
	for range 2 { // once through each replica
		if got := operate(t, client, "web", shell("cat"), data); got != (outcome{stdout: string(data)}) {
			t.Errorf("exec gave %d bytes, %v", len(got.stdout), got.err)
		}
	}
	drained := make(chan error, 1)
	drain := func() {
		for len(polls.began) > 0 {
			<-polls.began
		}
		go func() { drained <- client.Drain(t.Context(), "web", controllertest.Timeout, false) }()
		select {
		case <-polls.began:
		case err := <-drained:
			t.Fatalf("the drain ended at once, with %v", err)
		}
		a.AwaitState("web", status.Draining)
	}

	// nginx cuts these requests, and by then would have cut a tunnel with no heartbeat.
	drain()
	_, err := client.Wait(t.Context(), "web", 3*idleTimeout)
	wantText(t, fmt.Sprint(err), "504", "comes from a proxy", "nginx", "gave up waiting")
	<-polls.began
	proceed <- struct{}{}
	check(t, <-drained)
	if n := m.Connections.Load(); n != 1 || drains.Load() != 1 {
		t.Errorf("%d tunnels and %d drains", n, drains.Load())
	}

	check(t, client.Resume(t.Context(), "web"))
	a.AwaitState("web", status.Ready)
	drain()
	reconnect := func(cut func()) {
		before := m.Connections.Load()
		cut()
		controllertest.Eventually(t, "a new tunnel", func() error {
			if m.Connections.Load() == before {
				return errors.New("there is none")
			}
			return nil
		})
	}
	reconnect(nginx.Reload)
	holder, other := a, b
	if a.AwaitState("web", status.Draining).Controller.Address == b.Address {
		holder, other = b, a
	}
	reconnect(holder.Stop)
	proceed <- struct{}{}
	check(t, <-drained)
	if node := other.AwaitState("web", status.Drained); drains.Load() != 2 || len(node.Warnings) > 0 || m.AwaitConnected().Address != address {
		t.Errorf("%d drains, the warnings %v, and a tunnel to %s", drains.Load(), node.Warnings, m.AwaitConnected().Address)
	}

	other.Stop()
	wantText(t, m.AwaitCode(discovery.CodeIngress).Reason, "502", "proxy in front of the controller cannot reach it")
	_, err = client.Nodes(t.Context())
	wantCode(t, err, api.CodeNoController)
	wantText(t, fmt.Sprint(err), "502", "comes from a proxy", "cannot reach the controller")
}

func TestPrefixThatNginxKeepsAndItsMistakes(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, controller.Config{HTTPPrefix: "/kept"})
	nginx := controllertest.StartNginx(t, `
		location /kept { proxy_pass http://controllers; `+upgradeHeaders+` }
		location /unknown/ { proxy_pass http://controllers; `+upgradeHeaders+` }
		location /no-upgrade/ { proxy_pass http://controllers/; }
		location /login/ { return 200 "please log in"; }`, c)
	base := "http://" + nginx.Address
	boot := func(name, path string) *controllertest.Machine {
		return c.Machine(uplink.Options{Token: c.NodeToken(name), Addresses: []string{base + path}, Allow: tunnel.AllowWords()}).Boot()
	}
	m := boot("web", "/kept/")
	m.AwaitConnected()
	client := remote(t, c, base+"/kept", "")
	if got := operate(t, client, "web", tunnel.Request{Op: tunnel.OpLogs, Step: "tools"}, nil); got != (outcome{stdout: "log of tools\n"}) {
		t.Errorf("logs gave %+v", got)
	}
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer echo.Close()
	go func() {
		if conn, err := echo.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	for _, request := range []tunnel.Request{
		{Op: tunnel.OpForward, Port: echo.Addr().(*net.TCPAddr).Port}, {Op: tunnel.OpLogs, Step: "echo", Follow: true}, {Op: tunnel.OpShell},
	} {
		if got := operate(t, client, "web", request, []byte("echo; exit\n")); got.err != nil || !strings.Contains(got.stdout, "echo") {
			t.Errorf("%s gave %+v", request.Op, got)
		}
	}
	browser := web{t, &controllertest.Controller{HTTP: nginx.Address}, "Bearer " + client.Token}
	for _, path := range []string{"/kept", "/kept/?node=web", "/no-upgrade/"} {
		page := browser.want(200, "GET "+path, "")
		if wantText(t, page, `href="?node=web"`); strings.Contains(page, `="/`) {
			t.Errorf("%s links out of the prefix:\n%s", path, page)
		}
	}
	awaitHealth(t, c, 200)

	// Finding a clone takes a read that runs out of time, which a WebSocket must survive.
	clone := copyOf(t, c, m)
	clone.Options.Addresses = m.Options.Addresses
	clone.Boot().AwaitCode(tunnel.CodeClone)

	for path, want := range map[string][2]string{
		"/no-upgrade": {"must pass on the headers Upgrade", "must pass that on"},
		"/unknown":    {"check the URL's scheme and path", "--http-prefix"},
		"/login":      {"with 200 OK", "does not pass on Upgrade"},
	} {
		wantText(t, boot("lost", path).AwaitCode(discovery.CodeIngress).Reason, want[0])
		wantText(t, fmt.Sprint(operate(t, remote(t, c, base+path, ""), "web", tunnel.Request{Op: tunnel.OpLogs}, nil).err), want[1])
	}
	behindLogin := remote(t, c, base+"/login", "")
	for _, err := range []error{behindLogin.Drain(t.Context(), "web", time.Minute, false), behindLogin.Forget(t.Context(), "web", false)} {
		wantText(t, fmt.Sprint(err), "200 OK", "comes from a proxy")
	}
}

func TestWebSocketThroughAProxyTrustsOnlyTheTokensCA(t *testing.T) {
	c := start(t)
	foreign := controllertest.Start(t, controller.Config{})
	// Only the proxy knows these names.
	hosts := map[string]string{"fleet.test:80": c.HTTP, "foreign.test:80": foreign.HTTP}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", hosts[r.Host])
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		tunnel.Splice(near, far)
	}))
	t.Cleanup(proxy.Close)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Addresses: []string{"http://foreign.test"}})
	m.Options.Proxy = func(string) (*url.URL, error) { return url.Parse(proxy.URL) }
	m.Boot().AwaitCode(tunnel.CodeWrongCA)
	m.Stop()

	m.Options.Addresses = []string{"http://fleet.test"}
	m.Boot().AwaitConnected()
	for _, finding := range uplink.Diagnose(t.Context(), m.Options) {
		if finding.Verdict == uplink.Broken {
			t.Errorf("the diagnosis has %+v", finding)
		}
	}
	m.Shutdown()
	c.AwaitState("web", status.Stopped)
	m.Options.Addresses = nil
	if link := m.Boot().AwaitConnected(); link.Address != "http://fleet.test" {
		t.Errorf("from what it had stored, it connected to %s", link.Address)
	}
}
