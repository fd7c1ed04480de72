package controller_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func identityOf(t *testing.T, m *controllertest.Machine) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(m.Options.StateDir, "identity.json"))
	check(t, err)
	return data
}

func copyOf(t *testing.T, c *controllertest.Controller, m *controllertest.Machine) *controllertest.Machine {
	t.Helper()
	twin := c.Machine(uplink.Options{Token: m.Options.Token})
	check(t, os.CopyFS(twin.Options.StateDir, os.DirFS(m.Options.StateDir)))
	return twin
}

func TestNodeStoppedPastEveryExpiryComesBack(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	m.Shutdown()
	c.AwaitState("web", status.Stopped)
	before := identityOf(t, m)

	c.Clock.Advance(400 * day)
	m.Options.Token = "" // nor is it in the user-data any more
	m.Boot().AwaitConnected()
	c.AwaitState("web", status.Ready)
	if bytes.Equal(before, identityOf(t, m)) {
		t.Error("the certificate was not renewed")
	}
}

func TestCertificateIsRenewedOnALiveTunnel(t *testing.T) {
	c := start(t)
	token := c.NodeToken("web")
	p := newPeer(t, c, token)
	_, conn, _ := p.open(tunnel.Hello{Token: token})
	control := tunnel.NewStream(conn)
	refresh := func() (notice tunnel.Notice) {
		check(t, control.Send(tunnel.Report{Refresh: true}))
		check(t, control.Receive(&notice))
		return notice
	}
	if notice := refresh(); notice.Certificate != nil || len(notice.Controllers) != 1 || notice.Controllers[0] != c.Address {
		t.Errorf("with a fresh certificate, the notice is %+v", notice)
	}
	c.Clock.Advance(16 * day)
	p.cert.Certificate = [][]byte{refresh().Certificate}
	check(t, conn.Close())
	c.AwaitState("web", status.Lost) // or the next connection would be a clone
	c.Clock.Advance(16 * day)
	check(t, p.try(""))
}

func TestUplinkGetsItsRenewal(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, controller.Config{Options: registry.Options{Heartbeat: 200 * time.Millisecond}})
	m := c.Join("web")
	before := identityOf(t, m)
	c.Clock.Advance(16 * day)
	controllertest.Eventually(t, "a new certificate", func() error {
		if bytes.Equal(before, identityOf(t, m)) {
			return errors.New("it has the old one")
		}
		return nil
	})
}

func TestWrongClockIsNamedAndOutlasted(t *testing.T) {
	c := start(t)
	var clock controllertest.Clock
	clock.Advance(-3650 * day)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Now: clock.Now}).Boot()
	wantText(t, m.AwaitCode(tunnel.CodeClockWrong).Reason, "set the clock")
	clock.Advance(3650*day - 14*time.Hour) // a hardware clock in local time is near enough
	m.AwaitConnected()
}

func TestNewMachineTakesOverAName(t *testing.T) {
	c := start(t)
	old := c.Join("web")
	token := c.NodeToken("web")

	node, err := c.Wait(t.Context(), "web", 50*time.Millisecond)
	check(t, err)
	if node.State != status.Expected || len(node.Steps) != 0 {
		t.Errorf("wait answered for the old machine: %s", node.Text(time.Now()))
	}
	wantText(t, node.Reason, "never connected", old.Options.InstanceID)
	old.Stop()
	old.Boot().AwaitConnected()
	check(t, c.Drain(t.Context(), "web", time.Minute, false)) // it can still be retired
	c.AwaitState("web", status.Expected)
	old.Become(status.Ready, "")

	heir := c.Machine(uplink.Options{Token: token})
	heir.Become(status.Starting, "waiting for volume home")
	heir.Boot().AwaitConnected()
	old.AwaitCode(tunnel.CodeReplaced)
	node, err = c.Wait(t.Context(), "web", 50*time.Millisecond)
	check(t, err)
	if node.State != status.Starting || node.InstanceID != heir.Options.InstanceID {
		t.Errorf("after the takeover, %s is %s", node.InstanceID, node.State)
	}
}

func TestOlderTokenNeverOutranksANewerOne(t *testing.T) {
	c := start(t)
	first, second, third := c.NodeToken("web"), c.NodeToken("web"), c.Token(api.TokenRequest{Kind: "node", Name: "web"})
	c.Machine(uplink.Options{Token: second}).Boot().AwaitConnected()
	c.AwaitState("web", status.Expected)
	wantCode(t, newPeer(t, c, first).try(first), tunnel.CodeReplaced)

	check(t, c.RevokeToken(t.Context(), third.ID))
	c.AwaitState("web", status.Ready)
}

