package controller_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/nameserver"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func TestReplicas(t *testing.T) {
	t.Parallel()
	server := postgres.New(t, postgres.Options{})
	for name, test := range map[string]func(*testing.T, *postgres.Server, *controllertest.Controller, *controllertest.Controller){
		"any answers for any node":        anyReplicaAnswers,
		"clones are found across them":    clonesAcrossReplicas,
		"announced addresses are used":    announcedAddresses,
		"a new one is announced unasked":  newReplicaIsAnnounced,
		"nodes move to a new one":         nodesMoveToANewReplica,
		"a request follows a move":        requestFollowsAMove,
		"a tunnel given up is dropped":    tunnelGivenUpIsDropped,
		"changes reach the other":         changesReachTheOtherReplica,
		"a token takes its streams along": tokenTakesItsStreamsAlong,
		"a rollout outlives one":          rolloutOutlivesItsReplica,
		"an outage drops no tunnel":       databaseOutage,
		"a directory keeps its database":  directoryKeepsItsDatabase,
	} {
		t.Run(name, func(t *testing.T) {
			config := controller.Config{Database: server.Database()}
			test(t, server, controllertest.Start(t, config), controllertest.Start(t, config))
		})
	}
}

func anyReplicaAnswers(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	m := a.Machine(uplink.Options{Token: b.NodeToken("web"), Allow: []string{"exec", "drain"}}).Boot()
	if node := b.AwaitState("web", status.Ready); node.Controller.Address != a.Address {
		t.Errorf("the node is said to be at %s", node.Controller.Address)
	}
	data := noise(1 << 20)
	if got := operate(t, b.Client, "web", shell("cat; exit 3"), data); got != (outcome{stdout: string(data), code: 3}) {
		t.Errorf("through the relay came %d bytes, status %d, %v", len(got.stdout), got.code, got.err)
	}
	wantCode(t, b.Repair(t.Context(), "web", tunnel.OpRetry, "tools"), tunnel.CodeNotAllowed)
	check(t, b.Drain(t.Context(), "web", controllertest.Timeout, false))
	b.AwaitState("web", status.Drained)
	check(t, b.Forget(t.Context(), "web", false))
	m.AwaitCode(tunnel.CodeTokenRevoked)
}

func clonesAcrossReplicas(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	token := a.NodeToken("web")
	p := newPeer(t, a, token)
	mux, _, _ := p.open(tunnel.Hello{Token: token, Status: in(status.Ready)})
	p.c = b
	wantCode(t, p.try(""), tunnel.CodeClone)
	a.Await("web", "to warn of its clone", warns(tunnel.CodeClone))
	mux.Close()
	check(t, p.try(""))
}

func announcedAddresses(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	// b started second, so it has known of a from the first.
	m := b.Join("web")
	b.Stop()
	controllertest.Eventually(t, "the node to move", func() error {
		if link := m.AwaitConnected(); link.Address != a.Address {
			return errors.New("it is at " + link.Address)
		}
		return nil
	})
	a.AwaitState("web", status.Ready)
}

func newReplicaIsAnnounced(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	token := b.NodeToken("web")
	_, control, welcome := newPeer(t, b, token).open(tunnel.Hello{Token: token})
	if !welcome.Notifies {
		t.Error("the node is left to ask")
	}
	c := controllertest.Start(t, controller.Config{Database: a.Config.Database})
	var notice tunnel.Notice
	check(t, tunnel.NewStream(control).Receive(&notice))
	if want := slices.Sorted(slices.Values([]string{a.Address, b.Address, c.Address})); !slices.Equal(slices.Sorted(slices.Values(notice.Controllers)), want) || notice.Certificate != nil {
		t.Errorf("the notice is %+v, want only %s", notice, want)
	}
}

func nodesMoveToANewReplica(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	names := nameserver.Start(t, dns.RcodeSuccess, nameserver.Replicas(a.Address, b.Address)...)
	for _, name := range []string{"idle", "busy"} {
		a.Machine(uplink.Options{Token: a.NodeToken(name), Allow: []string{"exec"}, Domain: nameserver.Domain, Resolver: names.Resolver}).Boot()
		a.AwaitState(name, status.Ready)
	}
	stream, err := b.Open(t.Context(), "busy", shell("cat"))
	check(t, err)
	defer stream.Close()

	c := controllertest.Start(t, controller.Config{Database: a.Config.Database})
	names.Publish(nameserver.Replicas(c.Address, a.Address, b.Address)...)
	moved := func(node registry.Detail) bool { return node.Controller.Address == c.Address }
	a.Await("idle", "to move", moved)
	time.Sleep(2 * time.Second) // in which the other has mostly had its first look too
	var echo strings.Builder
	check(t, stream.Feed(strings.NewReader("still here")))
	if _, err := stream.Collect(&echo, &echo); err != nil || echo.String() != "still here" {
		t.Errorf("the stream gave %q, %v", &echo, err)
	}
	check(t, stream.Close())
	a.Await("busy", "to move", moved)

	w := operator(t, a)
	for _, name := range []string{"idle", "busy"} {
		if got := operate(t, a.Client, name, shell("echo here"), nil); got != (outcome{stdout: "here\n"}) {
			t.Errorf("after its move %s gave %+v", name, got)
		}
		var boots []store.Boot
		check(t, json.Unmarshal([]byte(w.want(200, "GET /v1/nodes/"+name+"/boots", "")), &boots))
		if len(boots) != 1 || len(boots[0].Events) != 1 {
			t.Errorf("the move of %s shows in %+v", name, boots)
		}
	}
}

