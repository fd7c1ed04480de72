//go:build e2e && pulumi

package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestPulumi(t *testing.T) {
	p := newProject(t, "pulumi", "pulumi")
	p.startController()
	cloud := &droplets{project: p}
	drained := 0
	p.cloud = func(change string, r resource) vars {
		if change == "digitalocean_droplet/delete" && cloud.latest().Status().State == status.Drained {
			drained++
		}
		return cloud.change(change, r)
	}
	standIn := filepath.Join(t.TempDir(), "terraform-provider-digitalocean")
	p.check(os.Symlink(p.Binary("standin"), standIn))
	p.env = append(p.env, "PULUMI_BACKEND_URL=file://"+t.TempDir(), "PULUMI_CONFIG_PASSPHRASE=test", "PULUMI_SKIP_UPDATE_CHECK=true",
		"PULUMI_SKIP_CONFIRMATIONS=true", "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION=true", "USER=root")

	// With a version that is installed, Pulumi looks for no release of the bridge.
	bridge := filepath.Join(t.TempDir(), "pulumi-resource-terraform-provider")
	p.check(os.Symlink(need.Program(t, "dynamic"), bridge))
	p.run("plugin install resource terraform-provider 0.0.0-dev --file "+bridge, 0)
	program, err := filepath.Rel(p.dir, p.Binary("terraform-provider-landfall"))
	p.check(err)
	p.run("package add terraform-provider@0.0.0-dev "+program, 0)
	p.run("package add terraform-provider@0.0.0-dev "+standIn, 0)
	p.run("stack init dev", 0)
	p.run("config set-all --plaintext image=1 --plaintext domain="+rig.Domain, 0)
	output := p.run("up", 0)
	wantReady(t, cloud.latest())
	p.run("stack output hostKeys", 0, cloud.latest().Must(hostKey))
	if output += p.run("stack export", 0); strings.Contains(output, "lf1.") {
		t.Errorf("the token is printed, or stored in the clear:\n%s", output)
	}
	p.run("preview --refresh --expect-no-changes", 0)

	file := read(t, "examples/pulumi/user-data.yaml")
	p.write("user-data.yaml", file+"runcmd: oops\n")
	p.run("up", 255, fmt.Sprintf("user-data:%d:1: runcmd", strings.Count(file, "\n")+1))
	p.write("user-data.yaml", strings.Replace(file, "install -d", "echo no such user; exit 7 #", 1))
	p.run("up", 255, "step set-up", "exit status 7", "| no such user")
	// The bridge keeps nothing of a wait that failed, so the docs say to drain by hand.
	p.controller.Must("drain", "worker-dev")
	p.write("user-data.yaml", file)
	p.run("up", 0)
	if len(cloud.all) != 3 || drained != 2 {
		t.Errorf("after two replacements there have been %d droplets and %d drains", len(cloud.all), drained)
	}

	p.controller.Must("forget", "worker-dev")
	p.run("refresh", 0)
	p.run("preview --expect-no-changes", 0)
	p.run("up --replace urn:pulumi:dev::landfall-example::landfall:index/node:Node::node", 0)
	p.controller.Must("status", "worker-dev")

	p.run("destroy", 0)
	if p.wantNoNodes(); len(cloud.all) != 4 || drained != 3 {
		t.Errorf("in the end there have been %d droplets and %d drains", len(cloud.all), drained)
	}
}
