//go:build e2e

// Package packages_test covers shipping: the debs and rpms, baking an image with
// agent seal, and rehearsing with agent try.
package packages_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// onEachSuite runs a test on Debian 13 and, in a long run, on Debian 12.
func onEachSuite(t *testing.T, test func(t *testing.T, suite string)) {
	t.Parallel()
	t.Run("debian 12", func(t *testing.T) {
		need.Long(t)
		t.Parallel()
		test(t, "bookworm")
	})
	t.Run("debian 13", func(t *testing.T) {
		t.Parallel()
		test(t, "trixie")
	})
}

// run runs a command on the host, and returns its output.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return strings.TrimSpace(string(out))
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

const lifecycleData = `#cloud-config
hostname: provisioned
runcmd: [echo runcmd >>/var/log/work]
landfall:
  volumes: [{name: data, device: scsi-0DO_Volume_data, path: /srv/data, format: ext4}]
  steps:
    - name: long
      run: |
        echo begun >>/var/log/work
        until test -e /run/go-on; do sleep 0.1; done
        echo ended >>/var/log/work
  teardown: [{name: leave, run: echo teardown >>/var/log/work}]
`

// manager holds a package manager's commands.
type manager struct {
	install, upgrade, remove string
	// booted checks what is particular to the package, in the first boot with it.
	booted func(*rig.Machine)
}

// showUUID gives a disk, from the next boot, the link that udev would make for its filesystem.
func showUUID(r *rig.Rig, d *rig.Disk) {
	d.Links = append(d.Links, "by-uuid/"+r.Must("blkid", "--probe", "--match-tag=UUID", "--output=value", d.Device()))
}

// obeyFstab has systemd mount the disks in fstab. It skips them where /sys is read-only,
// as in a container, which also has no device units for fsck to wait for.
func obeyFstab(m *rig.Machine) {
	m.WriteFile("/etc/systemd/system-generators/systemd-fstab-generator", `#!/bin/sh
unshare --mount sh -c 'mount -t tmpfs none /sys && exec /usr/lib/systemd/system-generators/systemd-fstab-generator "$@"' sh "$@"
sed -i /systemd-fsck/d "$1"/*.mount
`)
}

// lifecycle installs on a running machine, upgrades in mid-step, removes, and boots again.
func lifecycle(t *testing.T, r *rig.Rig, spec rig.Spec, pm manager) {
	data := r.Disk("data", 64*rig.MiB)
	spec.UserData, spec.Disks = lifecycleData+"ssh_authorized_keys: ["+r.SSHKey()+"]\n", []*rig.Disk{data}
	spec.Addressing = rig.DHCP
	m := r.Boot(spec)
	m.WaitBooted()
	blank := data.Digest()

	m.Must(pm.install)
	m.Want(`systemctl is-enabled landfall cloud-init-local; systemctl is-active landfall || :; hostname; find /var -name landfall -type d -o -name work`,
		"enabled\nenabled\ninactive\nlocalhost")
	if data.Digest() != blank {
		t.Fatal("installing wrote to the volume")
	}

	m.Reboot()
	m.WaitFor("grep begun /var/log/work; systemctl is-active cloud-final.service")
	if pm.booted != nil {
		pm.booted(m)
	}
	const daemon, mount = "systemctl show --value -p MainPID landfall", "findmnt -no ID,SOURCE /srv/data"
	oldDaemon, oldMount := m.Must(daemon), m.Must("echo precious >/srv/data/file; "+mount)
	m.Want("journalctl -b -q | grep 'ordering cycle' || :", "")
	m.Must(pm.upgrade)
	if pid := m.Must(daemon); pid == oldDaemon || pid == "0" {
		t.Errorf("the upgrade did not restart the daemon: it was process %s, and is %s", oldDaemon, pid)
	}
	m.Must("touch /run/go-on")
	m.WaitSettled(status.Ready)
	const work = "runcmd\nbegun\nended"
	m.Want("cat /var/log/work", work)
	m.Want(mount, oldMount)

	m.Must(pm.remove)
	m.Want("systemctl is-active landfall || :; test ! -e /usr/bin/agent; "+mount, "inactive\n"+oldMount)
	m.Shutdown()
	if got := m.Offline("cat /var/log/work"); got != work {
		t.Errorf("after removal the work log is %q, want %q", got, work)
	}
	data.Mounted(func(dir string) error {
		if got, err := os.ReadFile(dir + "/file"); string(got) != "precious\n" {
			t.Errorf("after removal the volume's file holds %q (%v)", got, err)
		}
		return nil
	})

	showUUID(r, data)
	obeyFstab(m)
	m.Start()
	m.WaitBooted()
	m.Want("cat /srv/data/file; systemctl --failed --no-legend", "precious")
	m.MustSSH("debian", "true")
}

