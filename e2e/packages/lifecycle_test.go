//go:build e2e

// Package packages_test covers shipping: the debs and rpms, baking an image with
// agent seal, and rehearsing with agent try.
package packages_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

var suites = map[string]string{"debian 12": "bookworm", "debian 13": "trixie"}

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
type manager struct{ install, upgrade, remove string }

// lifecycle installs on a running machine, upgrades in mid-step, and removes.
func lifecycle(t *testing.T, r *rig.Rig, spec rig.Spec, pm manager) {
	data := r.Disk("data", 64*rig.MiB)
	spec.UserData, spec.Disks = lifecycleData, []*rig.Disk{data}
	m := r.Boot(spec)
	m.WaitBooted()
	blank := data.Digest()

	m.Must(pm.install)
	m.Want(`systemctl is-enabled landfall; systemctl is-active landfall || :; hostname; find /var -name landfall -type d -o -name work`,
		"enabled\ninactive\nlocalhost")
	if data.Digest() != blank {
		t.Fatal("installing wrote to the volume")
	}

	m.Reboot()
	m.WaitFor("grep begun /var/log/work")
	const daemon, mount = "systemctl show --value -p MainPID landfall", "findmnt -no ID,SOURCE /srv/data"
	oldDaemon, oldMount := m.Must(daemon), m.Must("echo precious >/srv/data/file; "+mount)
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
}

func TestDebLifecycle(t *testing.T) {
	for name, suite := range suites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			lifecycle(t, r, rig.Spec{
				Image: rig.Image{Provisioner: rig.Nothing, Suite: suite},
				Files: map[string]string{"/root/old.deb": read(t, r.Deb(rig.Version)), "/root/new.deb": read(t, r.Deb("0.0.2"))},
			}, manager{
				install: "dpkg -i /root/old.deb",
				upgrade: "dpkg -i /root/new.deb",
				remove:  "dpkg --purge landfall; test ! -e /var/lib/landfall",
			})
		})
	}
}

// standIn returns an rpm that holds one file, and claims to provide the given things.
func standIn(t *testing.T, r *rig.Rig, name, file, provides string) string {
	t.Helper()
	config := write(t, "nfpm.yaml", "{name: "+name+", version: 1.0.0, arch: all, provides: ["+provides+"], contents: [{src: LICENSE, dst: "+file+"}]}")
	rpm := filepath.Join(t.TempDir(), name+".rpm")
	run(t, r.Source("."), "env", "CGO_ENABLED=0", "GOFLAGS=-trimpath", "go", "tool", "-modfile=tools/nfpm.mod", "nfpm", "package", "-f", config, "-t", rpm)
	return read(t, rpm)
}

// No rpm distribution can be bootstrapped from Debian's archive, so this runs the real dnf
// and rpm on Debian, whose own packages a stand-in makes known to them.
func TestRPMLifecycle(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := t.TempDir()
	files := map[string]string{
		"/root/system.rpm":     standIn(t, r, "system", "/usr/share/stand-in", "systemd = 257, shadow-utils, util-linux, /bin/sh"),
		"/root/cloud-init.rpm": standIn(t, r, "cloud-init", "/usr/bin/cloud-init", ""),
	}
	for _, version := range []string{"0.0.1", "0.0.2"} {
		run(t, r.Source("."), "env", "BIN="+filepath.Dir(r.Binary("agent")), "scripts/package", "landfall", version, "amd64", dir, "rpm")
		files["/root/"+version+".rpm"] = read(t, dir+"/landfall-"+version+"-1.x86_64.rpm")
	}
	const dnf = "dnf --assumeyes --releasever=1 --nogpgcheck "
	lifecycle(t, r, rig.Spec{
		Image:   rig.Image{Provisioner: rig.Nothing, Packages: []string{"dnf", "rpm"}},
		Files:   files,
		Prepare: "rpm -i /root/system.rpm /root/cloud-init.rpm",
	}, manager{
		install: dnf + "install /root/0.0.1.rpm; test $(rpm -qa | grep -c cloud-init) = 0",
		upgrade: dnf + "upgrade /root/0.0.2.rpm",
		remove:  dnf + "remove landfall",
	})
}

func TestDebTakesCloudInitsPlace(t *testing.T) {
	for name, suite := range suites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			m := r.Boot(rig.Spec{
				Image:    rig.Image{Provisioner: rig.CloudInit, Suite: suite},
				UserData: "#cloud-config\nlocale: false\nssh_genkeytypes: [ed25519]\nruncmd: [echo runcmd >>/var/log/work]\n",
				Files: map[string]string{
					"/root/landfall.deb":                read(t, r.Deb(rig.Version)),
					"/etc/cloud/cloud.cfg.d/90_rig.cfg": "datasource_list: [NoCloud]\nnetwork: {config: disabled}\n",
				},
			})
			m.WaitFor("test -e /var/lib/cloud/instance/boot-finished")
			const facts = "cat /var/log/work /etc/ssh/ssh_host_ed25519_key.pub"
			before := m.Must(facts)

			m.Must("apt-get -y install /root/landfall.deb")
			m.Want("readlink /usr/bin/cloud-init; systemctl is-active landfall || :", "agent\ninactive")
			for _, beforeReboot := range []string{"true", "dpkg --purge cloud-init"} {
				m.Must(beforeReboot)
				m.Reboot()
				m.WaitSettled(status.Ready)
				m.WaitFor("systemctl is-active cloud-final.service")
				m.WaitBooted()
				m.Want(facts, before)
				m.Want("cloud-init status --wait | grep -o 'status: .*'; systemctl --failed --no-legend", "status: done")
			}
		})
	}
}
