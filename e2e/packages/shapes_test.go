//go:build e2e

package packages_test

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// A shape is Debian, made to look like another distribution by a script in testdata/shapes.
type shape struct {
	name, format, user string
	packages           []string
	// install takes /root/landfall.FORMAT.
	install, remove string
	// installed lists the packages that have to do with cloud-init.
	installed, wantInstalled string
	// script runs at each boot, and booted wants its effect.
	script, booted string
}

const dnf = "dnf --assumeyes --releasever=1 "

var (
	ubuntu = shape{
		name: "ubuntu", format: "deb", user: "ubuntu",
		install:       "apt-get -y install /root/landfall.deb",
		remove:        "apt-get -y purge landfall",
		installed:     `dpkg --audit; apt-get -qq check; dpkg -l | awk '/^ii +(cloud-init|landfall|walinux|ubuntu-cloud)/ {print $2}'`,
		wantInstalled: "landfall\nubuntu-cloud-minimal\nwalinuxagent",
		script:        "true", booted: "systemctl is-active ubuntu-advantage.service",
	}
	rhel = shape{
		name: "rhel", format: "rpm", user: "cloud-user", packages: []string{"dnf", "rpm"},
		install:       dnf + "--nogpgcheck install /root/landfall.rpm",
		remove:        dnf + "remove landfall",
		installed:     `rpm --verify landfall; rpm -qa --qf '%{NAME}\n' | LC_ALL=C sort`,
		wantInstalled: "WALinuxAgent\nlandfall\nsystem",
		script:        "test -e /run/kubelet.conf && echo edited >/run/kubelet.conf", booted: "grep edited /run/kubelet.used",
	}
)

func buildRPM(t *testing.T, r *rig.Rig, version, dir string) string {
	t.Helper()
	run(t, r.Source("."), "env", "BIN="+filepath.Dir(r.Binary("agent")), "scripts/package", "landfall", version, "amd64", dir, "rpm")
	return dir + "/landfall-" + version + "-1.x86_64.rpm"
}

// image returns a machine to copy, which was never booted, and Landfall's package for it.
func (s shape) image(t *testing.T, r *rig.Rig) (*rig.Machine, string) {
	pkg := r.Deb(rig.Version)
	if s.format == "rpm" {
		pkg = buildRPM(t, r, rig.Version, t.TempDir())
	}
	spec := stock("trixie", "")
	spec.Image.Packages = s.packages
	spec.Files["/root/cloud-init.deb"] = read(t, r.DebianPackage("trixie", "cloud-init"))
	spec.Files["/shape"] = read(t, "testdata/shapes/"+s.name)
	spec.Files["/var/lib/cloud/scripts/per-boot/edit"] = "#!/bin/sh\n" + s.script + "\n"
	spec.Prepare += "; /shape"
	return r.Container(spec), pkg
}

func (s shape) wantInPlace(m *rig.Machine) {
	m.WaitBooted()
	m.Must(s.booted)
	m.Want(s.installed, s.wantInstalled)
	m.Want("systemctl is-enabled landfall cloud-init-local; journalctl -b -q | grep 'ordering cycle' || :", "enabled\nenabled")
}

func onEachShape(t *testing.T, test func(*testing.T, *rig.Rig, shape)) {
	t.Parallel()
	for _, s := range []shape{ubuntu, rhel} {
		t.Run(s.name, func(t *testing.T) {
			if s.format == "rpm" {
				need.Long(t)
			}
			t.Parallel()
			test(t, rig.New(t), s)
		})
	}
}

// leftByTheInstaller is what Ubuntu's installer leaves for a machine that needs no more provisioning.
var leftByTheInstaller = map[string]string{
	"/etc/cloud/cloud.cfg.d/99-installer.cfg": "datasource_list: [None]\n",
	"/etc/cloud/cloud-init.disabled":          "",
	"/etc/cloud/clean.d/99-installer":         "#!/bin/sh\nrm -f /etc/cloud/cloud.cfg.d/99-installer.cfg /etc/cloud/cloud-init.disabled\n",
}

