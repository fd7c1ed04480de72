package controller_test

import (
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func awaitNotMoved(t *testing.T, c *controllertest.Controller, want string) {
	t.Helper()
	controllertest.Eventually(t, "those not moved to be "+want, func() error {
		found, err := c.CA(t.Context())
		names := []string{}
		for _, node := range found.NotMoved {
			names = append(names, node.Name)
		}
		if err == nil && fmt.Sprint(names) != want {
			err = fmt.Errorf("they are %s", names)
		}
		return err
	})
}

func TestRotationCutsOffNoNode(t *testing.T) {
	c := start(t)
	on, off := c.Join("on"), c.Join("off")
	off.Shutdown()
	request := api.TokenRequest{Kind: "group", Name: "pool", IdempotencyKey: "terraform"}
	pool := c.Token(request).Token
	stolen := restoredFrom(t, backupOf(t, c), controller.Config{}) // has the old CA's key
	_, err := c.RetireCA(t.Context(), false)
	wantText(t, fmt.Sprint(err), "only one CA")

	for range 2 {
		_, err = c.RotateCA(t.Context())
		check(t, err)
		awaitNotMoved(t, c, "[off]")
	}
	_, err = c.RetireCA(t.Context(), false)
	wantCode(t, err, registry.CodeNodesNotMoved)
	wantText(t, fmt.Sprint(err), "(off)", "--force")
	found, err := c.RetireCA(t.Context(), true)
	if check(t, err); len(found.CAs) != 3 || !found.CAs[0].Retired || !found.CAs[1].Retired || found.CAs[2].Retired || on.Connections.Load() != 1 {
		t.Errorf("after %d tunnels: %+v", on.Connections.Load(), found)
	}

	on.Stop()
	c.Stop()
	c.Restart()
	c.Clock.Advance(2 * day)
	if c.Token(request).Token != pool {
		t.Error("the same request gives another token")
	}
	for _, m := range []*controllertest.Machine{on, off, c.Machine(uplink.Options{Token: pool})} {
		m.Options.Addresses = []string{c.Address}
		m.Boot().AwaitConnected()
	}
	awaitNotMoved(t, c, "[]")
	if token, _ := tunnel.ParseJoinToken(c.NodeToken("new")); token.CA != found.CAs[2].Fingerprint {
		t.Errorf("a new token names %s", token.CA)
	}

	c.Stop()
	off.Stop()
	off.Options.Addresses = []string{stolen.Address}
	off.Boot().AwaitCode(tunnel.CodeWrongCA)
}

func TestCertificateOfARetiredCAIsRefused(t *testing.T) {
	c := start(t)
	token := c.NodeToken("web")
	p := newPeer(t, c, token)
	check(t, p.try(token))
	_, err := c.RotateCA(t.Context())
	check(t, err)
	_, err = c.RetireCA(t.Context(), true)
	check(t, err)
	wantCode(t, p.try(""), tunnel.CodeCertificateInvalid)
	check(t, p.try(token))
}

func TestNodeCannotExtendTheChain(t *testing.T) {
	c := start(t)
	token := c.NodeToken("web")
	p := newPeer(t, c, token)
	check(t, p.try(token))
	own, err := x509.ParseCertificate(p.cert.Certificate[0])
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(day), ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}
	der, err := x509.CreateCertificate(rand.Reader, template, own, own.PublicKey, p.cert.PrivateKey)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	ca := p.dial(tunnel.NodeProtocol).ConnectionState().PeerCertificates[1]
	for _, chain := range [][]*x509.Certificate{{leaf, own, ca}, {ca}, {leaf}, nil} {
		wantCode(t, tunnel.VerifyController(chain, p.ca, time.Now()), tunnel.CodeWrongCA)
	}
}

func changesReachTheOtherReplica(t *testing.T, _ *postgres.Server, a, b *controllertest.Controller) {
	a.Join("web", "logs", "config")
	config, err := b.SetConfig(t.Context(), "web", someConfig)
	check(t, err)
	if node := b.AwaitState("web", status.Ready); node.ConfigDigest != config.Digest {
		t.Errorf("it is ready with the configuration %q", node.ConfigDigest)
	}
	_, err = b.RotateCA(t.Context())
	check(t, err)
	awaitNotMoved(t, b, "[]")
	_, err = b.RetireCA(t.Context(), false)
	check(t, err)
	check(t, operate(t, b.Client, "web", tunnel.Request{Op: tunnel.OpLogs}, nil).err)
}
