package provider

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
)

// pool is for the members that controllertest makes, which fail on a text that has "broken".
const pool = `
variable "run" { default = "good" }

resource "landfall_group_token" "ws" { name = "ci" }

resource "landfall_config" "ws" {
  group   = landfall_group_token.ws.name
  content = "landfall: {steps: [{name: tools, run: ${var.run}}]}"
}

resource "terraform_data" "machine" {
  triggers_replace = [landfall_group_token.ws.token, landfall_config.ws.id]
}
`

func (p *project) groupConfig() registry.GroupConfigInfo {
	p.t.Helper()
	config, err := p.GroupConfig(p.t.Context(), "ci")
	p.check(err)
	return config
}

func TestAGroupsRolloutHaltsAndReplacesNoMachine(t *testing.T) {
	p := newProject(t, pool)
	p.Members("ci", 0, 3)
	byHand, err := p.SetGroupConfig(t.Context(), "ci", "landfall: {steps: [{name: tools, run: earlier}]}", true)
	p.check(err)

	// A first apply that halts must not cost the members what they had.
	p.tofu("apply -var run=broken", 1, "It has halted: ci-000 is failed: step broken failed", "config status --group ci")
	p.tofu("apply -var run=broken", 1, "It has halted: ci-000")
	if config := p.groupConfig(); config.GoodDigest != byHand.Digest {
		t.Fatalf("the last good configuration is gone: %+v", config)
	}
	p.tofu("apply", 0)
	if config := p.groupConfig(); config.State != registry.RolloutComplete || !strings.Contains(config.Text, "good") {
		t.Fatalf("the apply left %+v", config)
	}
	p.plan(noChanges)

	p.tofu("apply -var run=broken", 1, "It has halted: ci-000")
	p.tofu("plan -detailed-exitcode -var run=broken", hasChanges, `"halted" -> "complete"`, "step broken failed", "0 to add, 1 to change, 0 to destroy")
	p.AwaitState("ci-001", status.Ready)
	p.check(p.RevertGroupConfig(t.Context(), "ci"))
	p.tofu("plan -detailed-exitcode", noChanges)

	p.check(p.ClearGroupConfig(t.Context(), "ci"))
	p.tofu("apply", 0, "0 added, 1 changed, 0 destroyed")
	p.tofu("state rm landfall_config.ws", 0)
	p.tofu("import landfall_config.ws group/ci", 0)
	p.tofu("plan -detailed-exitcode", noChanges)
	p.wantDestroyed(0)

	p.tofu("destroy", 0)
	if config, err := p.GroupConfig(t.Context(), "ci"); !gone(err) {
		t.Errorf("the configuration is %+v, %v", config, err)
	}
}

func TestAConfigIsForANodeOrAGroup(t *testing.T) {
	p := newProject(t, pool)
	p.override("landfall_config", `node = "ws"`)
	p.tofu("plan", 1, "Give either node or group")
	p.override("landfall_config", "group = null")
	p.tofu("plan", 1, "Give either node or group")
	p.override("landfall_config", `group = "typo"`)
	p.tofu("apply", 1, `there is no group named "typo"`)
}
