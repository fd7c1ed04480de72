package controller_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

func backupOf(t *testing.T, c *controllertest.Controller) []byte {
	t.Helper()
	backup, _, err := controller.TakeBackup(t.Context(), c.Client)
	check(t, err)
	return backup
}

func restoredFrom(t *testing.T, backup []byte, config controller.Config) *controllertest.Controller {
	t.Helper()
	config.DataDir = t.TempDir()
	_, err := controller.Restore(t.Context(), config, bytes.NewReader(backup))
	check(t, err)
	return controllertest.Start(t, config)
}

func TestMoveFromSQLiteToPostgreSQLAndBack(t *testing.T) {
	c := start(t)
	cable := controllertest.NewCable(t, c.Address)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web"), Allow: []string{"config"}, Addresses: []string{cable.Address}}).Boot()
	c.AwaitState("web", status.Ready)
	config, err := c.SetConfig(t.Context(), "web", someConfig+"# 'é' \\ \"\n")
	check(t, err)
	_, err = c.RotateCA(t.Context())
	check(t, err)
	awaitNotMoved(t, c, "[]")
	c.NodeToken("expected")
	scoped := c.Token(api.TokenRequest{Kind: "api", Nodes: "web", Allow: []string{"logs"}}).Token
	tokens, err := c.Tokens(t.Context())
	check(t, err)

	for _, database := range []string{postgres.New(t, postgres.Options{}).Database(), ""} {
		backup := backupOf(t, c)
		next := restoredFrom(t, backup, controller.Config{Database: database})
		next.AwaitState("web", status.Lost)
		cable.Redirect(next.Address)
		c.Stop()
		c = next
		c.AwaitState("web", status.Ready)
		c.AwaitState("expected", status.Expected)
		restored, err := c.Tokens(t.Context())
		check(t, err)
		kept, err := c.Client.Config(t.Context(), "web")
		check(t, err)
		if diff := cmp.Diff(tokens, restored) + cmp.Diff(config, kept); diff != "" || m.AwaitConnected().Code != "" {
			t.Errorf("(-before +after):\n%s", diff)
		}
		web{t, c, "Bearer " + scoped}.want(403, "GET /v1/nodes/expected", "")

		_, err = controller.Restore(t.Context(), c.Config, bytes.NewReader(backup))
		wantText(t, fmt.Sprint(err), "in use")
		if database != "" {
			_, err = controller.Restore(t.Context(), controller.Config{DataDir: t.TempDir(), Database: database}, bytes.NewReader(backup))
			wantText(t, fmt.Sprint(err), "holds a CA or records already")
		}
	}
	backup := backupOf(t, c)
	c.Stop()
	if _, err = controller.Restore(t.Context(), c.Config, bytes.NewReader(backup)); !errors.Is(err, store.ErrInUse) {
		t.Errorf("restoring over a stopped controller gave %v", err)
	}
}

func TestBackupIsConsistentWhileServing(t *testing.T) {
	c := start(t)
	done := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 60 && err == nil; i++ {
			// One transaction makes a token and its node.
			_, err = c.CreateToken(t.Context(), api.TokenRequest{Kind: "node", Name: fmt.Sprint("n", i)})
		}
		done <- err
	}()
	for len(done) == 0 {
		if _, summary, err := controller.TakeBackup(t.Context(), c.Client); err != nil || summary.Nodes != summary.Tokens {
			t.Errorf("%d nodes and %d tokens, %v", summary.Nodes, summary.Tokens, err)
		}
	}
	check(t, <-done)
}

func TestDamagedBackupIsRefusedWhole(t *testing.T) {
	c := start(t)
	c.Join("web")
	backup := backupOf(t, c)
	unpacked, err := gzip.NewReader(bytes.NewReader(backup))
	check(t, err)
	text, err := io.ReadAll(unpacked)
	check(t, err)
	edited := func(from, to string) []byte {
		var out bytes.Buffer
		packed := gzip.NewWriter(&out)
		_, err := io.WriteString(packed, strings.Replace(string(text), from, to, 1))
		check(t, errors.Join(err, packed.Close()))
		return out.Bytes()
	}
	config := controller.Config{DataDir: filepath.Join(t.TempDir(), "new")}
	refused := func(data []byte, want string) {
		t.Helper()
		_, err := controller.Restore(t.Context(), config, bytes.NewReader(data))
		wantText(t, fmt.Sprint(err), want)
	}
	const gzipHeader = 10 // most of which means nothing
	for i := gzipHeader; i < len(backup); i += 1 + (len(backup)-i)/20 {
		flipped := slices.Clone(backup)
		flipped[i] ^= 0xff
		refused(flipped, "damaged")
		refused(backup[:i], "damaged")
	}
	refused(nil, "not a backup")
	refused(append(slices.Clone(backup), "and then some more"...), "damaged")
	refused(edited(`{"end":true}`, ""), "cut short")
	refused(edited(`"version":1`, `"version":2`), "later release")
	refused(edited(`"schema":`, `"schema":9`), "later release")
	if _, err := os.Stat(config.DataDir); err == nil {
		t.Error("a refused restore made the data directory")
	}

	// This one is found only after the rows have been written.
	refused(edited("BEGIN PRIVATE KEY", "BEGIN NONSENSE"), "CA in the database is damaged")
	_, err = controller.Restore(t.Context(), config, bytes.NewReader(backup))
	check(t, err)
}

