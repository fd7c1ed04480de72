package controller_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/seal"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink/uplinktest"
)

func ofNode(node, name string) store.SecretID {
	return store.SecretID{Kind: "node", Owner: node, Name: name}
}

func ofGroup(group, name string) store.SecretID {
	return store.SecretID{Kind: "group", Owner: group, Name: name}
}

func valued(value string) registry.SecretSpec { return registry.SecretSpec{Value: []byte(value)} }

func setSecret(t *testing.T, c *controllertest.Controller, id store.SecretID, spec registry.SecretSpec) {
	t.Helper()
	_, err := c.SetSecret(t.Context(), id, spec)
	check(t, err)
}

func wantValue(t *testing.T, asking *uplinktest.Asking, want string) {
	t.Helper()
	if got := asking.Value(); string(got) != want {
		t.Fatalf("the node got %.80q, want %.80q; it last waited because %s", got, want, asking.Reason())
	}
}

func awaitReason(t *testing.T, asking *uplinktest.Asking, part string) *uplinktest.Asking {
	t.Helper()
	controllertest.Eventually(t, "the reason "+part, func() error {
		if reason := asking.Reason(); !strings.Contains(reason, part) {
			return errors.New(reason)
		}
		return nil
	})
	return asking
}

func keyFile(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, seal.Random(), 0o600))
	return path
}

func TestSecretIsWaitedForAcrossRestarts(t *testing.T) {
	c := start(t)
	m := c.Machine(uplink.Options{Token: c.NodeToken("web")})
	late := awaitReason(t, m.Ask("late", false), "no controller is connected")
	m.Boot()
	awaitReason(t, late, "secret set late --node web")

	largest := string(noise(tunnel.MaxSecret))
	setSecret(t, c, ofNode("web", "large"), valued(largest))
	setSecret(t, c, ofNode("other", "late"), valued("another node's"))
	setSecret(t, c, ofGroup("web", "late"), registry.SecretSpec{Value: []byte("a group's"), AnyMember: true})
	first, second := m.Ask("large", false), m.Ask("large", false)
	wantValue(t, first, largest)
	wantValue(t, second, largest)
	awaitReason(t, m.Ask("no\x00name", false), "a secret's name has")

	m.Stop()
	c.Stop()
	awaitReason(t, late, "no controller is connected")
	c.Restart()
	m.Options.Addresses = []string{c.Address}
	m.Boot()
	awaitReason(t, late, "it is not set")
	setSecret(t, c, ofNode("web", "late"), valued("its own\n"))
	wantValue(t, late, "its own\n")
	wantText(t, c.Log.String(), `action="secret set" node=web secret=late`, `who="node web" action="secret deliver" secret=late for_volume=false node=web`)

	for _, spec := range []registry.SecretSpec{{}, valued(largest + "x"), {Value: []byte("x"), Generate: true}} {
		_, err := c.SetSecret(t.Context(), ofNode("web", "late"), spec)
		wantCode(t, err, tunnel.CodeInvalid)
	}
	_, err := c.SetSecret(t.Context(), ofNode("web", "absent"), registry.SecretSpec{KeepValue: true})
	wantCode(t, err, registry.CodeNotFound)
}

func TestMemberThatNobodyVouchedFor(t *testing.T) {
	c := start(t)
	setSecret(t, c, ofGroup("web", "shared"), valued("the group's"))
	setSecret(t, c, ofNode("web-001", "own"), valued("of a node that is gone"))
	members := c.Members("web", 1, 2)
	m := members[0]
	shared := awaitReason(t, m.Ask("shared", true), "--group web --keep-value --any-member")
	own := awaitReason(t, m.Ask("own", false), "no cloud has vouched")
	wantText(t, c.Log.String(), `who="node web-001" action="secret withhold" secret=shared`)
	if info, err := c.Secret(t.Context(), ofGroup("web", "shared")); err != nil || info.Volume != nil {
		t.Errorf("a secret that was withheld is %+v, %v", info, err)
	}

	setSecret(t, c, ofGroup("web", "shared"), registry.SecretSpec{KeepValue: true, AnyMember: true})
	wantValue(t, shared, "the group's")
	setSecret(t, c, ofNode("web-001", "own"), valued("for this machine"))
	wantValue(t, own, "for this machine")
	awaitReason(t, members[1].Ask("own", false), "it is not set")

	_, err := c.SetSecret(t.Context(), ofNode("web-001", "shared"), valued("would hide a volume's key"))
	wantCode(t, err, registry.CodeSecretInUse)
	setSecret(t, c, ofNode("web-001", "shared"), registry.SecretSpec{Value: []byte("its own first"), Force: true})
	wantValue(t, m.Ask("shared", false), "its own first")

	m.Stop()
	check(t, c.Forget(t.Context(), m.Name, false))
	awaitReason(t, c.Members("web", 1, 1)[0].Ask("own", false), "if this is the right machine")
}

