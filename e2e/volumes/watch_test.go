//go:build e2e

package volumes

import (
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const watched = `#cloud-config
users: [{name: dev}]
landfall:
  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: xfs}]
  teardown: [{name: save, run: "sleep 1; echo teardown >> /home/dev/last-words", user: dev}]
`

func TestAVolumeIsWatchedAndGrown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	home := r.Disk("home", 320*rig.MiB)
	m := r.Boot(rig.Spec{UserData: watched, Disks: []*rig.Disk{home}})
	m.WaitSettled(status.Ready)

	m.Must("systemctl restart landfall.service")
	m.WaitState(status.Ready)
	m.Want("findmnt -n /home/dev | wc -l; stat -c %U /home/dev; touch /home/dev/file", "1\ndev")

	m.Resize(home, rig.GiB)
	m.WaitFor("test $(df -m --output=size /home/dev | tail -1) -gt 900")

	degraded := func(code string) {
		t.Helper()
		waitVolume(m, "home", status.Failed, code)
		m.WaitState(status.Degraded)
	}
	m.Must("mount -o remount,ro /home/dev")
	degraded("volume_read_only")
	m.Must("mount -o remount,rw /home/dev; umount /home/dev")
	degraded("volume_unmounted")
	wantText(t, m.Exec("touch /home/dev/lost").Stderr, "Operation not permitted")
	m.Must("systemctl start home-dev.mount")
	m.WaitState(status.Ready)

	m.Detach(home)
	degraded("volume_vanished")
	m.Attach(home)
	m.WaitState(status.Ready)
	m.Must("test -e /home/dev/file")
}

func TestDrainNamesHoldersAndShutdownUnmountsLast(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{
		UserData: watched, Disks: []*rig.Disk{r.Disk("home", 320*rig.MiB)},
		// It says nothing of the home, and holds nothing open there.
		Files: map[string]string{"/etc/systemd/system/editor.service": `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
ExecStop=/bin/sh -c 'sleep 2; echo service >> /home/dev/last-words'
`},
	})
	m.WaitSettled(status.Ready)
	m.Must(`systemd-run --unit holder --uid dev --working-directory /home/dev sh -c 'trap "" TERM; touch holding; exec sleep 600'`)
	pid := m.WaitFor("test -e /home/dev/holding; systemctl show -P MainPID holder")
	wantText(t, m.Exec("agent drain --timeout 4s").Output(), "pid "+pid+" (user dev, sleep)")
	m.Must("mountpoint /home/dev; agent drain --timeout 4s --force; systemctl restart landfall.service")
	m.WaitState(status.Drained)
	wantText(t, m.Exec("touch /home/dev/lost").Stderr, "Operation not permitted")
	m.Must("agent drain; agent resume")
	m.WaitState(status.Ready)

	// Once as mounted by this boot, and once with the mount unit read from its file.
	for range 2 {
		m.Must("runuser -u dev -- sh -c ': > /home/dev/last-words'; systemctl start editor.service")
		m.Reboot()
		m.WaitSettled(status.Ready)
		m.Want("sort /home/dev/last-words", "service\nteardown")
	}
}
