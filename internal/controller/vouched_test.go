package controller_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/controller/vouch/vouchtest"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// instance is a machine of a cloud that signs with a test's key.
type instance struct {
	vouchtest.Machine
	cloud  string
	signer *vouchtest.Signer
}

func (i instance) proof(binding vouch.Binding, at time.Time) string {
	switch i.cloud {
	case vouch.EC2:
		return i.signer.EC2(i.Machine)
	case vouch.GCE:
		return i.signer.GCE(i.Machine, binding.Audience(), at)
	}
	return i.signer.Azure(i.Machine, binding.Nonce(), at)
}

func (i instance) token(c *controllertest.Controller) string {
	return c.Token(api.TokenRequest{Kind: "group", Name: "ci", Cloud: i.cloud, Account: i.Account}).Token
}

// boot starts a machine with a new key, which gives another instance id than the cloud does.
func (i instance) boot(c *controllertest.Controller, token string) *controllertest.Machine {
	return bootProving(c, token, func(binding vouch.Binding) string { return i.proof(binding, c.Clock.Now()) })
}

func bootProving(c *controllertest.Controller, token string, prove func(vouch.Binding) string) *controllertest.Machine {
	return c.Machine(uplink.Options{Token: token, Prove: func(_ context.Context, key, challenge []byte) (string, error) {
		return prove(vouch.Binding{Key: key, Challenge: challenge}), nil
	}}).Boot()
}

func trusting(t *testing.T, signer *vouchtest.Signer) controller.Config {
	files := signer.Files(t)
	return controller.Config{Trust: vouch.Trust{EC2: []string{files.EC2}, GCE: files.GCE, Azure: files.Azure, AzureIssuerHosts: []string{}}}
}

// wantRefused checks that both ends give the code, and stops the machine.
func wantRefused(t *testing.T, c *controllertest.Controller, m *controllertest.Machine, code string, parts ...string) {
	t.Helper()
	link := m.AwaitCode(code)
	m.Stop()
	wantText(t, link.Reason, parts...)
	wantText(t, c.Log.String(), append(parts, "code="+code)...)
	c.Clock.Advance(10 * time.Second) // so that the next is not past the limit on refusals
}

// altered changes one character of what is signed.
func altered(t *testing.T, i instance, proof string) string {
	encoding, parts, at := base64.StdEncoding, []string{strings.Join(strings.Fields(proof), "")}, 0
	if i.cloud == vouch.GCE {
		encoding, parts, at = base64.RawURLEncoding, strings.Split(proof, "."), 1
	}
	content, err := encoding.DecodeString(parts[at])
	if err != nil {
		t.Error(err)
	}
	parts[at] = encoding.EncodeToString(bytes.Replace(content, []byte(i.ID), []byte(i.ID[:len(i.ID)-1]+"9"), 1))
	return strings.Join(parts, ".")
}

func TestJoiningByCloudIdentity(t *testing.T) {
	t.Parallel()
	signer, stranger := vouchtest.New(), vouchtest.New()
	for cloud, facts := range map[string]struct{ account, other, id, strangerCode string }{
		vouch.EC2:   {vouchtest.EC2Account, "210987654321", "i-0123456789abcdef0", vouch.CodeSigner},
		vouch.GCE:   {vouchtest.GCEProject, "other-project", "4567890123456789012", vouch.CodeSigner},
		vouch.Azure: {vouchtest.AzureSubscription, "00000000-8125-4ba9-a717-bf7490507b3d", "02aab8a4-74ef-476e-8182-f6d2ba4166a6", vouch.CodeSigner},
	} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			c := controllertest.Start(t, trusting(t, signer))
			own := instance{vouchtest.Machine{Account: facts.account, ID: facts.id, Started: c.Clock.Now()}, cloud, signer}
			token, name := own.token(c), "ci-"+facts.id
			setSecret(t, c, ofGroup("ci", "registry"), valued("for vouched members"))

			wantRefused(t, c, c.Machine(uplink.Options{Token: token}).Boot(), vouch.CodeMissing, "upgrade the agent")
			silent := func(context.Context, []byte, []byte) (string, error) { return "", errors.New("no metadata service") }
			wantRefused(t, c, c.Machine(uplink.Options{Token: token, Prove: silent}).Boot(), vouch.CodeMissing, "no metadata service")
			elsewhere, forged, old := own, own, own
			elsewhere.Account, forged.signer, old.Started = facts.other, stranger, own.Started.Add(-2*time.Hour)
			wantRefused(t, c, elsewhere.boot(c, token), vouch.CodeAccount, facts.other)
			wantRefused(t, c, forged.boot(c, token), facts.strangerCode)
			wantRefused(t, c, bootProving(c, token, func(b vouch.Binding) string { return altered(t, own, own.proof(b, c.Clock.Now())) }), vouch.CodeSignature)
			wantRefused(t, c, bootProving(c, token, func(b vouch.Binding) string { return old.proof(b, old.Started) }), vouch.CodeOld)
			if cloud != vouch.EC2 {
				wantRefused(t, c, bootProving(c, token, func(b vouch.Binding) string {
					return own.proof(vouch.Binding{Key: b.Key, Challenge: []byte("an earlier connection's")}, c.Clock.Now())
				}), vouch.CodeReplayed)
				wantRefused(t, c, bootProving(c, token, func(vouch.Binding) string {
					if cloud == vouch.GCE {
						return signer.GCE(own.Machine, "https://vault.example.com", c.Clock.Now())
					}
					return signer.Azure(own.Machine, "1234567890", c.Clock.Now())
				}), vouch.CodeAudience)
			}
			if nodes, err := c.Nodes(t.Context()); err != nil || len(nodes) > 0 {
				t.Fatalf("the refusals have left %v, %v", nodes, err)
			}

			var given atomic.Pointer[string]
			m := bootProving(c, token, func(b vouch.Binding) string {
				given.Store(new(own.proof(b, c.Clock.Now())))
				return *given.Load()
			})
			if link := m.AwaitConnected(); link.Node != name {
				t.Fatalf("the node is named %s", link.Node)
			}
			wantValue(t, m.Ask("registry", false), "for vouched members")
			wantText(t, c.Log.String(), "action=vouched cloud="+cloud)
			copied := map[bool]string{true: tunnel.CodeNameTaken, false: vouch.CodeKey}[cloud == vouch.EC2]
			wantRefused(t, c, bootProving(c, token, func(vouch.Binding) string { return *given.Load() }), copied)
			wantRefused(t, c, own.boot(c, token), tunnel.CodeNameTaken)
			c.Await(name, "to warn of the second key", warns(tunnel.CodeNameTaken))
		})
	}
}