func TestValueShowsNowhere(t *testing.T) {
	c := start(t)
	const value = "correct horse battery staple"
	m := c.Join("web", "exec", "repair")
	setSecret(t, c, ofNode("web", "pass"), valued(value+"\n"))
	setSecret(t, c, ofGroup("db", "hidden-name"), valued("another"))
	wantValue(t, m.Ask("pass", true), value+"\n")
	check(t, operate(t, c.Client, "web", tunnel.Request{Op: tunnel.OpExec, Argv: append([]string{"true", "-p=" + value}, strings.Fields(value)...)}, nil).err)
	wantCode(t, c.Repair(t.Context(), "web", tunnel.OpRetry, value), tunnel.CodeFailed)
	wantText(t, c.Log.String(), `argv="[true -p=*** ***]"`, "step=***")

	full := web{t, c, "Bearer " + c.Token(api.TokenRequest{Kind: "api"}).Token}
	backup, _, err := controller.TakeBackup(t.Context(), c.Client)
	check(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(backup))
	check(t, err)
	rows, err := io.ReadAll(unpacked)
	check(t, err)
	places := map[string]string{
		"the log": c.Log.String(), "the backup": string(rows),
		"the list": full.want(200, "GET /v1/secrets", ""), "the secret": full.want(200, "GET /v1/nodes/web/secrets/pass", ""),
		"a refusal": full.want(400, "PUT /v1/nodes/web/secrets/pass", `{"`+value+`": 1}`),
	}
	scoped := web{t, c, "Bearer " + c.Token(api.TokenRequest{Kind: "api", Nodes: "web,db"}).Token}
	if seen := scoped.want(200, "GET /v1/secrets", ""); !strings.Contains(seen, `"pass"`) || strings.Contains(seen, "hidden-name") {
		t.Errorf("a scoped token sees %s", seen)
	}
	c.Stop()
	database, err := os.ReadFile(filepath.Join(c.Config.DataDir, "controller.db"))
	check(t, err)
	places["the database"] = string(database)
	key, err := os.ReadFile(c.Config.KeyFile())
	check(t, err)
	for place, text := range places {
		for _, leak := range []string{"horse", base64.StdEncoding.EncodeToString([]byte(value))[:20], string(key[:32])} {
			if strings.Contains(text, leak) {
				t.Errorf("%s holds %q", place, leak)
			}
		}
	}
	if info, err := os.Stat(c.Config.KeyFile()); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key's file is %v, %v", info, err)
	}
}