func TestDebLifecycle(t *testing.T) {
	const hardLinked = "test ! -L /usr/bin/cloud-id; test /usr/bin/cloud-id -ef /usr/bin/agent"
	onEachSuite(t, func(t *testing.T, suite string) {
		r := rig.New(t)
		lifecycle(t, r, rig.Spec{
			Image: rig.Image{Provisioner: rig.Nothing, Suite: suite},
			Files: map[string]string{"/root/old.deb": read(t, r.Deb(rig.Version)), "/root/new.deb": read(t, r.Deb("0.0.2"))},
		}, manager{
			install: "dpkg -i /root/old.deb; " + hardLinked,
			upgrade: "dpkg -i /root/new.deb; " + hardLinked + `; test -z "$(dpkg --verify landfall | grep /usr/bin)"`,
			remove:  "dpkg --purge landfall; test ! -e /var/lib/landfall; test ! -e /usr/bin/cloud-id",
		})
	})
}

// standIn returns an rpm, given more of its settings for nfpm.
func standIn(t *testing.T, r *rig.Rig, name, settings string) string {
	t.Helper()
	config := write(t, "nfpm.yaml", "{name: "+name+", version: 1.0.0, arch: all, "+settings+"}")
	rpm := filepath.Join(t.TempDir(), name+".rpm")
	run(t, r.Source("."), "env", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "tool", "-modfile=tools/nfpm.mod", "nfpm", "package", "-f", config, "-t", rpm)
	return read(t, rpm)
}

func systemRPM(t *testing.T, r *rig.Rig) string {
	t.Helper()
	return standIn(t, r, "system", "contents: [{src: LICENSE, dst: /usr/share/stand-in}], provides: [systemd = 257, shadow-utils, util-linux, /bin/sh]")
}

// No rpm distribution can be bootstrapped from Debian's archive, so this runs the real dnf
// and rpm on Debian, whose own packages a stand-in makes known to them.
func TestRPMLifecycle(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := t.TempDir()
	// cloud-init's has the scriptlet and the kind of files that its spec gives it.
	cloudInit := fmt.Sprintf("contents: [{src: LICENSE, dst: /usr/bin/cloud-init}, {src: %s, dst: /etc/cloud/cloud.cfg, type: config|noreplace}, "+
		"{src: %s, dst: /etc/cloud/cloud.cfg.d/10_vendor.cfg, type: config|noreplace}], scripts: {preremove: %s}",
		write(t, "cloud.cfg", "system_info: {default_user: {name: debian, gecos: From cloud.cfg}}\n"), write(t, "vendor.cfg", "# as shipped\n"),
		write(t, "preun", "systemctl --no-reload disable cloud-init-local.service\n"))
	files := map[string]string{
		"/root/system.rpm":     systemRPM(t, r),
		"/root/cloud-init.rpm": standIn(t, r, "cloud-init", cloudInit),
		// Ordered as the agents of ECS and EKS are.
		"/etc/systemd/system/ecs.service": "[Unit]\nAfter=cloud-final.service\n[Service]\nType=oneshot\nRemainAfterExit=yes\n" +
			"ExecStart=grep -q runcmd /var/log/work\n[Install]\nWantedBy=multi-user.target\n",
	}
	for _, version := range []string{"0.0.1", "0.0.2"} {
		files["/root/"+version+".rpm"] = read(t, buildRPM(t, r, version, dir))
	}
	const dnf = dnf + "--nogpgcheck "
	lifecycle(t, r, rig.Spec{
		Image:   rig.Image{Provisioner: rig.Nothing, Packages: []string{"dnf", "rpm"}},
		Files:   files,
		Prepare: "rpm -i /root/system.rpm /root/cloud-init.rpm; echo 'timezone: Asia/Tokyo' >>/etc/cloud/cloud.cfg.d/10_vendor.cfg",
	}, manager{
		install: dnf + "install /root/0.0.1.rpm; test $(rpm -qa | grep -c cloud-init) = 0; systemctl enable ecs",
		upgrade: dnf + "upgrade /root/0.0.2.rpm",
		remove:  dnf + "remove landfall",
		booted: func(m *rig.Machine) {
			m.WaitFor("systemctl is-active ecs")
			m.Want("getent passwd debian | cut -d: -f5; date +%Z; ls -d /etc/cloud*", "From cloud.cfg\nJST\n/etc/cloud")
		},
	})
}
