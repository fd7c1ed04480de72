//go:build e2e

package examples

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const hostKey = "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub"

func TestTerraformDigitalOcean(t *testing.T) {
	p := newTofuProject(t, "terraform-digitalocean")
	p.startController()
	drained := 0
	cloud := &droplets{project: p, late: true, leaving: func(m *rig.Machine) {
		if s := m.Status(); s.State != status.Drained {
			t.Errorf("the volume was pulled from a node that is %s", s.State)
		}
		drained++
	}}
	p.cloud = func(change string, r resource) vars {
		computed := cloud.change(change, r)
		if change == "digitalocean_droplet/create" && cloud.late {
			cloud.latest().Attach(p.Disk("other", rig.MiB))
			p.Eventually("the controller to know of both disks", func() error {
				if result := p.controller.Run("status", "workspace"); !strings.Contains(result.Stdout, "Volume_other") {
					return fmt.Errorf("%s", result)
				}
				return nil
			})
		}
		return computed
	}

	p.write("test_override.tf", `resource "landfall_ready" "workspace" { timeout = "1s" }`)
	p.run("apply", 1, "Node workspace is not ready", "volume home waiting", "scsi-0DO_Volume_workspace-home", "scsi-0DO_Volume_other")
	p.write("test_override.tf", "")
	cloud.late = false
	cloud.attach()
	p.run("apply", 0, "1 added, 0 changed, 1 destroyed")
	first := cloud.latest()
	wantReady(t, first)
	p.run("output -raw known_hosts", 0, first.Address+" "+first.Must(hostKey))
	p.run("LANDFALL_API_TOKEN="+p.controller.Must("token", "create", "--api", "--read-only")+" plan -detailed-exitcode", 0)
	if state := p.run("show", 0); strings.Contains(state, "lf1.") {
		t.Errorf("the token is printed:\n%s", state)
	}
	first.MustSSH("dev", "echo precious > work/notes")

	template := read(t, "examples/terraform-digitalocean/user-data.yaml.tftpl")
	p.write("user-data.yaml.tftpl", template+"runcmd: oops\n")
	p.run("apply", 1, fmt.Sprintf("user-data:%d:1: runcmd", strings.Count(template, "\n")+1))
	first.WaitState(status.Ready)

	p.write("user-data.yaml.tftpl", template+"runcmd: ['echo no such package; exit 7']\n")
	p.run("apply", 1, "step cloud-config/runcmd", "exit status 7", "| no such package")

	p.write("user-data.yaml.tftpl", template+"    allow: [logs, drain, config]\n")
	// Terraform passes create_before_destroy on to all that this depends on.
	p.write("dns.tf", `resource "terraform_data" "dns" {
  triggers_replace = landfall_ready.workspace[*].addresses
  lifecycle { create_before_destroy = true }
}`)
	p.run("apply", 0)
	third := cloud.latest()
	third.Want("cat /home/dev/work/notes; grep -c 'cd ~/work' /home/dev/.profile", "precious\n1")

	// The depends_on makes a destroy take the configuration first.
	p.write("dns.tf", "")
	p.write("config.tf", `resource "landfall_config" "motd" {
  depends_on = [landfall_ready.workspace]
  count   = local.count
  node    = landfall_node.workspace[0].name
  content = "landfall: {steps: [{name: motd, run: 'echo Welcome >/etc/motd'}], teardown: [{name: save, run: 'echo saved >/etc/motd'}]}"
}`)
	p.run("apply", 0, "1 added")
	third.Want("cat /etc/motd", "Welcome")

	third.Must("systemd-run --unit holder --working-directory /home/dev sleep infinity")
	p.write("force_override.tf", `resource "landfall_ready" "workspace" { drain_timeout = "20s" }`)
	p.run("apply", 0, "1 changed")
	p.run("apply -destroy -target=landfall_ready.workspace", 1, "landfall_config.motd[0]: Destruction complete", "Cannot drain node workspace", "sleep", "force_drain")
	third.Want("cat /etc/motd", "saved")
	p.run("LANDFALL_FORCE_DRAIN=true apply -var running=false", 0)
	if p.wantNoNodes(); drained != 3 {
		t.Errorf("%d droplets were drained", drained)
	}
}

func TestKubeVirt(t *testing.T) {
	p := newTofuProject(t, "kubevirt")
	p.startController()
	home := p.Disk("workspace-home", 64*rig.MiB)
	home.Bus = rig.Virtio
	var m *rig.Machine
	var userData string
	p.cloud = func(change string, r resource) vars {
		switch {
		case strings.HasPrefix(change, "kubernetes_secret_v1/"):
			userData = r.Data["userdata"]
		case r.Manifest.Kind != "VirtualMachine":
		case change == "kubernetes_manifest/delete":
			m.Shutdown()
		case m == nil:
			m = p.Boot(rig.Spec{Disks: []*rig.Disk{home}, UserData: userData})
		default:
			m.WriteFile(rig.SeedDir+"/user-data", userData)
			m.Start()
		}
		return nil
	}
	const appToken = `tr '\0' '\n' </proc/$(systemctl show --value -p MainPID app)/environ | grep APP_TOKEN`

	p.run("TF_VAR_app_token=first apply", 0)
	m.WaitFor(appToken + "=first")
	key, boot := m.Must(hostKey), m.BootID()

	p.run("TF_VAR_app_token=second apply", 0)
	wantReady(t, m)
	m.WaitFor(appToken + "=second")
	if m.Want(hostKey, key); m.BootID() == boot {
		t.Error("the machine was not restarted")
	}

	// The same again, with the new token made while the old one is in use.
	p.write("test_override.tf", "resource \"landfall_node\" \"workspace\" {\n lifecycle { create_before_destroy = true }\n}")
	p.run("TF_VAR_app_token=third apply", 0)
	m.WaitFor(appToken + "=third")
	p.run("TF_VAR_app_token=third plan -detailed-exitcode", 0)
	p.controller.Must("status", "workspace")
}
