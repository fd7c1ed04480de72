//go:build vm

package volumes

import (
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// Containers can neither swap nor serve NFS. The machine is its own file server.
func TestSwapAndNFSLastThroughAReboot(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	swap := r.Disk("swap", 64*rig.MiB)
	m := r.BootVM(rig.Spec{
		Image: rig.Image{Packages: []string{"nfs-kernel-server"}},
		Disks: []*rig.Disk{swap},
		Files: map[string]string{"/srv/share/file": "shared", "/etc/exports": "/srv/share 127.0.0.1(ro,fsid=0,no_subtree_check)\n"},
		UserData: `#cloud-config
ssh_genkeytypes: [ed25519]
fs_setup: [{device: /dev/disk/by-id/` + swap.ID() + `, filesystem: swap}]
swap: {filename: /swapfile, size: 16M}
mounts:
  - [/dev/disk/by-id/` + swap.ID() + `, none, swap, sw, "0", "0"]
  - ["127.0.0.1:/", /mnt/share, nfs4, "ro,_netdev,x-systemd.after=nfs-server.service"]
runcmd: [cat /mnt/share/file >/root/seen]
`,
	})
	check := func() {
		t.Helper()
		if s := m.WaitSettled(status.Ready); len(s.Warnings) > 0 {
			t.Errorf("warnings: %+v", s.Warnings)
		}
		waitVolume(m, "mnt-share", status.Mounted, "")
		m.WaitBooted()
		m.Want("swapon --noheadings --show=NAME | sort; cat /mnt/share/file; systemctl --failed --no-legend", "/dev/sda\n/swapfile\nshared")
	}
	check()
	m.Want("cat /root/seen", "shared")
	m.Reboot()
	check()
}