func TestRestartWithANewTokenUsesIt(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	m.Shutdown()
	m.Options.Token = c.NodeToken("web")
	c.AwaitState("web", status.Expected)
	m.Boot()
	c.AwaitState("web", status.Ready)
}

func TestTokenFileIsWatched(t *testing.T) {
	c := start(t)
	path := filepath.Join(t.TempDir(), "token")
	m := c.Machine(uplink.Options{TokenFile: path}).Boot()
	wantText(t, m.AwaitCode(tunnel.CodeTokenMissing).Reason, path)

	check(t, os.WriteFile(path, []byte("lf1.cut-short"), 0o600))
	m.AwaitCode(tunnel.CodeTokenMalformed)
	check(t, os.WriteFile(path, []byte(" "+c.NodeToken("first")+"\r\n"), 0o600))
	c.AwaitState("first", status.Ready)
	check(t, durable.WriteFile(path, []byte(c.NodeToken("second")), 0o600))
	c.AwaitState("second", status.Ready)
	c.AwaitState("first", status.Lost)
}

func TestRefusalDestroysNothing(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	m.Stop()
	good, before := m.Options.Token, identityOf(t, m)
	bad := c.Token(api.TokenRequest{Kind: "node", Name: "elsewhere"})
	check(t, c.RevokeToken(t.Context(), bad.ID))

	m.Options.Token = bad.Token
	m.Boot().AwaitCode(tunnel.CodeTokenRevoked)
	m.Stop()
	if !bytes.Equal(before, identityOf(t, m)) {
		t.Error("the refusal changed the node's identity")
	}
	wantText(t, c.AwaitState("elsewhere", status.Expected).Reason, "revoked")
	m.Options.Token = good
	m.Boot().AwaitConnected()
}

func TestRevokingANodeTokenCutsOffItsMachine(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	token, _ := tunnel.ParseJoinToken(m.Options.Token)
	check(t, c.RevokeToken(t.Context(), token.ID))
	wantText(t, c.AwaitState("web", status.Lost).Reason, "revoked")
	m.AwaitCode(tunnel.CodeTokenRevoked)
}

func TestForgetRevokesAndFreesTheName(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	check(t, c.Forget(t.Context(), "web", false))
	m.AwaitCode(tunnel.CodeTokenRevoked)
	_, err := c.Node(t.Context(), "web")
	wantCode(t, err, registry.CodeNotFound)
	wantCode(t, c.Forget(t.Context(), "web", false), registry.CodeNotFound)
	check(t, c.Forget(t.Context(), "web", true))
	c.Join("web")
}

func TestClonesAreReportedAndDoNotFight(t *testing.T) {
	c := start(t)
	original := c.Join("web")
	clone := copyOf(t, c, original).Boot()
	wantText(t, clone.AwaitCode(tunnel.CodeClone).Reason, original.Options.InstanceID)
	node := c.Await("web", "to warn of its clone", warns(tunnel.CodeClone))
	if node.State != status.Ready || node.InstanceID != original.Options.InstanceID || original.Connections.Load() != 1 {
		t.Errorf("the clone disturbed the original: %s is %s", node.InstanceID, node.State)
	}

	original.Stop()
	clone.Wake()
	clone.AwaitConnected()
}

func TestRebootAfterACrashIsNoClone(t *testing.T) {
	c := start(t)
	cable := controllertest.NewCable(t, c.Address)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Addresses: []string{cable.Address}}).Boot()
	m.AwaitConnected()
	cable.Silence()
	m.Stop()
	m.Boot().AwaitConnected()
	if node := c.AwaitState("web", status.Ready); len(node.Warnings) > 0 {
		t.Errorf("warnings: %v", node.Warnings)
	}
}

