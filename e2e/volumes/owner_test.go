//go:build e2e

package volumes

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestExistingHomesKeepTheirOwners(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	disk := func(name string, uid int) *rig.Disk { return withWork(r.Disk(name, 32*rig.MiB).Format("ext4"), uid) }
	m := r.Boot(rig.Spec{
		Disks:   []*rig.Disk{disk("ann", 1234), disk("bob", 1300), disk("cy", 1000), disk("di", 0), r.Disk("baked", 32*rig.MiB).Format("ext4")},
		Prepare: "useradd --uid 1000 baked",
		UserData: `#cloud-config
users: [{name: ann}, {name: bob, uid: 1500}, {name: cy}, {name: di}]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_baked, /home/baked]]
landfall:
  volumes:
    - {name: ann, device: ann, path: /home/ann, owner: ann}
    - {name: bob, device: bob, path: /home/bob, owner: bob}
    - {name: cy, device: cy, path: /home/cy, owner: cy}
    - {name: di, device: di, path: /home/di, owner: di}
`,
	})
	s := m.WaitSettled(status.Ready)
	m.Want("id -u ann; id -u bob; ls /home/ann | xargs", "1234\n1500\nlost+found precious")
	m.Want("stat -c %u /home/*/precious /home/bob /home/cy | xargs", "1234 1300 1000 0 1300 1000")
	m.Want("stat -c %U /home/di /home/baked /home/baked/.profile | xargs", "di baked baked")
	wantWarning(t, s, "owner_mismatch", "/home/bob belongs to uid 1300, but bob has uid 1500")
	wantWarning(t, s, "owner_mismatch", "/home/cy belongs to uid 1000")
	wantWarning(t, s, "owner_mismatch", "/home/di belonged to root")
	if v := waitVolume(m, "home-baked", status.Mounted, ""); v.Optional || !v.Home {
		t.Errorf("the home of the image's own user is not required: %+v", v)
	}
}

func TestHomesUnderAVolumeAndVolumesUnderAHome(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	homes, data := r.Disk("homes", 128*rig.MiB), r.Disk("data", 64*rig.MiB)
	spec := rig.Spec{Disks: []*rig.Disk{data}, UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev, ssh_authorized_keys: [%q]}]
write_files: [{path: /home/dev/.gitconfig, content: default, owner: "dev:dev"}]
landfall:
  volumes:
    - {name: data, device: data, path: /home/dev/data, owner: dev, format: ext4}
    - {name: homes, device: homes, path: /home, format: btrfs}
`, r.SSHKey())}
	m := r.Boot(spec)
	waitVolume(m, "data", status.Waiting, "parent_volume_missing")
	m.MustSSH("dev", "true")
	m.Attach(homes)
	m.WaitState(status.Ready)
	m.Want("stat -c %U /home /home/dev /home/dev/.bashrc /home/dev/data | xargs", "root dev dev dev")
	m.MustSSH("dev", "echo edited > ~/.gitconfig")
	m.Must("agent drain; agent resume")
	m.WaitState(status.Ready)
	m.Shutdown()

	spec.Disks = []*rig.Disk{data, homes}
	m = r.Boot(spec)
	m.WaitSettled(status.Ready)
	m.Want("cat /home/dev/.gitconfig; findmnt -no FSTYPE /home/dev/data", "edited\next4")
}

func TestRootFollowsNoLinkOutOfAHome(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	home := withWork(r.Disk("home", 32*rig.MiB).Format("ext4"), 1000).Mounted(func(dir string) error {
		var failures []error
		for _, name := range []string{".ssh", ".config", ".landfall", "data"} {
			failures = append(failures, os.Symlink("/etc/victim", dir+"/"+name), os.Lchown(dir+"/"+name, 1000, 1000))
		}
		return errors.Join(failures...)
	})
	m := r.Boot(rig.Spec{
		Disks: []*rig.Disk{home, r.Disk("data", 32*rig.MiB).Format("ext4")},
		Files: map[string]string{"/etc/victim/file": "root's"},
		UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev, ssh_authorized_keys: [%q]}]
write_files: [{path: /home/dev/.config/file, content: dev's, owner: "dev:dev"}]
landfall:
  volumes:
    - {name: home, device: home, path: /home/dev, owner: dev}
    - {name: data, device: data, path: /home/dev/data, owner: dev}
`, r.SSHKey()),
	})
	wantText(t, waitVolume(m, "data", status.Failed, "mount_failed").Reason, "symlink")
	m.WaitStatus("the steps under the home to end", func(s status.Status) bool {
		return slices.ContainsFunc(s.Steps, func(step status.Step) bool { return strings.HasSuffix(step.Name, "@home") }) &&
			!slices.ContainsFunc(s.Steps, func(step status.Step) bool {
				return strings.HasSuffix(step.Name, "@home") && (step.State == status.Pending || step.State == status.Running)
			})
	})
	m.Want("stat -c '%U %a' /etc/victim; ls -A /etc/victim; cat /etc/victim/file; ! mountpoint -q /etc/victim", "root 755\nfile\nroot's")
}
