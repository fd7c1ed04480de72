package provider

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/status"
)

const everything = workspace + `
resource "landfall_group_token" "ws" {
  name         = "pool"
  forget_after = "90m"
}

resource "landfall_config" "ws" {
  node     = landfall_node.ws.name
  content  = "landfall: {steps: [{name: a, run: 'true'}]}"
  triggers = { node = landfall_node.ws.id }
}
`

func TestAControllerThatCannotBeReachedIsNeverGone(t *testing.T) {
	p := newProject(t, everything)
	p.tofu("apply", 0)
	p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }))
	p.tofu("apply", 1, "Cannot read node ws", "Cannot read the token of group pool", "404 Not Found")
	p.tofu("LANDFALL_FORCE_DRAIN=true destroy -refresh=false", 1, "Cannot drain node ws", "Cannot revoke the token", "Cannot clear the configuration")
	p.intercept.Store(nil)
	p.tofu("LANDFALL_SERVER= plan", 1, "set the provider's server, or LANDFALL_SERVER")
	p.tofu("LANDFALL_API_TOKEN=oops plan", 1, "an API token is needed")
	p.tofu("apply", 0, "0 added, 0 changed, 0 destroyed")
}

func TestALostAnswerMakesNoSecondToken(t *testing.T) {
	p := newProject(t, `resource "landfall_node" "ws" { name = "ws" }`)
	var lost atomic.Bool
	p.intercept.Store(new(func(w http.ResponseWriter, r *http.Request, controller http.Handler) {
		if lost.CompareAndSwap(false, true) {
			w.WriteHeader(http.StatusBadGateway)
			w = httptest.NewRecorder()
		}
		controller.ServeHTTP(w, r)
	}))
	p.tofu("apply", 0)
	if tokens, err := p.Tokens(t.Context()); err != nil || len(tokens) != 2 || !lost.Load() {
		t.Errorf("beside the API's, the tokens are %+v, %v", tokens, err)
	}

}

func TestImport(t *testing.T) {
	p := newProject(t, everything)
	p.tofu("apply", 0)
	token, group := p.stored("landfall_node", "token"), p.stored("landfall_group_token", "id")
	p.tofu("state rm landfall_node.ws landfall_ready.ws landfall_group_token.ws landfall_config.ws", 0)

	p.tofu("import landfall_node.ws ws", 1, "imported without its secret", "The user-data has no join token", "Import the whole token")
	p.tofu("import landfall_node.ws other", 1, `other`, "Cannot import")
	p.tofu("import landfall_node.ws "+p.Token(api.TokenRequest{Kind: "group", Name: "g"}).Token, 1, "this resource needs the kind node")

	var blocks strings.Builder
	for kind, id := range map[string]string{"node": token, "ready": "ws", "config": "ws", "group_token": group} {
		blocks.WriteString("import {\n to = landfall_" + kind + ".ws\n id = \"" + id + "\"\n}\n")
	}
	p.write("import.tf", strings.Replace(blocks.String(), token, "ws", 1))
	p.tofu("apply", 1, "The import would replace the machine of node ws", "Import the whole token")
	p.write("import.tf", blocks.String())
	p.tofu("apply", 0, "4 imported, 0 added, 4 changed, 0 destroyed", "KEY0")
	if p.stored("landfall_node", "token") != token {
		t.Error("the token is not in the state")
	}
	p.plan(noChanges)
	p.tofu("apply -var build=2", 0, "KEY1")
	p.wantDrains(1, 0)
}

func TestImportByNameWhereNothingNeedsTheSecret(t *testing.T) {
	p := newProject(t, workspace)
	p.write("machine_override.tf", `resource "terraform_data" "machine" { triggers_replace = landfall_node.ws.id }`)
	p.tofu("apply", 0)
	p.tofu("state rm landfall_node.ws", 0)
	p.write("import.tf", "import {\n to = landfall_node.ws\n id = \"ws\"\n}")
	p.write("landfall_user_data_override.tf", `data "landfall_user_data" "ws" { content = "#cloud-config" }`)
	p.tofu("apply", 0, "1 imported, 0 added, 1 changed, 0 destroyed")
	p.tofu("apply -var build=2", 0, "KEY1")
}

func TestGroupsAndTheListOfNodes(t *testing.T) {
	const group = `resource "landfall_group_token" "ws" { name = "pool" }`
	p := newProject(t, group)
	p.tofu("apply", 0)
	member := p.boot(p.stored("landfall_group_token", "token"))
	name := "pool-" + member.Options.InstanceID
	p.AwaitState(name, status.Ready)
	p.NodeToken("other")

	p.check(p.RevokeToken(t.Context(), p.stored("landfall_group_token", "id")))
	p.write("main.tf", group+`
data "landfall_nodes" "all" {}
data "landfall_nodes" "pool" { group = "pool" }
data "landfall_nodes" "lost" { state = "lost" }
resource "landfall_ready" "ws" { node = data.landfall_nodes.pool.nodes[0].name }
output "lists" {
  value = join("|", [for list in [data.landfall_nodes.all, data.landfall_nodes.pool, data.landfall_nodes.lost] : join(",", list.nodes[*].state)])
}`)
	p.tofu("apply", 0, "1 added, 0 changed, 0 destroyed", "Its token has been revoked", `lists = "expected,ready|ready|"`)

	p.tofu("apply -replace=landfall_group_token.ws", 0, "1 added, 0 changed, 1 destroyed")
	id := p.stored("landfall_group_token", "id")
	p.tofu("destroy", 0)
	p.wantDrains(1)
	if token, err := p.TokenInfo(t.Context(), id); err != nil || token.State != "revoked" {
		t.Errorf("the token is %+v, %v", token, err)
	}
}

func TestConfig(t *testing.T) {
	p := newProject(t, everything)
	wantConfig := func(want string) {
		t.Helper()
		if config, err := p.Client.Config(t.Context(), "ws"); err != nil || !strings.Contains(config.Text, want) {
			t.Fatalf("the configuration is %+v, %v", config, err)
		}
	}
	p.tofu("apply", 0)
	wantConfig("name: a")

	_, err := p.SetConfig(t.Context(), "ws", "landfall: {}")
	p.check(err)
	p.plan(hasChanges, "landfall_config.ws will be updated in-place")
	p.tofu("apply", 0)
	wantConfig("name: a")

	p.tofu("apply -var build=2", 0)
	wantConfig("name: a")

	p.override("landfall_config", `content = "landfall:\n  steps: [{name: a, run: secret, per: never}]"`)
	if output := p.plan(1, "content:2:34: landfall.steps[0].per: must be one of"); strings.Contains(output, "secret") {
		t.Errorf("the content is printed:\n%s", output)
	}

	p.write("landfall_config_override.tf", "")
	p.tofu("destroy -var build=2 -target=landfall_config.ws", 0)
	if _, err := p.Client.Config(t.Context(), "ws"); !gone(err) {
		t.Errorf("after the destroy: %v", err)
	}
}
