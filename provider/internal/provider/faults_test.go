package provider

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/types"

	server "github.com/landfall-agent/landfall/internal/controller"
	"github.com/landfall-agent/landfall/internal/controller/controllertest"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// fleet adds a machine that any change of the other resources' values would replace.
const fleet = everything + `
resource "terraform_data" "dependant" {
  triggers_replace = [landfall_group_token.ws.token, landfall_config.ws.id, landfall_ready.ws.host_keys, landfall_ready.ws.instance_id]
}
`

const replaceCommand = `run "terraform apply -replace=ADDRESS"`

func TestNothingAtTheControllerReplacesAMachine(t *testing.T) {
	p := newProject(t, fleet)
	p.tofu("apply", 0)

	_, err := p.RotateCA(t.Context())
	p.check(err)
	if output := p.plan(noChanges); strings.Contains(output, "landfall-controller") {
		t.Errorf("a rotation is no fault:\n%s", output)
	}

	p.check(p.ClearConfig(t.Context(), "ws"))
	p.tofu("apply", 0, "0 added, 1 changed, 0 destroyed")

	p.check(p.RevokeToken(t.Context(), p.stored("landfall_node", "id")))
	p.check(p.RevokeToken(t.Context(), p.stored("landfall_group_token", "id")))
	p.plan(noChanges, "with landfall_node.ws", "The token has been revoked", "landfall-controller token create --node ws", replaceCommand, "No new machine can join group pool")

	p.boot(p.NodeToken("ws")).AwaitConnected()
	p.plan(noChanges, "has the name, with token", "The name has gone to another machine")

	p.check(p.Forget(t.Context(), "ws", false))
	p.tofu("apply", 0, "0 added, 0 changed, 0 destroyed", "The node has been forgotten", "The configuration of node ws is gone", "KEY0")
	if valid := p.stored("landfall_node", "valid"); valid != "false" {
		t.Errorf("valid is %s", valid)
	}
	p.wantDestroyed(0)

	p.tofu("apply -replace=landfall_node.ws", 0, "KEY2")
	p.check(p.Forget(t.Context(), "ws", false))
	p.tofu("destroy", 0, "6 destroyed")
	p.wantDrains(0, 0, 0)
}

func TestARestoreReplacesNoMachine(t *testing.T) {
	p := newProject(t, fleet)
	backup, _, err := server.TakeBackup(t.Context(), p.Client)
	p.check(err)
	cable := controllertest.NewCable(t, p.Address)
	p.prepare = func(m *machine) { m.Options.Addresses = []string{cable.Address} }
	p.tofu("apply", 0)

	config := server.Config{DataDir: t.TempDir()}
	_, err = server.Restore(t.Context(), config, bytes.NewReader(backup))
	p.check(err)
	p.Stop()
	p.Controller = controllertest.Start(t, config)
	p.behind.Store(new(p.HTTP))
	p.plan(noChanges, "The controller does not know the token", "landfall-controller readmit ws", "The controller does not know its token")

	cable.Redirect(p.Address)
	p.machines[0].Wake()
	p.Await("ws", "to ask", func(node registry.Detail) bool { return node.Code == tunnel.CodeNotInBackup })
	// The one change serves the configuration again.
	p.tofu("apply", 0, "0 added, 1 changed, 0 destroyed", `To let it back in, run "landfall-controller readmit ws"`)

	p.check(p.Readmit(t.Context(), "ws"))
	p.machines[0].Wake()
	p.AwaitState("ws", status.Ready)
	if output := p.plan(noChanges); strings.Contains(output, "node ws") {
		t.Errorf("the node is back:\n%s", output)
	}
	p.tofu("destroy", 0)
	p.wantDrains(1)
	p.wantNoNodes()
}

func TestAnExpiredTokenIsKeptAndEndsAWait(t *testing.T) {
	const tokens = `
resource "landfall_node" "ws" { name = "ws" }
resource "landfall_group_token" "ws" {
  name = "pool"
  ttl  = "1h"
}
`
	p := newProject(t, tokens)
	p.tofu("apply", 0)
	p.Clock.Advance(25 * time.Hour)
	p.plan(noChanges, "before a machine used it", "Its token expired at", replaceCommand)

	p.write("main.tf", tokens+`resource "landfall_ready" "ws" { node = landfall_node.ws.name }`)
	p.tofu("apply", 1, "that token has expired", "-replace")
	p.tofu("destroy", 0)
	p.wantNoNodes()
}

