package controller_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func TestWaitFollowsANodeThroughItsLife(t *testing.T) {
	c := start(t)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web")})
	answer := make(chan registry.Detail)
	go func() {
		node, _ := c.Wait(t.Context(), "web", controllertest.Timeout)
		answer <- node
	}()
	m.Become(status.Starting, "running step tools")
	m.Boot().AwaitConnected()
	m.Shutdown()
	wantText(t, c.AwaitState("web", status.Stopped).Reason, "running step tools")
	m.Boot().AwaitConnected()
	m.Stop()
	c.AwaitState("web", status.Lost)

	m.Become(status.Ready, "") // while it is offline
	m.Boot()
	if node := <-answer; node.State != status.Ready || !node.Connected || node.LastSeen == nil {
		t.Errorf("wait gave %+v", node)
	}
}

func TestAHeartbeatThatIsSetIsAlsoThePing(t *testing.T) {
	t.Parallel()
	for heartbeat, want := range map[time.Duration][2]int64{0: {5000, 7500}, 5 * time.Second: {5000, 0}} {
		c := controllertest.Start(t, controller.Config{Options: registry.Options{Heartbeat: heartbeat}})
		token := c.NodeToken("web")
		if _, _, got := newPeer(t, c, token).open(tunnel.Hello{Token: token}); [2]int64{got.HeartbeatMS, got.PingMS} != want {
			t.Errorf("with %s, the heartbeat is %d ms and the ping %d", heartbeat, got.HeartbeatMS, got.PingMS)
		}
	}
}

func TestHalfOpenLinkIsFoundAtBothEnds(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, controller.Config{Options: registry.Options{Heartbeat: 500 * time.Millisecond}})
	token := c.NodeToken("mute")
	newPeer(t, c, token).open(tunnel.Hello{Token: token, Status: in(status.Ready)}) // and never pings
	wantText(t, c.AwaitState("mute", status.Lost).Reason, "it was ready")

	cable := controllertest.NewCable(t, c.Address)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Addresses: []string{cable.Address}})
	silent := make(chan struct{}, 100)
	report := m.Options.Report
	m.Options.Report = func(link status.Controller) {
		if report(link); link.Code == uplink.CodeSilent {
			silent <- struct{}{}
		}
	}
	m.Boot().AwaitConnected()
	cable.Silence()
	m.Become(status.Degraded, "said into the void")
	<-silent
	c.AwaitState("web", status.Degraded)
}

func TestNewTunnelAddsToTheBootWhatIsNew(t *testing.T) {
	c := start(t)
	token := c.NodeToken("web")
	p, w := newPeer(t, c, token), operator(t, c)
	hello := tunnel.Hello{Token: token, BootID: "first", Status: in(status.Ready)}
	reconnect := func(want string) *tunnel.Mux {
		t.Helper()
		mux, _, welcome := p.open(hello)
		hello.Token, hello.Previous = "", welcome.Session
		node, err := c.Node(t.Context(), "web")
		check(t, err)
		var boots []store.Boot
		check(t, json.Unmarshal([]byte(w.want(200, "GET /v1/nodes/web/boots", "")), &boots))
		got := fmt.Sprint(len(node.Steps), " steps;")
		for _, boot := range boots {
			got += " " + boot.ID + ":"
			for _, event := range boot.Events {
				got += " " + string(event.State)
			}
		}
		if got != want || !node.Connected {
			t.Errorf("got %q (connected: %t), want %q", got, node.Connected, want)
		}
		return mux
	}
	reconnect("0 steps; first: ready")
	reconnect("0 steps; first: ready")
	hello.Status.Steps = []status.Step{{Name: "tools"}}
	reconnect("1 steps; first: ready").Close()
	c.AwaitState("web", status.Lost)
	reconnect("1 steps; first: ready lost ready")
	hello.BootID = "second"
	reconnect("1 steps; second: ready first: ready lost ready")
}

