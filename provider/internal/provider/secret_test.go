package provider

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/store"
)

const secrets = `
variable "token" {
  default   = ""
  ephemeral = true
}
variable "serial" { default = 1 }
variable "open" { default = false }

resource "landfall_secret" "ws" {
  name     = "home-key"
  node     = landfall_node.ws.name
  generate = true
}

resource "landfall_secret" "token" {
  name             = "token"
  node             = "ws"
  value_wo         = var.token
  value_wo_version = var.serial
  any_member       = var.open
  lifecycle { create_before_destroy = true }
}

resource "landfall_secret" "plain" {
  name  = "plain"
  group = "ci"
  value = "stored"
}
`

func TestSecrets(t *testing.T) {
	p := newProject(t, workspace+secrets)
	get := func(name string, forVolume bool) string {
		return string(p.machines[len(p.machines)-1].Ask(name, forVolume).Value())
	}
	wantToken := func(want string) {
		t.Helper()
		if got := get("token", false); got != want {
			t.Fatalf("the node gets %q, want %q", got, want)
		}
	}
	p.tofu("TF_VAR_token=hunter2 plan -out=saved", 0)
	p.tofu("TF_VAR_token=hunter2 apply", 0)
	wantToken("hunter2")
	key := get("home-key", true)
	state, err := os.ReadFile(filepath.Join(p.dir, "terraform.tfstate"))
	p.check(err)
	saved, err := zip.OpenReader(filepath.Join(p.dir, "saved"))
	p.check(err)
	defer saved.Close()
	plan, err := fs.ReadFile(saved, "tfplan")
	p.check(err)
	if kept := string(state) + string(plan); len(key) != 64 || strings.Contains(kept, key) || strings.Contains(kept, "hunter2") {
		t.Errorf("the key is %q, and the state and the plan are %q", key, kept)
	}
	p.plan(noChanges)

	p.tofu("TF_VAR_token=unversioned TF_VAR_open=true apply", 0, "0 added, 1 changed")
	wantToken("hunter2")
	p.tofu("TF_VAR_token=second TF_VAR_serial=2 apply", 0, "0 added, 1 changed")
	wantToken("second")
	p.tofu("TF_VAR_token=third apply -replace=landfall_secret.token", 0, "1 added, 0 changed, 1 destroyed")
	wantToken("third")

	p.override("landfall_secret", `value = "another"`)
	p.tofu("plan", 1, "Give one of generate, value_wo and value")
	p.override("landfall_secret", "value = \"another\"\ngenerate = false")
	p.tofu("apply", 1, "has been a volume's key", "To keep the key")
	p.override("landfall_secret", "")

	p.tofu("destroy", 0, "The controller keeps the secret home-key of node ws")
	p.wantNoNodes()
	if left, err := p.Secrets(t.Context()); err != nil || len(left) != 1 {
		t.Errorf("the secrets that are left are %+v, %v", left, err)
	}
	p.tofu("TF_VAR_token=fourth apply", 0)
	if again := get("home-key", true); again != key || len(p.machines) != 2 {
		t.Errorf("machine %d gets the key %q, want %q", len(p.machines), again, key)
	}

	p.tofu("state rm landfall_secret.plain", 0)
	p.tofu("import landfall_secret.plain group/ci/plain", 0)
	p.check(p.DeleteSecret(t.Context(), store.SecretID{Kind: "node", Owner: "ws", Name: "home-key"}, true))
	p.plan(hasChanges, "opens no volume that had the earlier one", "1 to add, 1 to change, 0 to destroy")
}

func TestGroupTokenBoundToACloud(t *testing.T) {
	const subscription = "8d10da13-8125-4ba9-a717-bf7490507b3d"
	p := newProject(t, `resource "landfall_group_token" "ws" { name = "pool" }`)
	p.tofu("apply", 0)
	p.override("landfall_group_token", `ec2_account = ""`)
	p.tofu("plan", 1, "Invalid ec2_account")
	p.override("landfall_group_token", "ec2_account = \"123456789012\"\ngce_project = \"example-project\"")
	p.tofu("plan", 1, "Give at most one of")
	p.override("landfall_group_token", `azure_subscription = "`+strings.ToUpper(subscription)+`"`)
	p.tofu("apply", 0, "1 added, 0 changed, 1 destroyed")
	id := p.stored("landfall_group_token", "id")
	if token, err := p.TokenInfo(t.Context(), id); err != nil || token.Cloud != "azure" || token.Account != subscription {
		t.Errorf("the token is %+v, %v", token, err)
	}
	p.plan(noChanges)
	p.tofu("state rm landfall_group_token.ws", 0)
	p.tofu("import landfall_group_token.ws "+id, 0)
	p.tofu("apply", 0, "0 added, 1 changed, 0 destroyed")
}