func TestGroupToken(t *testing.T) {
	c := start(t)
	token := c.Token(api.TokenRequest{Kind: "group", Name: "pool"})
	boot := func(instance string) *controllertest.Machine {
		return c.Machine(uplink.Options{Token: token.Token, InstanceID: instance}).Boot()
	}
	one, two := boot("i-1"), boot("zone/i 2")
	c.AwaitState("pool-i-1", status.Ready)
	c.AwaitState("pool-zone-i-2", status.Ready)

	one.Stop()
	boot("i-1").AwaitCode(tunnel.CodeNameTaken)
	c.NodeToken("pool-db")
	boot("db").AwaitCode(tunnel.CodeNameTaken)

	// An image made from a member, and not sealed, is a new member.
	image := copyOf(t, c, one).Boot()
	c.AwaitState("pool-"+image.Options.InstanceID, status.Ready)

	check(t, c.Forget(t.Context(), "pool-zone-i-2", false))
	two.AwaitCode(tunnel.CodeForgotten)

	check(t, c.RevokeToken(t.Context(), token.ID))
	boot("i-3").AwaitCode(tunnel.CodeTokenRevoked)
	one.Boot().AwaitConnected()
}

func TestLostMembersAreForgottenInTime(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, controller.Config{Options: registry.Options{Upkeep: 20 * time.Millisecond}})
	token := c.Token(api.TokenRequest{Kind: "group", Name: "pool", ForgetAfter: "2h"}).Token
	slow := c.Token(api.TokenRequest{Kind: "group", Name: "slow", ForgetAfter: "4h"}).Token
	gone := c.Machine(uplink.Options{Token: token, InstanceID: "gone"}).Boot()
	for _, m := range []*controllertest.Machine{gone, c.Machine(uplink.Options{Token: slow, InstanceID: "gone"}).Boot(), c.Join("named")} {
		m.AwaitConnected()
		m.Stop()
	}
	c.Machine(uplink.Options{Token: token, InstanceID: "here"}).Boot().AwaitConnected()
	c.AwaitState("pool-gone", status.Lost)

	c.Clock.Advance(3 * time.Hour)
	controllertest.Eventually(t, "the lost member to go", func() error {
		if _, err := c.Node(t.Context(), "pool-gone"); tunnel.CodeOf(err) != registry.CodeNotFound {
			return errors.New("it is still there")
		}
		return nil
	})
	c.AwaitState("pool-here", status.Ready)
	c.AwaitState("slow-gone", status.Lost)
	c.AwaitState("named", status.Lost)
	gone.Boot()
	c.AwaitState("pool-gone", status.Ready)
}

func TestDamagedStateIsKeptAndReplaced(t *testing.T) {
	c := start(t)
	m := c.Join("web")
	m.Stop()
	for _, name := range []string{"identity.json", "controllers.json"} {
		check(t, os.WriteFile(filepath.Join(m.Options.StateDir, name), []byte(`{"vers`), 0o600))
	}
	wantText(t, m.Boot().AwaitCode(tunnel.CodeTokenUsed).Reason, "make a new one")
	_, err := os.Stat(filepath.Join(m.Options.StateDir, "identity.json.damaged"))
	check(t, err)
	m.Stop()
	m.Options.Token = c.NodeToken("web")
	m.Boot().AwaitConnected()
}

func TestTokenIsNotSpentOnAKeyThatCannotBeSaved(t *testing.T) {
	c := start(t)
	obstacle := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(obstacle, nil, 0o600))
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), StateDir: filepath.Join(obstacle, "identity")}).Boot()
	m.AwaitCode(uplink.CodeStateUnwritable)
	c.AwaitState("web", status.Expected)
	check(t, os.Remove(obstacle))
	m.AwaitConnected()
}

func TestNewerStateIsKeptAndNamed(t *testing.T) {
	c := start(t)
	const newer = `{"version": 99, "key": {"kind": "of a later release"}}`
	for _, name := range []string{"identity.json", "controllers.json", "settings.json"} {
		m := c.Join(name)
		m.Stop()
		path := filepath.Join(m.Options.StateDir, name)
		original, err := os.ReadFile(path)
		check(t, errors.Join(err, os.WriteFile(path, []byte(newer), 0o600)))

		link := m.Boot().AwaitCode("state_newer")
		wantText(t, link.Reason, path, "version 99", "install that release")
		if connected := link.State == status.Connected; connected == (name == "identity.json") {
			t.Errorf("with a newer %s the link is %s", name, link.State)
		}
		m.Stop()
		files, _ := os.ReadDir(m.Options.StateDir)
		if kept, _ := os.ReadFile(path); string(kept) != newer || len(files) != 3 {
			t.Errorf("%s became %s, among %v", name, kept, files)
		}
		check(t, os.WriteFile(path, original, 0o600))
		m.Boot().AwaitConnected()
	}
}
