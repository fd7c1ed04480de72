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

// withHomes fills a disk with a home for each name, whose files belong to a uid.
func withHomes(d *rig.Disk, uids map[string]int) *rig.Disk {
	return d.Mounted(func(dir string) error {
		var failures []error
		for name, uid := range uids {
			home := dir + "/" + name
			failures = append(failures, os.Mkdir(home, 0o700), os.WriteFile(home+"/precious", []byte(work), 0o600),
				os.Chown(home+"/precious", uid, uid), os.Chown(home, uid, uid))
		}
		return errors.Join(failures...)
	})
}

func TestAHomeWithAnotherOwnerIsClosedUntilItIsItsUsers(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	disk := func(name string, uid int) *rig.Disk { return withWork(r.Disk(name, 32*rig.MiB).Format("ext4"), uid) }
	cy := disk("cy", 1000).Mounted(func(dir string) error {
		return errors.Join(os.Symlink("/etc/victim", dir+"/link"), os.Lchown(dir+"/link", 1000, 1000),
			os.Mkdir(dir+"/roots", 0o755), os.WriteFile(dir+"/roots/deep", nil, 0o600), os.Chown(dir+"/roots/deep", 1000, 100))
	})
	const userData = `#cloud-config
users: [{name: ann}, {name: bob, uid: 1500}, {name: cy, ssh_authorized_keys: [%q]}, {name: di},
  {name: ed, homedir: /people/ed}, {name: flo, homedir: /people/flo}]
mounts: [[baked, /home/baked], [people, /people]]
landfall:
  volumes:
    - {name: ann, device: ann, path: /home/ann, owner: ann}
    - {name: bob, device: bob, path: /home/bob, owner: bob}
    - {name: cy, device: cy, path: /home/cy, owner: cy, on_owner_mismatch: %s}
    - {name: di, device: di, path: /home/di, owner: di}
`
	m := r.Boot(rig.Spec{
		Disks: []*rig.Disk{
			disk("ann", 1234), disk("bob", 1300), cy, disk("di", 0), r.Disk("baked", 32*rig.MiB).Format("ext4"),
			withHomes(r.Disk("people", 32*rig.MiB).Format("ext4"), map[string]int{"ed": 1000, "flo": 1100}),
		},
		Files:    map[string]string{"/etc/victim/file": ""},
		Prepare:  "useradd --uid 1000 baked; chown -R baked: /etc/victim",
		UserData: fmt.Sprintf(userData, r.SSHKey(), "fail"),
	})
	closed := func() {
		t.Helper()
		wantText(t, waitVolume(m, "cy", status.Failed, "owner_mismatch").Reason, "/home/cy belongs to uid 1000, which is baked here", "on_owner_mismatch: chown")
		wantText(t, waitVolume(m, "people", status.Failed, "owner_mismatch").Reason, "/people/ed belongs to uid 1000")
		m.Must("runuser -u baked -- sh -c '! cat /home/cy/precious && ! touch /home/cy/x && ! cat /people/ed/precious'")
		m.Want("runuser -u flo -- cat /people/flo/precious", work)
		m.MustSSH("cy", "! touch ~/lost")
	}
	closed()
	wantText(t, waitVolume(m, "bob", status.Failed, "owner_mismatch").Reason, "/home/bob belongs to uid 1300, but bob has uid 1500")
	wantWarning(t, m.WaitState(status.Failed), "owner_mismatch", "/home/di belonged to root")
	m.Want("id -u ann; ls /home/ann | xargs", "1234\nlost+found precious")
	m.Want("stat -c %U /home/di /home/di/precious /home/baked /home/baked/.profile | xargs", "di root baked baked")
	if v := waitVolume(m, "home-baked", status.Mounted, ""); v.Optional || !v.Home {
		t.Errorf("the home of the image's own user is not required: %+v", v)
	}
	m.Must("systemctl restart landfall.service")
	closed()
	m.Must("usermod --uid 1300 bob")
	waitVolume(m, "bob", status.Mounted, "")

	m.WriteFile(rig.SeedDir+"/user-data", strings.Replace(fmt.Sprintf(userData, r.SSHKey(), "chown"), ", [people, /people]", "", 1))
	m.Must("agent drain --force; ! findmnt /home/cy; ! findmnt /people")
	m.Reboot()
	wantWarning(t, m.WaitState(status.Ready), "owner_changed", "/home/cy")
	m.Want("cd /home/cy; stat -c %U:%G . precious link roots roots/deep /etc/victim /etc/victim/file | xargs",
		"cy:cy cy:cy cy:cy root:root cy:users baked:baked baked:baked")
	if got := m.MustSSH("cy", "cat precious"); got != work {
		t.Errorf("cy reads %q", got)
	}
}

func TestNewAccountsTakeTheUIDsOfALateDisk(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	homes := withHomes(r.Disk("homes", 32*rig.MiB).Format("ext4"), map[string]int{"ann": 1001, "bob": 1000, "cy": 1234})
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{r.Disk("data", 32*rig.MiB)}, UserData: fmt.Sprintf(`#cloud-config
users: [{name: ann, ssh_authorized_keys: [%q]}, {name: bob}, {name: cy}]
write_files: [{path: /etc/anns, owner: "ann:ann"}]
mounts: [[homes, /home]]
landfall: {volumes: [{name: data, device: data, path: /data, owner: cy, format: ext4}]}
`, r.SSHKey())})
	m.WaitFor("systemctl is-active ssh.service && test $(stat -c %U /etc/anns) = ann")
	m.Want("id -u ann; id -u bob", "1000\n1001")
	m.Reboot()
	m.MustSSH("ann", "true")
	m.Attach(homes)
	m.WaitState(status.Ready)
	m.Want("stat -c '%u %U:%G' /home/*/precious /etc/anns /data | xargs", "1001 ann:ann 1000 bob:bob 1234 cy:cy 1001 ann:ann 1234 cy:cy")
	if got := m.MustSSH("ann", "cat precious"); got != work {
		t.Errorf("ann reads %q", got)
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