func TestOlderReportNeverOverwritesANewerOne(t *testing.T) {
	t.Parallel()
	// With no upkeep to drop it, the old tunnel goes on being heard.
	c := controllertest.Start(t, controller.Config{Options: registry.Options{Upkeep: time.Hour}})
	token := c.NodeToken("web")
	p := newPeer(t, c, token)
	oldMux, oldControl, welcome := p.open(tunnel.Hello{Token: token, Status: in(status.Starting)})
	p.open(tunnel.Hello{Previous: welcome.Session, Status: in(status.Ready)})

	late := in(status.Failed)
	check(t, tunnel.NewStream(oldControl).Send(tunnel.Report{Status: &late, Goodbye: true}))
	check(t, oldControl.Close())
	<-oldMux.Closed()
	// Reports are saved in batches, in order: two later ones show that this one has been.
	other := c.Join("other")
	for _, state := range []status.State{status.Draining, status.Drained} {
		other.Become(state, "")
		c.AwaitState("other", state)
	}
	if node, err := c.Node(t.Context(), "web"); err != nil || node.State != status.Ready || !node.Connected {
		t.Errorf("the node is %s, %v", node.Text(time.Now()), err)
	}
}

func TestRestartKeepsTheCAAndNodes(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	c.Stop()
	m.AwaitCode(discovery.CodeUnreachable)
	m.Stop()
	c.Restart()
	if node := c.AwaitState("web", status.Lost); node.Code != "controller_gone" {
		t.Errorf("it is lost with %s: %s", node.Code, node.Reason)
	}
	m.Options.Addresses = []string{c.Address}
	m.Boot()
	c.AwaitState("web", status.Ready)
}

func TestAddressThatWorkedOutlivesAReboot(t *testing.T) {
	c := start(t)
	cable := controllertest.NewCable(t, c.Address)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Addresses: []string{cable.Address}}).Boot()
	m.AwaitConnected()
	m.Shutdown()
	m.Options.Addresses = nil
	if link := m.Boot().AwaitConnected(); link.Address != cable.Address && link.Address != c.Address {
		t.Errorf("connected to %s", link.Address)
	}
}

func TestChangedHomeIsWarnedOf(t *testing.T) {
	c := start(t)
	c.Join("web").Shutdown()
	m := c.Machine(uplink.Options{Token: c.NodeToken("web")})
	m.Change(func(s *status.Status) { s.Volumes[0].UUID = "second-home" })
	m.Boot()
	node := c.Await("web", "to warn", warns("home_changed"))
	wantText(t, node.Warnings[0].Message, "/home/dev", "first-home", "second-home")

	m.Change(func(s *status.Status) { s.Volumes[0].UUID = "first-home" })
	c.Await("web", "to stop warning", func(node registry.Detail) bool { return len(node.Warnings) == 0 })
}

func TestLogTailNeedsAllowLogs(t *testing.T) {
	c := start(t)
	for name, allow := range map[string][]string{"open": nil, "shut": {}} {
		c.Join(name, allow...).Change(func(s *status.Status) {
			s.State, s.Steps[0].State, s.Steps[0].LogTail = status.Failed, status.Failed, []string{"no such package"}
		})
		if got := c.AwaitState(name, status.Failed).Steps[0].LogTail; (len(got) > 0) != (name == "open") {
			t.Errorf("node %s sent the lines %q", name, got)
		}
	}
}

func TestHugeStatusStillArrives(t *testing.T) {
	c := start(t)
	c.Join("web").Change(func(s *status.Status) {
		for i := range 3000 {
			s.Steps = append(s.Steps, status.Step{Name: fmt.Sprint("step-", i), Condition: status.Condition{State: status.Done}})
		}
		s.Steps = append(s.Steps, status.Step{Name: "last", Condition: status.Condition{State: status.Failed}, LogTail: []string{strings.Repeat("x", tunnel.MaxFrame)}})
		s.State = status.Failed
	})
	node := c.AwaitState("web", status.Failed)
	if !warns("status_cut")(node) || !slices.ContainsFunc(node.Steps, func(s status.Step) bool { return s.Name == "last" }) {
		t.Errorf("what matters was cut: %s", node.Text(time.Now()))
	}
}