func TestEditsThatLeaveTheMachineTheSame(t *testing.T) {
	p := newProject(t, fleet)
	p.tofu("apply", 0)

	// The state as the first release wrote it.
	var state map[string]any
	data, err := os.ReadFile(filepath.Join(p.dir, "terraform.tfstate"))
	p.check(err)
	p.check(json.Unmarshal(data, &state))
	for _, item := range state["resources"].([]any) {
		resource := item.(map[string]any)
		instance := resource["instances"].([]any)[0].(map[string]any)
		if delete(instance, "private"); resource["type"] == "landfall_node" {
			delete(instance["attributes"].(map[string]any), "drain_timeout")
			delete(instance["attributes"].(map[string]any), "force_drain")
		}
	}
	data, err = json.Marshal(state)
	p.check(err)
	p.write("terraform.tfstate", string(data))
	p.plan(noChanges)

	p.override("landfall_node", "ttl = \"2h\"\ndrain_timeout = \"5m\"\ntriggers = { renamed = var.build, added = terraform_data.late.id }")
	p.override("landfall_group_token", "ttl = \"2h\"\nforget_after = \"5m\"\ntriggers = {}")
	p.override("landfall_ready", "timeout = \"1h\"\nforce_drain = true\ntriggers = { machine = terraform_data.machine.id, added = 1 }")
	p.override("landfall_config", `timeout = "1h"`)
	p.write("late.tf", `resource "terraform_data" "late" {}`)
	p.tofu("apply", 0, "1 added, 4 changed, 0 destroyed", "The new ttl counts for the next token", "The new forget_after counts", replaceCommand)
	p.wantDrains(0)

	p.tofu("apply -var build=2", 0, "KEY1")
	token, err := p.TokenInfo(t.Context(), p.stored("landfall_node", "id"))
	if err != nil || token.ExpiresAt.Sub(token.CreatedAt) != 2*time.Hour {
		t.Errorf("the next token is %+v, %v", token, err)
	}
}

func TestNodeTokenFault(t *testing.T) {
	for _, test := range []struct{ state, joined, expected, code, want string }{
		{"valid", "", "ours", "", ""},
		{"valid", "older", "ours", "", ""},
		{"valid", "ours", "", "", ""},
		{"used", "ours", "newer", "", ""},
		{"valid", "newer", "", "", "A newer token"},
		{"used", "newer", "", "", "A newer token"},
		{"expired", "", "ours", "", "The token expired"},
		{"expired", "older", "", tunnel.CodeNotInBackup, "The controller was restored"},
		{"revoked", "ours", "", "", "The token has been revoked"},
	} {
		node := registry.Detail{Presence: registry.Presence{Name: "ws", TokenID: test.joined, ExpectedTokenID: test.expected}}
		node.Code = test.code
		if got := nodeTokenFault("ws", registry.TokenInfo{ID: "ours", State: test.state}, node); !strings.HasPrefix(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestTriggers(t *testing.T) {
	one := func(key string, value attr.Value) types.Map {
		return types.MapValueMust(types.StringType, map[string]attr.Value{key: value})
	}
	none, unknown, a := types.MapNull(types.StringType), types.MapUnknown(types.StringType), one("a", types.StringValue("1"))
	for _, test := range []struct {
		before, after types.Map
		token, ready  bool
	}{
		{a, a, false, false},
		{none, a, false, false},
		{a, none, false, false},
		{a, one("b", types.StringValue("1")), false, false},
		{a, one("b", types.StringUnknown()), false, true},
		{none, unknown, false, true},
		{a, one("a", types.StringValue("2")), true, true},
		{a, one("a", types.StringUnknown()), true, true},
		{a, unknown, true, true},
	} {
		if valueChanged(t.Context(), test.before, test.after) != test.token || valueChangedOrUnknown(t.Context(), test.before, test.after) != test.ready {
			t.Errorf("from %s to %s, want %t for a token and %t for a wait", test.before, test.after, test.token, test.ready)
		}
	}
}
