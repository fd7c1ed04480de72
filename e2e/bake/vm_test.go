//go:build vm

package bake

import (
	"fmt"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestBakedQcow2Boots(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	repo := newMirror(t, r, program("toolbox"))
	userData := fmt.Sprintf(`#cloud-config
users: [{name: dev, ssh_authorized_keys: ["%s"]}]
ssh_genkeytypes: [ed25519]
apt: {sources: {tools: {source: "deb [trusted=yes] %s ./"}}}
packages: [toolbox]
landfall: {steps: [{name: tool, per: image, user: dev, run: toolbox >>~/runs}]}
`, r.SSHKey(), repo.public)
	m := r.VM(rig.Spec{Image: rig.Image{Provisioner: rig.Nothing}, UserData: userData, Files: map[string]string{"/etc/apt/sources.list": ""}})
	input, output := t.TempDir()+"/vendor.qcow2", t.TempDir()+"/baked.qcow2"
	r.Must("blockdev", "--flushbufs", m.Root.Device()) // the filesystem was written through its partition
	r.Must("qemu-img", "convert", "-f", "raw", "-O", "qcow2", m.Root.Device(), input)
	p, _ := startBake(r, userData, "--image", input, "--output", output, "--package", r.Deb(rig.Version), "--size", "3G")
	wantResult(t, p.Wait(), 0)

	repo.requests.Store(0)
	m.BootFrom(output)
	wantBaked(t, m.WaitSettled(status.Ready), true, aptStep, packagesStep, "tool")
	if got := m.MustSSH("dev", "cat runs; toolbox; df --output=size -BG / | tail -1 | tr -d ' '"); got != "toolbox\ntoolbox\n3G" {
		t.Errorf("got %q", got)
	}
	if n := repo.requests.Load(); n > 0 {
		t.Errorf("the mirror had %d requests", n)
	}
}
