package provider

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

const servedTeardown = `
resource "landfall_config" "ws" {
  node    = landfall_node.ws.name
  content = "landfall: {teardown: [{name: save, run: sync}]}"
}
`

// countTeardowns counts the drains of machines that have a configuration at that moment.
func (p *project) countTeardowns() *atomic.Int64 {
	var count atomic.Int64
	p.prepare = func(m *machine) {
		var configured atomic.Bool
		m.BeforeConfigure = func(text []byte) error { configured.Store(len(text) > 0); return nil }
		m.teardown = func(bool) error {
			if configured.Load() {
				count.Add(1)
			}
			return nil
		}
	}
	return &count
}

func (p *project) wantNoConfig() {
	p.t.Helper()
	if config, err := p.Client.Config(p.t.Context(), "ws"); !gone(err) {
		p.t.Fatalf("the configuration is %+v, %v", config, err)
	}
}

func TestAServedTeardownRunsInAnyOrder(t *testing.T) {
	t.Parallel()
	after := func(config, kind, dependency string) string {
		opening := `resource "` + kind + `" "ws" {`
		return strings.Replace(config, opening, opening+"\ndepends_on = ["+dependency+".ws]", 1)
	}
	for name, config := range map[string]string{
		"unordered":    workspace + servedTeardown,
		"config first": workspace + after(servedTeardown, "landfall_config", "landfall_ready"),
		"ready first":  after(workspace, "landfall_ready", "landfall_config") + servedTeardown,
	} {
		t.Run(name, func(t *testing.T) {
			p := newProject(t, config)
			teardowns := p.countTeardowns()
			p.tofu("apply", 0)
			p.tofu("destroy -target=landfall_ready.ws -target=landfall_config.ws", 0, "2 destroyed")
			if p.wantNoConfig(); teardowns.Load() != 1 {
				t.Errorf("the teardown ran %d times", teardowns.Load())
			}
		})
	}
}

func TestAServedTeardownOutlastsADestroyThatIsCutShort(t *testing.T) {
	p := newProject(t, workspace+servedTeardown+`
resource "terraform_data" "dependant" {
  input = landfall_ready.ws.id
  provisioner "local-exec" {
    when    = destroy
    command = "test -e cured"
  }
}`)
	teardowns := p.countTeardowns()
	p.tofu("apply", 0)
	p.tofu("destroy", 1, "landfall_config.ws: Destruction complete")
	p.wantDrains(0)
	p.write("cured", "")
	p.tofu("destroy", 0)
	if p.wantNoNodes(); teardowns.Load() != 1 {
		t.Errorf("the teardown ran %d times", teardowns.Load())
	}
}

func TestRemovingOnlyTheConfigClearsItsTeardown(t *testing.T) {
	p := newProject(t, workspace+servedTeardown)
	teardowns := p.countTeardowns()
	p.tofu("apply", 0)

	p.override("landfall_config", "lifecycle { create_before_destroy = true }")
	p.tofu("apply -replace=landfall_config.ws", 0)
	p.plan(noChanges)

	p.write("landfall_config_override.tf", "")
	p.write("main.tf", workspace)
	p.tofu("apply", 0, "1 destroyed")
	p.wantNoConfig()
	p.wantDrains(0)
	if p.tofu("destroy", 0); teardowns.Load() != 0 {
		t.Error("a teardown that was removed has run")
	}
}

const overlappingDependant = `
resource "terraform_data" "dns" {
  triggers_replace = landfall_ready.ws.addresses
  lifecycle { create_before_destroy = true }
}
`

func TestCreateBeforeDestroyOnADependantDrainsOrStops(t *testing.T) {
	p := newProject(t, workspace+overlappingDependant)
	var busy atomic.Bool
	p.prepare = func(m *machine) {
		m.teardown = func(bool) error {
			if busy.Load() {
				return errors.New("/home/dev is held by vim (pid 7)")
			}
			return nil
		}
	}
	p.tofu("apply", 0)

	busy.Store(true)
	p.tofu("apply -var build=2", 1, "Cannot drain node ws", "held by vim (pid 7)", "force_drain")
	p.wantDrains(1)
	p.wantDestroyed(0)
	p.AwaitState("ws", status.Ready)

	busy.Store(false)
	if output := p.tofu("apply -var build=2", 0, "KEY1"); strings.Contains(output, "not drained") {
		t.Errorf("it was drained:\n%s", output)
	}
	p.wantDrains(2, 0)
	p.wantDestroyed(1)

	// A run that ends between the drain and the new machine is taken up by the next.
	obstacle := filepath.Join(p.dir, "token")
	p.check(os.Mkdir(obstacle, 0o700))
	p.tofu("apply -var build=3", 1, "local-exec provisioner error")
	p.check(os.Remove(obstacle))
	p.tofu("apply -var build=3", 0, "KEY2")
	p.wantDrains(2, 1, 0)
	p.wantDestroyed(3) // with the one that could not be made

	// So is one whose new machine is not ready at first.
	p.prepare = func(m *machine) { m.Become(status.Failed, "broken") }
	p.tofu("apply -var build=4", 1, "broken")
	p.machines[3].Become(status.Ready, "")
	p.AwaitState("ws", status.Ready)
	p.tofu("apply -var build=4", 0, "KEY3")
	p.wantDrains(2, 1, 1, 0)
	p.wantDestroyed(4)
}

func TestAMachineThatWasCutOffUndrainedIsNotDestroyed(t *testing.T) {
	p := newProject(t, workspace+overlappingDependant)
	p.prepare = func(m *machine) { m.Options.Allow = []string{"logs"} }
	p.tofu("apply", 0)
	p.tofu("apply -var build=2", 1, "Cannot drain the earlier machine of node ws", "agent drain")
	p.tofu("apply -var build=2", 1, "Cannot drain the earlier machine of node ws")
	p.wantDestroyed(0)
	p.tofu("LANDFALL_FORCE_DRAIN=true apply -var build=2", 0, "Node ws was not drained")
	p.wantDestroyed(1)
}

func TestAMachineThatAnEarlierRunCutOffIsNotDestroyed(t *testing.T) {
	p := newProject(t, workspace+overlappingDependant)
	p.prepare = func(m *machine) {
		if m.Options.Allow = []string{"logs"}; len(p.machines) > 0 {
			m.Become(status.Failed, "broken")
		}
	}
	p.tofu("apply", 0)
	p.tofu("apply -var build=2", 1, "broken")
	p.machines[1].Become(status.Ready, "")
	p.AwaitState("ws", status.Ready)
	p.tofu("apply -var build=2", 1, "Cannot drain the earlier machine of node ws")
	p.wantDestroyed(0)
}

func TestAPlanSaysThatItTakesTheNameOfAMachine(t *testing.T) {
	p := newProject(t, workspace)
	p.tofu("apply", 0)
	if output := p.tofu("plan -var build=2", 0); strings.Contains(output, "has a machine") {
		t.Errorf("a replacement needs no warning:\n%s", output)
	}
	p.check(os.Remove(filepath.Join(p.dir, "terraform.tfstate")))
	p.plan(hasChanges, "Node ws has a machine", "It is drained before the new token is made")
	p.wantDrains(0)
}
