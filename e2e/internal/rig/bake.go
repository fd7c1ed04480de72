package rig

import (
	"os/exec"
	"strings"
)

// OnRoot runs the agent on the host, in the rig's network, with "--root" and the root
// filesystem of a container that is off. The agent reads userData as the file "-".
func (m *Machine) OnRoot(command, userData string, arguments ...string) *Process {
	m.r.t.Helper()
	m.needContainer("OnRoot")
	// An overlay can be put only on a directory of one's own mount namespace.
	thread, dir, _ := strings.Cut(m.root.Dir(), "/root")
	cmd := exec.Command("nsenter", append([]string{"--mount=" + thread + "/ns/mnt", m.r.Binary("agent"), command, "-", "--root", dir}, arguments...)...)
	cmd.Stdin = strings.NewReader(userData)
	return m.r.SpawnCommand(cmd)
}

// Bake runs `agent bake` on the root filesystem of a container that is off, and returns
// what it printed. It has to succeed.
func (m *Machine) Bake(userData string, arguments ...string) string {
	m.r.t.Helper()
	result := m.OnRoot("bake", userData, arguments...).Wait()
	m.r.must("agent bake", result)
	return result.Stderr + result.Stdout
}

// BootFrom starts a VM that is off with a qcow2 image as its first virtio disk, in place of Root.
func (m *Machine) BootFrom(qcow2 string) {
	m.r.t.Helper()
	// Root stays attached, blank and on another bus.
	m.Root = m.r.Disk("unused", MiB)
	if m.Seed != nil {
		m.Seed.QEMU = "addr=0x11"
	}
	m.spec.QEMU = append(m.spec.QEMU, "-drive", "if=none,id=baked,format=qcow2,file="+qcow2, "-device", "virtio-blk-pci,drive=baked,addr=0x10")
	m.Start()
}
