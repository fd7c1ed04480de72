package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/landfall-agent/landfall/internal/image/sandbox"
)

// kernelLayer holds Debian's cloud kernel; scripts/unpack-kernel says in what form.
func (r *Rig) kernelLayer(suite string) string {
	r.t.Helper()
	base := r.BaseDir(suite)
	return r.cached("kernel", append(r.sources("scripts/unpack-kernel"), base), func(dir string) {
		root, err := sandbox.NewRoot(base)
		r.check(err)
		defer root.Close()
		r.download(root, `cd /var/tmp
			apt-get -qq download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
			mv linux-image-*.deb kernel.deb`)
		r.build("scripts/unpack-kernel", root.Dir()+"/var/tmp/kernel.deb", dir)
	})
}

// stockKernelLayer holds the same kernel as Debian installs it, with its initramfs.
func (r *Rig) stockKernelLayer(suite string) string {
	r.t.Helper()
	return r.packageLayer([]string{r.BaseDir(suite)}, []string{"linux-image-cloud-amd64", "initramfs-tools", "zstd"})
}

// bootFile finds a kernel or an initramfs in the last layer that wrote one.
func (m *Machine) bootFile(kind string) string {
	m.r.t.Helper()
	for _, layer := range slices.Backward(m.layers) {
		if found, _ := filepath.Glob(layer + "/boot/" + kind + "-*"); len(found) > 0 {
			return found[0]
		}
	}
	m.r.t.Fatalf("the image has no %s", kind)
	return ""
}

// initramfs holds the guest program and the driver of the root disk, and nothing else.
func (r *Rig) initramfs(kernel string) string {
	r.t.Helper()
	guest := r.guestProgram("amd64")
	return r.cached("initramfs", []string{guest, kernel}, func(dir string) {
		r.check(os.MkdirAll(dir, 0o755))
		r.build("sh", "-ec", `cd "$1"
			cp "$2"/modules/usr/lib/modules/*/kernel/drivers/block/virtio_blk.ko "$3" .
			printf '%s\n' init virtio_blk.ko | cpio --quiet -o -H newc >initramfs`, "sh", dir, kernel, guest)
	}) + "/initramfs"
}

func (r *Rig) guestProgram(arch string) string {
	r.t.Helper()
	return r.cached("guest", append(r.sources("e2e/internal/rig/guest"), arch), func(dir string) {
		r.build("env", "CGO_ENABLED=0", "GOARCH="+arch, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", dir+"/init", "./e2e/internal/rig/guest/init")
	}) + "/init"
}

const guestUnit = `[Unit]
Description=Commands from the test rig
DefaultDependencies=no
IgnoreOnIsolate=yes

[Service]
ExecStart=/usr/local/sbin/rig-guest
`

// coldplug spares udev the hundreds of terminals and ACPI nodes.
const coldplug = `[Service]
ExecStart=
ExecStart=-udevadm trigger --action=add -s pci -s block -s net -s virtio -s scsi -s nvme -s dmi
`

// trim spares a VM processes, each of which costs a quarter of a second under emulation.
func (m *Machine) trim() {
	m.r.t.Helper()
	for _, generator := range []string{"getty", "gpt-auto", "hibernate-resume", "rc-local", "run", "ssh", "system-update", "sysv", "tpm2"} {
		m.r.check(m.root.Symlink("/dev/null", "/etc/systemd/system-generators/systemd-"+generator+"-generator"))
	}
	for _, unit := range []string{"journal-flush", "random-seed", "udev-load-credentials", "networkd-persistent-storage", "sysctl"} {
		m.mask("systemd-" + unit + ".service")
	}
	m.WriteFile("/etc/systemd/system/systemd-udev-trigger.service.d/rig.conf", coldplug)
}

// rootDisk makes a disk of a machine's root filesystem, in one GPT partition.
func (m *Machine) rootDisk(guest string) *Disk {
	r := m.r
	r.t.Helper()
	r.check(m.root.WriteFile("/usr/local/sbin/rig-guest", []byte(r.read(guest)), 0o755))
	m.WriteFile("/etc/systemd/system/rig-guest.service", guestUnit)
	r.check(m.root.Symlink("../rig-guest.service", "/etc/systemd/system/sysinit.target.wants/rig-guest.service"))
	r.check(m.root.Edit(func() error {
		rest, _ := os.ReadFile("/etc/fstab") // there may be none
		return os.WriteFile("/etc/fstab", append([]byte("LABEL=root / ext4 defaults 0 0\n"), rest...), 0o644)
	}))
	if !m.spec.Image.Stock {
		m.trim()
	}

	const size = 2 * GiB
	d := r.Disk("root", size+2*MiB+m.spec.RootSlack)
	d.Bus = Virtio
	table := fmt.Sprintf("start=1MiB, size=%dMiB\n", size/MiB)
	if m.spec.BootLoader {
		d.QEMU = "bootindex=0"
		table = "first-lba: 34\n" + table + "start=34, size=2014, type=21686148-6449-6E6F-744E-656564454649\n"
	}
	d.Partition("label: gpt\n" + table)
	r.Must("mkfs.ext4", "-q", "-L", "root", "-E", "lazy_itable_init=0", "-d", m.root.Dir(), d.Device()+"p1")
	return d
}