func TestDiskKeyIsNotLost(t *testing.T) {
	c := start(t)
	id, generate := ofNode("dev", "home-key"), registry.SecretSpec{Generate: true}
	setSecret(t, c, id, generate)
	key := string(c.Join("dev").Ask("home-key", true).Value())
	if len(key) != 64 {
		t.Fatalf("the generated key is %q", key)
	}
	wantGuarded := func(c *controllertest.Controller) {
		t.Helper()
		_, err := c.SetSecret(t.Context(), id, generate)
		wantCode(t, err, registry.CodeSecretInUse)
		wantCode(t, c.DeleteSecret(t.Context(), id, false), registry.CodeSecretInUse)
	}
	setSecret(t, c, id, valued(key))
	setSecret(t, c, id, registry.SecretSpec{Generate: true, KeepValue: true})
	check(t, c.Forget(t.Context(), "dev", false))
	wantGuarded(c)
	later := c.Join("dev")
	wantValue(t, later.Ask("home-key", true), key)
	later.Stop()
	unused, given := ofNode("dev", "not-used-yet"), ofNode("dev", "given")
	setSecret(t, c, unused, generate)
	setSecret(t, c, given, valued("the operator has a copy"))

	backup, summary, err := controller.TakeBackup(t.Context(), c.Client)
	check(t, err)
	if value, err := controller.SecretInBackup(bytes.NewReader(backup), c.Config.KeyFile(), id); err != nil || string(value) != key {
		t.Errorf("the backup gives %q, %v", value, err)
	}
	config := controller.Config{DataDir: t.TempDir()}
	_, err = controller.Restore(t.Context(), config, bytes.NewReader(backup))
	check(t, err)
	restored := controllertest.Start(t, config)
	wantText(t, restored.Log.String(), "no secret can be set or delivered", summary.SecretKeyID)
	_, err = restored.SetSecret(t.Context(), ofNode("dev", "new"), generate)
	wantCode(t, err, registry.CodeSecretKey)
	if _, err := os.Stat(config.KeyFile()); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the restored controller made a key of its own: %v", err)
	}
	asking := awaitReason(t, restored.Join("dev", "exec").Ask("home-key", true), "sealed with key "+summary.SecretKeyID)
	check(t, operate(t, restored.Client, "dev", shell("true "+key), nil).err)
	wantText(t, restored.Log.String(), `argv="(withheld`)

	text, err := os.ReadFile(c.Config.KeyFile())
	check(t, err)
	check(t, os.WriteFile(config.KeyFile(), []byte("\ufeff"+strings.TrimSpace(string(text))+"\r\n\r\n"), 0o600))
	wantValue(t, asking, key)
	wantGuarded(restored)
	wantCode(t, restored.DeleteSecret(t.Context(), unused, false), registry.CodeSecretInUse)
	check(t, restored.DeleteSecret(t.Context(), given, false))
	check(t, c.DeleteSecret(t.Context(), unused, false))
	setSecret(t, restored, id, registry.SecretSpec{Generate: true, Force: true})
	check(t, restored.DeleteSecret(t.Context(), id, false))
	check(t, c.DeleteSecret(t.Context(), id, true))
	wantText(t, c.Log.String(), `action="secret delete" node=dev secret=home-key force=true`)
}

func TestSecretsAcrossReplicas(t *testing.T) {
	t.Parallel()
	server := postgres.New(t, postgres.Options{})
	config := controller.Config{Database: server.Database()}
	id := ofNode("dev", "home-key")
	keyless := controllertest.Start(t, config)
	_, err := keyless.SetSecret(t.Context(), id, valued("any"))
	wantCode(t, err, registry.CodeSecretKey)
	keyless.Stop()

	wrong := config
	wrong.SecretKeyFile, config.SecretKeyFile = keyFile(t), keyFile(t)
	a, b := controllertest.Start(t, config), controllertest.Start(t, config)
	early := controllertest.Start(t, wrong)
	wantText(t, early.Log.String(), "all replicas need the same")

	asking := awaitReason(t, a.Join("dev", "exec").Ask("home-key", true), "it is not set")
	check(t, operate(t, a.Client, "dev", shell("true"), nil).err)
	setSecret(t, b, id, valued("set at the other"))
	check(t, operate(t, a.Client, "dev", shell("true set at the other"), nil).err)
	wantText(t, a.Log.String(), "true ***]")
	wantValue(t, asking, "set at the other")
	wantCode(t, b.DeleteSecret(t.Context(), id, false), registry.CodeSecretInUse)
	_, err = early.SetSecret(t.Context(), ofNode("dev", "second"), valued("under another key"))
	wantCode(t, err, registry.CodeSecretKey)

	for _, stopped := range []*controllertest.Controller{early, keyless} {
		stopped.Stop()
		err := controller.Serve(t.Context(), stopped.Config)
		wantCode(t, err, registry.CodeSecretKey)
		wantText(t, err.Error(), stopped.Config.KeyFile())
	}

	backup, _, err := controller.TakeBackup(t.Context(), a.Client)
	check(t, err)
	config.Database, config.DataDir, config.Now = server.Database(), t.TempDir(), time.Now
	_, err = controller.Restore(t.Context(), config, bytes.NewReader(backup))
	check(t, err)
	wantValue(t, controllertest.Start(t, config).Join("dev").Ask("home-key", true), "set at the other")
}
