//go:build e2e

package volumes

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// needsHome is a service that records what is mounted at the home when it starts and stops.
const needsHome = `[Unit]
RequiresMountsFor=/home/dev
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'findmnt -no FSTYPE -T /home/dev > /run/saw'
[Install]
WantedBy=multi-user.target
`

func TestAMissingHomeIsNeverWritableAndMountsWhenItComes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	home, wrong := r.Disk("home", 128*rig.MiB), r.Disk("hom3", 128*rig.MiB).Format("ext4")
	key := filepath.Join(t.TempDir(), "key")
	r.Must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	m := r.Boot(rig.Spec{
		Disks:   []*rig.Disk{wrong},
		Files:   map[string]string{"/etc/systemd/system/needs-home.service": needsHome, "/home/dev/baked": "from the image"},
		Prepare: "systemctl enable needs-home.service",
		UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev, shell: /bin/bash, ssh_authorized_keys: [%q, %q]}]
write_files:
  - {path: /home/dev/.config/tool, content: configured, owner: "dev:dev"}
  - {path: /etc/elsewhere, content: written}
runcmd: [touch /run/ran]
landfall:
  deadline: 2s
  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}]
`, r.SSHKey(), r.Must("cat", key+".pub")),
	})
	unwritable := func() {
		t.Helper()
		m.Want("stat -c '%U %a' /home/dev; ls -A /home/dev", "root 700\nbaked")
		wantText(t, m.Exec("touch /home/dev/lost").Stderr, "Operation not permitted")
		m.Want("test ! -e /run/saw && test ! -e /run/ran && cat /etc/elsewhere", "written")
	}

	if got := m.MustSSH("dev", "id -un; touch ~/lost 2>/dev/null || echo refused"); got != "dev\nrefused" {
		t.Errorf("the login gave %q", got)
	}
	wantText(t, waitVolume(m, "home", status.Waiting, "device_missing").Reason, "no device scsi-0DO_Volume_home", "present: scsi-0DO_Volume_hom3 (ext4, 128 MiB)")
	shell := m.ExecWithInput("umask 077; cat > /run/key; ssh -T -i /run/key -o StrictHostKeyChecking=no dev@localhost < /dev/null", r.Must("cat", key)+"\n")
	wantText(t, shell.Output(), "volume home is not available at /home/dev")
	unwritable()
	wantText(t, m.WaitState(status.Failed).Reason, "volume home")

	m.Attach(home)
	wantWarning(t, m.WaitState(status.Ready), "files_hidden", "baked")
	m.Want("cat /home/dev/.config/tool; stat -c ' %U' /home/dev; test -e /run/ran; test ! -e /run/motd.d/landfall-volumes", "configured dev")
	if saw := m.WaitFor("grep . /run/saw"); saw != "ext4" {
		t.Errorf("the service ran on %s", saw)
	}
	m.MustSSH("dev", "echo mine > ~/notes")

	m.Shutdown()
	m.Detach(home)
	m.Start()
	m.MustSSH("dev", "true")
	waitVolume(m, "home", status.Waiting, "device_missing")
	unwritable()

	m.WriteFile(rig.SeedDir+"/user-data", "#cloud-config\nusers: [\n")
	m.Reboot()
	m.WaitState(status.Failed)
	m.WaitFor("grep -q 'volume home is not available' /run/motd.d/landfall-volumes")
	unwritable()
	m.Attach(home)
	waitVolume(m, "home", status.Mounted, "")
	if notes := m.MustSSH("dev", "cat ~/notes"); notes != "mine" {
		t.Errorf("with broken user-data the home holds %q", notes)
	}

	// Only a sound configuration without the volume gives the directory back.
	m.WriteFile(rig.SeedDir+"/user-data", "#cloud-config\nusers: [{name: dev}]\n")
	m.Shutdown()
	m.Offline("rm /etc/systemd/system/needs-home.service")
	m.Start()
	m.WaitSettled(status.Ready)
	m.Want("touch /home/dev/new; test ! -e /etc/systemd/system/home-dev.mount; cat /home/dev/baked", "from the image")
}

func TestOtherMountsOnlyWarnAndScriptsMayPrepareThem(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	quick, slow, owned := r.Disk("quick", 64*rig.MiB), r.Disk("slow", 64*rig.MiB), r.Disk("owned", 64*rig.MiB).Format("ext4")
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{quick, slow, owned}, UserData: `#cloud-config
mounts:
  - [/dev/disk/by-id/scsi-0DO_Volume_quick, /quick, ext4, defaults]
  - [/dev/disk/by-id/scsi-0DO_Volume_slow, /slow]
  - [/dev/disk/by-id/scsi-0DO_Volume_absent, /absent, ext4, defaults, "0", "2"]
  - [/dev/disk/by-id/scsi-0DO_Volume_owned, /owned, auto, "uid=1234,gid=2345"]
  - [tmpfs, /scratch, tmpfs, size=1m]
  - [/owned, /bound, none, bind]
  - [LABEL=spare, /spare, ext4, noauto]
