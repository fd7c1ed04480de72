//go:build e2e

package volumes

import (
	"fmt"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// logger is an ordinary service that opens its log when it starts.
const logger = `[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo started >> /var/log/service'
[Install]
WantedBy=multi-user.target
`

func TestPathsThatTheBootUsesWorkOnEveryBootAndNeverKeepTheOwnerOut(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	disks := []*rig.Disk{r.Disk("log", 128*rig.MiB)}
	for _, name := range []string{"tmp", "root", "cache", "opt", "srv", "var"} {
		disks = append(disks, r.Disk(name, 32*rig.MiB).Format("ext4"))
	}
	m := r.Boot(rig.Spec{
		Disks:   disks,
		Files:   map[string]string{"/etc/systemd/system/logger.service": logger},
		Prepare: "mkdir -p /var/log/journal; systemctl enable logger.service",
		UserData: fmt.Sprintf(`#cloud-config
disable_root: false
ssh_authorized_keys: [%q]
users: [{name: dev, ssh_authorized_keys: [%[1]q]}]
mounts: [[tmp, /tmp], [cache, /var/cache], [opt, /opt], [var, /var], [/srv, /var/tmp, none, bind]]
landfall:
  volumes:
    - {name: log, device: log, path: /var/log, format: ext4}
    - {name: root, device: root, path: /root}
    - {name: srv, device: srv, path: /srv}
`, r.SSHKey()),
	})
	works := func() {
		t.Helper()
		wantWarning(t, m.WaitSettled(status.Ready), "unsupported", "the machine needs /var")
		m.Want("for p in /var/log /tmp /var/tmp /root /var/cache /opt /srv; do findmnt -no FSTYPE $p | tail -n 1; done | uniq -c | xargs", "7 ext4")
		m.MustSSH("dev", "touch /tmp/mine /var/tmp/mine")
		m.MustSSH("root", "true")
		m.WaitFor("ls /var/log/journal/*/system.journal")
	}
	works()
	m.Must("echo kept > /var/log/service")
	m.Reboot()
	works()
	m.WaitBooted()
	m.Want("cat /var/log/service; systemctl is-system-running", "kept\nstarted\nrunning")
	m.Must("cd /; agent drain --force && ! findmnt /var/log && agent resume")
	m.WaitState(status.Ready)
	m.WaitFor("grep kept /var/log/service")

	m.Shutdown()
	for _, d := range disks {
		m.Detach(d)
	}
	m.Start()
	m.MustSSH("dev", "touch /tmp/mine")
	m.MustSSH("root", "true")
	waitVolume(m, "log", status.Waiting, "device_missing")
	m.WaitFor("systemctl is-active multi-user.target")
	for _, d := range disks {
		m.Attach(d)
	}
	waitVolume(m, "var-tmp", status.Mounted, "")
	waitVolume(m, "tmp", status.Mounted, "")
	m.WaitState(status.Ready)
}
