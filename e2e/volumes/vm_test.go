//go:build vm

package volumes

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestLogVolumeHoldsUpNoBootOfAStockImage(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	m := r.BootVM(rig.Spec{
		Image: rig.Image{Stock: true}, Disks: []*rig.Disk{r.Disk("log", 128*rig.MiB)}, Prepare: "mkdir -p /var/log/journal",
		UserData: fmt.Sprintf(`#cloud-config
ssh_genkeytypes: [ed25519]
users: [{name: dev, ssh_authorized_keys: [%q]}]
landfall: {volumes: [{name: log, device: log, path: /var/log, format: ext4}]}
`, r.SSHKey()),
	})
	m.WaitSettled(status.Ready)
	m.Must("echo kept >/var/log/mine")
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.MustSSH("dev", "true")
	m.WaitFor("ls /var/log/journal/*/system.journal")
	m.Want("cat /var/log/mine; journalctl -b -q | grep 'ordering cycle' || :", "kept")
}

func TestRealBusesHotPlugAndGrowth(t *testing.T) {
	need.Long(t)
	const openStack = "0b3c1a52-77de-4f0a-9c55-2e1d8e6f4a90"
	r := rig.New(t)
	home := r.Disk("home", 64*rig.MiB)
	virtio, nvme, wwn := r.Disk(openStack[:20], 64*rig.MiB), r.Disk("vol0123456789abcdef0", 64*rig.MiB), r.Disk("san", 64*rig.MiB)
	virtio.Bus, nvme.Bus, wwn.QEMU = rig.Virtio, rig.NVMe, "wwn=0x5000c50015ea71ad"
	nvme.QEMU = "logical_block_size=4096,physical_block_size=4096"
	m := r.BootVM(rig.Spec{Disks: []*rig.Disk{virtio, nvme, withWork(wwn.Format("ext4"), 0)}, RootSlack: 512 * rig.MiB, UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev}]
ssh_genkeytypes: [ed25519]
device_aliases: {fast: /dev/disk/by-id/%s}
disk_setup: {fast: {table_type: gpt, layout: true}}
fs_setup: [{device: fast.1, filesystem: ext4, label: fast}]
mounts: [[LABEL=fast, /fast]]
landfall:
  volumes:
    - {name: home, device: home, path: /home/dev, owner: dev, format: ext4}
    - {name: virtio, device: %s, path: /virtio, format: ext4}
    - {name: san, device: "0x5000c50015ea71ad", path: /san}
`, nvme.ID(), openStack)})

	for name, device := range map[string]string{"virtio": "/dev/vd", "fast": "/dev/nvme0n1p1", "san": "/dev/sd"} {
		wantText(t, waitVolume(m, name, status.Mounted, "").Device, device)
	}
	m.WaitFor("systemctl is-active landfall-login.service; test -e /dev/disk/by-label/fast")
	wantText(t, waitVolume(m, "home", status.Waiting, "device_missing").Reason, "no device home", virtio.ID(), nvme.ID())
	m.Must("test $(( $(blockdev --getsize64 /dev/vda) - $(blockdev --getsize64 /dev/vda1) )) -lt 8000000")
	m.Want(`echo $(( $(blockdev --getsize64 /dev/vda1) / 4096 )) $(dumpe2fs -h /dev/vda1 2>/dev/null | sed -n 's/^Block count: *//p') | awk '{print $1 - $2 < 4096}'`, "1")

	// With udev stopped, no link is made: the agent has only the kernel's word for the id.
	m.Must("udevadm control --stop-exec-queue")
	m.Attach(home)
	waitVolume(m, "home", status.Mounted, "")
	m.Must("test ! -e /dev/disk/by-id/" + home.ID() + "; udevadm control --start-exec-queue; udevadm settle")
	if s := m.WaitState(status.Ready); len(s.Warnings) > 0 {
		t.Errorf("warnings: %+v", s.Warnings)
	}
	m.Must("echo mine > /home/dev/notes; sync")

	// Without udev's folder to read, the agent comes to the names that udev gave.
	var disks []struct{ IDs []string }
	if err := json.Unmarshal([]byte(m.Must("unshare --mount sh -c 'mount -t tmpfs none /dev/disk; agent disks --json'")), &disks); err != nil {
		t.Fatal(err)
	}
	for link := range strings.FieldsSeq(m.Must("ls /dev/disk/by-id")) {
		if !slices.ContainsFunc(disks, func(d struct{ IDs []string }) bool { return slices.Contains(d.IDs, link) }) {
			t.Errorf("udev has the name %s, and the agent has %v", link, disks)
		}
	}

	m.Resize(home, 256*rig.MiB)
	m.Resize(virtio, 256*rig.MiB)
	for _, path := range []string{"/home/dev", "/virtio"} {
		m.WaitFor("test $(df -m --output=size " + path + " | tail -1) -gt 200")
	}

	m.Detach(home)
	waitVolume(m, "home", status.Failed, "volume_vanished")
	m.WaitState(status.Degraded)
	m.Attach(home)
	m.WaitState(status.Ready)
	m.Want("cat /home/dev/notes /san/precious", "mine\n"+work)
}