runcmd:
  - set -e
  - mkfs.ext4 -q /dev/disk/by-id/scsi-0DO_Volume_slow
  - mkfs.ext4 -q /dev/disk/by-id/scsi-0DO_Volume_quick
  - mount /quick
  - echo on the volume > /quick/file
`})
	s := m.WaitSettled(status.Ready)
	wantWarning(t, s, "volume_not_mounted", "no device /dev/disk/by-id/scsi-0DO_Volume_absent")
	wantWarning(t, s, "volume_not_mounted", "is blank")
	mounted := func() {
		t.Helper()
		for _, name := range []string{"quick", "slow", "owned", "scratch", "bound"} {
			waitVolume(m, name, status.Mounted, "")
		}
		m.Want("cat /quick/file; stat -c '%u %g' /owned /bound", "on the volume\n1234 2345\n1234 2345")
	}
	mounted()
	m.Must("grep -q '^LABEL=spare.*noauto' /etc/fstab; umount /quick; mount -a; mountpoint /quick")
	fstab := m.Must("cat /etc/fstab")

	m.Reboot()
	m.WaitSettled(status.Ready)
	mounted()
	m.WaitBooted()
	m.Want("systemctl is-system-running", "running")
	m.Want("cat /etc/fstab", fstab)
}

func TestScriptsWaitForASlowShareButNotForOneThatFailsOrFollowsThem(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		Files: map[string]string{"/usr/sbin/mount.share": `#!/bin/sh
case $1 in
broken:*) exit 32 ;;
slow:*) until test -e /run/answer; do sleep 0.1; done ;;
esac
exec mount -t tmpfs "$1" "$2"
`},
		UserData: `#cloud-config
mounts:
  - ["slow:/", /slow, share, _netdev]
  - [tmpfs, /slow/inner, tmpfs, size=1m]
  - ["broken:/", /broken, share, _netdev]
  - [tmpfs, /broken/inner, tmpfs, size=1m]
  - ["late:/", /late, share, "_netdev,x-systemd.after=cloud-final.service"]
runcmd: ["findmnt -rno TARGET | grep -e ^/slow -e ^/broken -e ^/late >/root/seen"]
`})
	m.WaitStatus("the wait for the share", func(s status.Status) bool {
		return s.Reason == "waiting for volume slow; waiting for volume slow-inner"
	})
	m.WaitFor("systemctl is-active ssh.service")
	m.Must("test ! -e /root/seen; touch /run/answer")
	wantWarning(t, m.WaitSettled(status.Ready), "volume_not_mounted", "volume broken, which is not required")
	m.Want("cat /root/seen", "/slow\n/slow/inner")
	waitVolume(m, "late", status.Mounted, "")
}

func TestAHomeIsMountedOnceItHasWhatItLacks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{r.Disk("home", 32*rig.MiB)}, UserData: `#cloud-config
users: [{name: dev}, {name: far, homedir: /far}]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_home, /home], ["files:/x", /far, share, _netdev]]
`})
	wantText(t, waitVolume(m, "home", status.Waiting, "no_filesystem").Reason, "is blank")
	wantText(t, waitVolume(m, "far", status.Waiting, "mount_failed").Reason, "mount.share")
	m.WaitFor("systemctl is-active ssh.service")
	m.Must(`set -e; if su dev -c 'touch /home/lost' || touch /far/lost; then exit 1; fi
printf '#!/bin/sh\nexec mount -t tmpfs "$1" "$2"\n' > /run/helper; install /run/helper /usr/sbin/mount.share`)
	waitVolume(m, "far", status.Mounted, "")
	m.Must("set -e; mkfs.ext4 -q /dev/disk/by-id/scsi-0DO_Volume_home; mount -a; echo on the volume > /home/file")
	m.WaitState(status.Ready)
	m.Want("cat /home/file; stat -c %U /home/dev/.profile /far | xargs", "on the volume\ndev far")
}