func requestFollowsAMove(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	token := a.NodeToken("web")
	p := newPeer(t, a, token)
	hello := tunnel.Hello{Token: token, Allow: []string{"exec"}, Status: in(status.Ready)}
	old, _, welcome := p.open(hello)
	opened := make(chan error, 1)
	go func() {
		stream, err := a.Open(t.Context(), "web", shell("true"))
		if err == nil {
			_ = stream.Close()
		}
		opened <- err
	}()
	request := func(mux *tunnel.Mux) *tunnel.Stream {
		ctx, cancel := context.WithTimeout(t.Context(), controllertest.Timeout)
		defer cancel()
		conn, err := mux.Accept(ctx)
		check(t, err)
		check(t, tunnel.NewStream(conn).Receive(&tunnel.Request{}))
		return tunnel.NewStream(conn)
	}
	first := request(old)
	p.c, hello.Previous = b, welcome.Session
	next, _, _ := p.open(hello)
	check(t, first.Send(tunnel.Result{Problem: tunnel.Problemf(tunnel.CodeMoving, "moving")}))
	check(t, request(next).Send(tunnel.Result{}))
	check(t, <-opened)
}

func tunnelGivenUpIsDropped(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	token := a.NodeToken("web")
	p := newPeer(t, a, token)
	_, control, welcome := p.open(tunnel.Hello{Token: token, Status: in(status.Ready)})
	p.c = b
	p.open(tunnel.Hello{Previous: welcome.Session, Status: in(status.Ready)})
	var notice tunnel.Notice
	for notice.Refusal == nil {
		check(t, tunnel.NewStream(control).Receive(&notice))
	}
	wantCode(t, notice.Refusal, tunnel.CodeSessionEnded)
	if node := a.AwaitState("web", status.Ready); node.Controller.Address != b.Address {
		t.Errorf("the node is said to be at %s", node.Controller.Address)
	}
}

func databaseOutage(t *testing.T, server *postgres.Server, a, b *controllertest.Controller) {
	m := a.Join("web", "exec")
	late := a.Machine(uplink.Options{Token: a.NodeToken("late")}) // its commit also flushes all before it
	stream, err := b.Open(t.Context(), "web", shell("cat"))
	check(t, err)
	defer stream.Close()

	server.Stop()
	awaitHealth(t, a, 503)
	m.Become(status.Degraded, "said during the outage")
	late.Boot().AwaitCode(tunnel.CodeUnavailable)
	_, err = a.Nodes(t.Context())
	wantCode(t, err, tunnel.CodeUnavailable)
	var echo strings.Builder
	check(t, stream.Feed(strings.NewReader("still here")))
	if _, err := stream.Collect(&echo, &echo); err != nil || echo.String() != "still here" {
		t.Errorf("the stream gave %q, %v", &echo, err)
	}

	server.Start()
	awaitHealth(t, a, 200)
	wantText(t, b.AwaitState("web", status.Degraded).Reason, "said during the outage")
	late.Wake()
	late.AwaitConnected()
	if n := m.Connections.Load(); n != 1 {
		t.Errorf("the tunnel was made %d times", n)
	}
}

func directoryKeepsItsDatabase(t *testing.T, _ *postgres.Server, a, _ *controllertest.Controller) {
	refusal := func(config controller.Config) string {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		config.Listen, config.Started = "127.0.0.1:0", func(string, string) { cancel() }
		if err := controller.Serve(ctx, config); err != nil {
			return err.Error()
		}
		return "it started"
	}
	wantText(t, refusal(a.Config), "another landfall-controller is using")
	a.Stop()
	wantText(t, refusal(controller.Config{DataDir: a.Config.DataDir}), "give --database")

	lone := controller.Config{DataDir: t.TempDir()}
	check(t, controller.Offline(t.Context(), lone, true, func(*api.Client) error { return nil }))
	lone.Database = a.Config.Database
	wantText(t, refusal(lone), "holds a CA and nodes of its own")
}