func TestNodesThatJoinedSinceTheBackupCanBeReadmitted(t *testing.T) {
	c := start(t)
	cable := controllertest.NewCable(t, c.Address)
	boot := func(token, instance string) *controllertest.Machine {
		m := c.Machine(uplink.Options{Token: token, InstanceID: instance, Addresses: []string{cable.Address}}).Boot()
		m.AwaitConnected()
		return m
	}
	boot(c.NodeToken("replaced"), "i-old").Stop()
	forgotten := boot(c.NodeToken("forgotten"), "i-0")
	unused, earlierPool := c.NodeToken("slow"), c.Token(api.TokenRequest{Kind: "group", Name: "early"}).Token
	backup := backupOf(t, c)

	check(t, c.Forget(t.Context(), "forgotten", false))
	pool := c.Token(api.TokenRequest{Kind: "group", Name: "pool"}).Token
	since := map[string]*controllertest.Machine{
		"new": boot(c.NodeToken("new"), "i-1"), "replaced": boot(c.NodeToken("replaced"), "i-2"), "slow": boot(unused, "i-3"),
		"pool-i-4": boot(pool, "i-4"), "pool-i-5": boot(pool, "i-5"),
	}
	unwanted, member := boot(pool, "i-6"), boot(earlierPool, "i-7")

	earlier := c
	c = restoredFrom(t, backup, controller.Config{})
	c.Clock.Advance(2 * day)
	earlier.Clock.Advance(2 * day) // which is the machines'
	cable.Redirect(c.Address)
	earlier.Stop()
	forgotten.Wake()
	c.AwaitState("forgotten", status.Ready)
	member.Wake()
	c.AwaitState("early-i-7", status.Ready)
	for name, m := range since {
		wantText(t, m.AwaitCode(tunnel.CodeNotInBackup).Reason, "readmit "+name)
		if node := c.AwaitState(name, status.Lost); node.Code != tunnel.CodeNotInBackup || !strings.Contains(node.Reason, m.Options.InstanceID) {
			t.Errorf("%s is lost with %s: %s", name, node.Code, node.Reason)
		}
		check(t, c.Readmit(t.Context(), name))
		m.Wake()
		if node := c.AwaitState(name, status.Ready); node.InstanceID != m.Options.InstanceID || (node.Group == "pool") != strings.HasPrefix(name, "pool") {
			t.Errorf("%s is instance %s of the group %q", name, node.InstanceID, node.Group)
		}
		m.Stop()
	}
	wantCode(t, c.Readmit(t.Context(), "new"), tunnel.CodeInvalid)

	unwanted.AwaitCode(tunnel.CodeNotInBackup)
	if log := c.Log.String(); strings.Contains(log, "code="+tunnel.CodeForgotten) || strings.Contains(log, "code="+tunnel.CodeReplaced) {
		t.Errorf("the log blames something other than the restore:\n%s", log)
	}
	check(t, c.Forget(t.Context(), "pool-i-6", false))
	unwanted.Wake()
	unwanted.AwaitCode(tunnel.CodeForgotten)
	wantText(t, c.Log.String(), "code="+tunnel.CodeNotInBackup, "code="+tunnel.CodeForgotten)
	wantCode(t, newPeer(t, c, pool).try(pool), tunnel.CodeTokenExpired) // the token came back only for those who had used it
	_, err := c.Node(t.Context(), "pool-i-6")
	wantCode(t, err, registry.CodeNotFound)

	// They are as good as any other node, even past the life of their certificates.
	c.Clock.Advance(2 * registry.DefaultCertificateLifetime)
	for _, m := range since {
		m.Options.Now = c.Clock.Now
		m.Boot().AwaitConnected()
	}
}

func TestDatabaseThatOthersCanReadIsWarnedOf(t *testing.T) {
	c := start(t)
	c.Stop()
	if strings.Contains(c.Log.String(), "others can read") {
		t.Errorf("a private database got the warning:\n%s", c.Log)
	}
	path := filepath.Join(c.Config.DataDir, "controller.db")
	check(t, os.Chmod(path, 0o644))
	c.Restart()
	wantText(t, c.Log.String(), "others can read", "chmod 600 "+path)
}