func TestVouchedNameStaysWithItsFirstKey(t *testing.T) {
	t.Parallel()
	signer := vouchtest.New()
	for store, database := range map[string]string{"sqlite": "", "postgres": postgres.New(t, postgres.Options{}).Database()} {
		t.Run(store, func(t *testing.T) {
			config := trusting(t, signer)
			config.Database, config.Upkeep = database, 30*time.Millisecond
			c := controllertest.Start(t, config)
			own := instance{vouchtest.Machine{Account: vouchtest.EC2Account, ID: "i-0123456789abcdef0", Started: c.Clock.Now()}, vouch.EC2, signer}
			token, name := own.token(c), "ci-"+own.ID
			m := own.boot(c, token)
			absent := func() {
				m.AwaitConnected()
				m.Shutdown()
				c.AwaitState(name, status.Stopped)
				c.Clock.Advance(2 * time.Hour)
				controllertest.Eventually(t, "the member to be forgotten", func() error {
					if _, err := c.Node(t.Context(), name); tunnel.CodeOf(err) != registry.CodeNotFound {
						return errors.New("it is listed")
					}
					return nil
				})
			}
			absent()
			own.Started = c.Clock.Now()
			wantRefused(t, c, own.boot(c, token), tunnel.CodeNameTaken, "first joined with another key")
			unbound := c.Token(api.TokenRequest{Kind: "group", Name: "ci"}).Token
			wantRefused(t, c, c.Machine(uplink.Options{Token: unbound, InstanceID: own.ID}).Boot(), tunnel.CodeNameTaken)

			m.Options.Prove = nil // the first key needs no second proof
			m.Boot()
			absent()
			own.Started = c.Clock.Now().Add(-time.Minute)
			check(t, c.Forget(t.Context(), name, false))
			wantCode(t, c.Forget(t.Context(), name, false), registry.CodeNotFound)
			wantRefused(t, c, m.Boot(), vouch.CodeMissing)
			wantRefused(t, c, own.boot(c, token), vouch.CodeReplayed, "before the node was forgotten")
			own.Started = c.Clock.Now()
			own.boot(c, token).AwaitConnected()
		})
	}
}

func TestVouchedMemberIsReadmittedAfterARestore(t *testing.T) {
	t.Parallel()
	signer := vouchtest.New()
	c := controllertest.Start(t, trusting(t, signer))
	own := instance{vouchtest.Machine{Account: vouchtest.EC2Account, ID: "i-0123456789abcdef0", Started: c.Clock.Now()}, vouch.EC2, signer}
	token := own.token(c)
	setSecret(t, c, ofGroup("ci", "key"), valued("the group's"))
	backup, _, err := controller.TakeBackup(t.Context(), c.Client)
	check(t, err)
	m := own.boot(c, token)
	m.AwaitConnected()
	m.Stop()

	config := trusting(t, signer)
	config.DataDir, config.SecretKeyFile = t.TempDir(), c.Config.KeyFile()
	_, err = controller.Restore(t.Context(), config, bytes.NewReader(backup))
	check(t, err)
	restored := controllertest.Start(t, config)
	restored.Clock.Advance(2 * time.Hour)
	m.Options.Addresses = []string{restored.Address}
	c.Stop()
	m.Boot().AwaitCode(tunnel.CodeNotInBackup)
	check(t, restored.Readmit(t.Context(), "ci-"+own.ID))
	m.Wake()
	wantValue(t, m.Ask("key", false), "the group's")
}

func TestBoundToken(t *testing.T) {
	c := start(t)
	for _, request := range []api.TokenRequest{
		{Kind: "group", Cloud: "ec2", Account: vouchtest.EC2Account}, // with no certificate to check against
		{Kind: "group", Cloud: "gce"},
		{Kind: "group", Account: "example-project"},
		{Kind: "group", Cloud: "hetzner", Account: "1"},
		{Kind: "node", Cloud: "gce", Account: "example-project"},
	} {
		request.Name = "ci"
		_, err := c.CreateToken(t.Context(), request)
		wantCode(t, err, tunnel.CodeInvalid)
	}
	request := api.TokenRequest{Kind: "group", Name: "ci", IdempotencyKey: "same"}
	open := c.Token(request)
	request.Cloud, request.Account = "gce", "example-project"
	bound := c.Token(request)
	if bound.ID == open.ID || bound.Cloud != "gce" || c.Token(request).Token != bound.Token {
		t.Errorf("the same idempotency key gave %+v and then %+v", open, bound)
	}
	findings := uplink.Diagnose(t.Context(), c.Machine(uplink.Options{Token: bound.Token}).Options)
	if !slices.ContainsFunc(findings, func(f uplink.Finding) bool { return f.Verdict == uplink.Warning && f.Code == vouch.CodeMissing }) {
		t.Errorf("the doctor finds %v", findings)
	}
}