func TestShapesAreWrappedSealedClonedAndLeft(t *testing.T) {
	onEachShape(t, func(t *testing.T, r *rig.Rig, s shape) {
		image, pkg := s.image(t, r)
		var answer atomic.Value
		answer.Store(read(t, pkg))
		m := r.Boot(rig.Spec{
			From: image, Addressing: rig.DHCP, UserData: wrapFor(t, r, pkg, workspace(r), &answer),
			Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB).Format("ext4")},
		})
		wantProvisioned(t, m)
		s.wantInPlace(m)
		wantIntact(m, m.Must(lasting), "agent status --wait")
		s.wantInPlace(m)

		const identity = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub"
		builders := strings.Split(m.Must(identity), "\n")
		for path, content := range leftByTheInstaller {
			m.WriteFile(path, content)
		}
		m.Want("agent drain --force >&2; agent seal | grep -v ^removed", "ran /etc/cloud/clean.d/99-installer\nsealed")
		m.Shutdown()

		clone := r.Boot(rig.Spec{
			From: m, Addressing: rig.DHCP,
			MetaData: "instance-id: clone\nlocal-hostname: clone\npublic-keys: [" + r.SSHKey() + "]\n",
			UserData: "#cloud-config\nruncmd: [echo clone >/var/log/work]\n",
		})
		if got := clone.WaitSettled(status.Ready); len(got.Warnings) > 0 {
			t.Errorf("the clone warns: %v", got.Warnings)
		}
		s.wantInPlace(clone)
		if s.name == "ubuntu" {
			clone.Must("grep -x 'URIs: http://security.ubuntu.com/ubuntu' /etc/apt/sources.list.d/ubuntu.sources")
		}
		own := clone.Must(identity)
		if strings.Contains(own, builders[0]) || strings.Contains(own, strings.Fields(builders[1])[1]) {
			t.Errorf("the clone has its builder's identity:\n%s", own)
		}

		clone.Must(s.remove)
		clone.Reboot()
		clone.WaitBooted()
		clone.Want("test ! -e /usr/bin/agent; systemctl --failed --no-legend; "+identity, own)
		if got := clone.MustSSH(s.user, "hostname; sudo cat /var/log/work"); got != "clone\nclone" {
			t.Errorf("the default user finds %q", got)
		}
	})
}

func TestShapesTakeThePackageWhileTheyRun(t *testing.T) {
	need.Long(t)
	onEachShape(t, func(t *testing.T, r *rig.Rig, s shape) {
		image, pkg := s.image(t, r)
		m := r.Boot(rig.Spec{
			From: image, Addressing: rig.DHCP, Files: map[string]string{"/root/landfall." + s.format: read(t, pkg)},
			MetaData: "instance-id: i-1\npublic-keys: [" + r.SSHKey() + "]\n",
			UserData: "#cloud-config\nlocale: false\nruncmd: [echo runcmd >>/var/log/work]\n",
		})
		m.WaitFor("test -e /run/cloud-init/result.json")
		const kept = "cat /var/log/work /etc/ssh/*.pub /etc/cloud/cloud.cfg"
		before := m.MustSSH(s.user, kept)
		m.Must(s.install)
		m.Reboot()
		m.WaitSettled(status.Ready)
		s.wantInPlace(m)
		if after := m.MustSSH(s.user, kept); after != before || !strings.HasPrefix(after, "runcmd\nssh-") && !strings.HasPrefix(after, "runcmd\necdsa-") {
			t.Errorf("before the switch:\n%s\nafter it:\n%s", before, after)
		}
	})
}

func TestWrappedRPMOutlastsAFailedDownloadAndAPowerCut(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	image, pkg := rhel.image(t, r)
	var answer atomic.Value
	m := r.Boot(rig.Spec{
		From: image, Addressing: rig.DHCP, UserData: wrapFor(t, r, pkg, workspace(r), &answer),
		Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB).Format("ext4")},
		// RPM 6 has this level by default.
		Files: map[string]string{"/cut": cutHere, "/etc/rpm/macros.verify": "%_pkgverify_level all\n"},
	})
	m.WaitFor("test -e /run/cloud-init/result.json")
	m.Want("touch /home/dev/file 2>&1 | grep -o Read-only", "Read-only")

	answer.Store(read(t, pkg))
	m.Reboot()
	cutAt(m, "removal")
	wantProvisioned(t, m)
	m.Must("rm /etc/rpm/macros.verify; grep -q cloud-user /etc/cloud/cloud.cfg")
	rhel.wantInPlace(m)
}
