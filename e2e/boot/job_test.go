//go:build e2e || vm

// Package boot_test shows the main job from end to end: a packaged image boots,
// mounts its home, runs its steps once and reports ready.
package boot_test

import (
	"os"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// A fleet is what outlives a workspace's machines.
type fleet struct {
	*rig.Rig
	t          *testing.T
	controller *rig.Controller
	home       *rig.Disk
	filesystem string
}

func newFleet(t *testing.T, filesystem string) *fleet {
	t.Helper()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "toolbox", Files: map[string]string{"/usr/bin/toolbox": "#!/bin/sh\necho toolbox\n"}})
	home := r.Disk("home", 320*rig.MiB).Format(filesystem, "-L", "workspace")
	return &fleet{Rig: r, t: t, controller: r.Controller(), home: home, filesystem: filesystem}
}

// announce lists a dead controller before the live one.
func (f *fleet) announce() { f.DNS.SetControllers(f.FreeAddress(), f.controller.Address) }

// spec describes a machine whose image has no network settings.
func (f *fleet) spec(node string) rig.Spec {
	f.t.Helper()
	template, err := os.ReadFile("testdata/workspace.yaml")
	if err != nil {
		f.t.Fatal(err)
	}
	fill := strings.NewReplacer("$NODE", node, "$KEY", f.SSHKey(), "$DOMAIN", rig.Domain, "$TOKEN", f.controller.Token(node))
	return rig.Spec{UserData: fill.Replace(string(template)), Disks: []*rig.Disk{f.home}, Addressing: rig.DHCP}
}

// wantWorkspace checks a machine that has booted any number of times.
func (f *fleet) wantWorkspace(m *rig.Machine, node string) {
	f.t.Helper()
	s := m.WaitSettled(status.Ready)
	if len(s.Volumes) != 1 || s.Volumes[0].State != status.Mounted || s.Volumes[0].FS != f.filesystem {
		f.t.Errorf("want one mounted %s volume, got %+v", f.filesystem, s.Volumes)
	}
	m.WaitStatus("the tunnel", func(s status.Status) bool { return s.Controller.State == status.Connected })
	if got := f.controller.Must("wait", node, "--timeout", "5m"); !strings.HasPrefix(got, "ready") {
		f.t.Errorf("the controller says:\n%s", got)
	}
	m.WaitFor("test -s /run/editor/mount")
	want := strings.Join([]string{
		"dev " + node + " " + f.filesystem + " dev",
		"runcmd toolbox", "first", "second", // each once, and in this order
		"/home/dev",
	}, "\n")
	got := m.MustSSH("dev", `echo $USER $(hostname) $(findmnt -no FSTYPE ~) $(stat -c %U ~); cat /var/log/work /run/editor/mount`)
	if got != want {
		f.t.Errorf("over SSH, got\n%s\nwant\n%s", got, want)
	}
}

// mainJob takes a workspace through a first boot, a reboot and a new machine.
func mainJob(f *fleet, boot func(rig.Spec) *rig.Machine) {
	f.t.Helper()
	const hostKey = "cat /etc/ssh/ssh_host_ed25519_key.pub"
	f.announce()
	first := boot(f.spec("first"))
	f.wantWorkspace(first, "first")
	first.MustSSH("dev", "echo precious >~/notes")
	firstKey := first.Must(hostKey)

	first.Reboot()
	f.wantWorkspace(first, "first")
	first.Want(hostKey, firstKey)
	first.Shutdown()

	second := boot(f.spec("second"))
	f.wantWorkspace(second, "second")
	second.Want("cat /home/dev/notes /home/dev/set-up", "precious\nfirst")
	if second.Must(hostKey) == firstKey {
		f.t.Error("the new machine has the old one's host key")
	}
}
