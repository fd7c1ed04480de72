//go:build e2e

package packages_test

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// wrapFor wraps user-data for one package, in whose place the server gives what answer holds.
func wrapFor(t *testing.T, r *rig.Rig, pkg, userData string, answer *atomic.Value) string {
	url := r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if body, _ := answer.Load().(string); body == "" || request.URL.Path != "/dist/"+filepath.Base(pkg) {
			http.NotFound(w, request)
		} else {
			_, _ = io.WriteString(w, body)
		}
	}))
	return r.Must(r.Binary("agent"), "wrap", write(t, "user-data", userData),
		"--from", url+"/dist", "--sums", write(t, "SHA256SUMS", run(t, ".", "sha256sum", pkg)))
}

// workspace is user-data whose last key is the list of volumes.
func workspace(r *rig.Rig) string {
	return `#cloud-config
# Déjà vu: text need not be ASCII.
hostname: mine
ssh_genkeytypes: [ed25519]
users: [{name: dev, ssh_authorized_keys: [` + r.SSHKey() + `]}]
bootcmd: [echo bootcmd >>/run/work]
write_files: [{path: /var/log/work, content: "appended\n", append: true}]
runcmd: [echo runcmd >>/var/log/work, echo precious >/home/dev/file]
landfall:
  volumes:
    - {name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev}
`
}

// wrapped returns a workspace's user-data, wrapped for the deb.
func wrapped(t *testing.T, r *rig.Rig, answer *atomic.Value) string {
	return wrapFor(t, r, r.Deb(rig.Version), workspace(r), answer)
}

func wantProvisioned(t *testing.T, m *rig.Machine) {
	t.Helper()
	if s := m.WaitSettled(status.Ready); len(s.Warnings) > 0 {
		t.Errorf("the node warns: %v", s.Warnings)
	}
	m.WaitBooted()
	m.Want("dpkg --audit; if test -e /etc/debian_version; then dpkg --verify landfall; else rpm --verify --nosignature landfall; fi; dpkg-divert --list '*cloud*'", "")
	m.WaitFor("systemctl is-active cloud-final.service")
	m.Want("cat /run/work /var/log/work; cloud-init status; systemctl --failed --no-legend; pgrep -f 'bin/cloud-ini[t]' || :",
		"bootcmd\nappended\nruncmd\nstatus: done")
	if got := m.MustSSH("dev", "hostname; cat file; findmnt -no TARGET ."); got != "mine\nprecious\n/home/dev" {
		t.Errorf("the login finds %q", got)
	}
}

func TestWrapHandsOverInTheFirstBoot(t *testing.T) {
	onEachSuite(t, func(t *testing.T, suite string) {
		r := rig.New(t)
		var answer atomic.Value
		answer.Store(read(t, r.Deb(rig.Version)))
		home := r.Disk("home", 64*rig.MiB).Format("ext4")
		showUUID(r, home)
		spec := stock(suite, wrapped(t, r, &answer), home)
		// Vendor-data outranks any setting by which cloud-init could be told to run nothing.
		spec.Seed = map[string]string{"vendor-data": `#cloud-config
cloud_init_modules: [bootcmd, write_files, set_hostname, users_groups, ssh]
`}
		// An ordinary service must not get to the home before its guard.
		spec.Files["/etc/systemd/system/eager.service"] = "[Service]\nType=oneshot\n" +
			"ExecStart=-sh -c 'mountpoint /home/dev || { mkdir -p /home/dev/early && echo early >>/var/log/work; }'\n[Install]\nWantedBy=multi-user.target\n"
		spec.Prepare += " eager"
		m := r.Boot(spec)
		boot := m.BootID()
		wantProvisioned(t, m)
		m.Want("cat /proc/sys/kernel/random/boot_id; find /var/lib/cloud/instance/sem/ -type f -name 'config_*'", boot)
		m.Must("systemctl disable eager")

		wantIntact(m, m.Must(lasting), "agent status --wait")
		goBack(t, r, m, suite, "apt-get -y purge landfall")
	})
}

func TestWrapThatCannotInstallAppliesNothingUntilItCan(t *testing.T) {
	onEachSuite(t, func(t *testing.T, suite string) {
		r := rig.New(t)
		var answer atomic.Value
		spec := stock(suite, wrapped(t, r, &answer), r.Disk("home", 64*rig.MiB).Format("ext4"))
		spec.MetaData = "instance-id: i-1\npublic-keys: [" + r.SSHKey() + "]\n"
		m := r.Boot(spec)
		deb := read(t, r.Deb(rig.Version))
		var hostKey string
		for _, boot := range []struct{ cause, nextAnswer string }{{"download-failed", deb + "x"}, {"wrong-checksum", deb}} {
			m.WaitFor("test -e /run/cloud-init/result.json")
			if got := m.Exec("cloud-init status --long"); got.Code != 1 || !strings.Contains(got.Stdout, "landfall-not-installed-"+boot.cause) {
				t.Errorf("want an error that says %s, got %s", boot.cause, got)
			}
			m.Must("grep -q 'Landfall was not installed' /var/log/cloud-init-output.log")
			m.Want("ls -d /usr/bin/agent /run/work /var/log/work 2>/dev/null || :; ls -A /home/dev", "")
			hostKey = m.MustSSH("debian", "cat /etc/ssh/ssh_host_ed25519_key.pub")
			answer.Store(boot.nextAnswer)
			m.Reboot()
		}
		wantProvisioned(t, m)
		m.Want("cat /etc/ssh/ssh_host_ed25519_key.pub", hostKey)
	})
}

func TestWrapOnAnImageThatHasLandfall(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: wrapped(t, r, new(atomic.Value)), Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB).Format("ext4")}})
	wantProvisioned(t, m)
}

func TestWrapThatCannotInstallLetsNothingBeWrittenWhereVolumesBelong(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	var answer atomic.Value
	userData := `#cloud-config
ssh_genkeytypes: [ed25519]
mounts: [[LABEL=home, /home]]
landfall: {volumes: [{name: data, device: scsi-0DO_Volume_data, path: "/srv/it's data"}]}
`
	home := r.Disk("home", 64*rig.MiB).Format("ext4", "-L", "home")
	spec := stock("trixie", wrapFor(t, r, r.Deb(rig.Version), userData, &answer), home, r.Disk("data", 64*rig.MiB).Format("ext4"))
	spec.MetaData = "instance-id: i-1\npublic-keys: [" + r.SSHKey() + "]\n"
	spec.Files["/etc/systemd/system/eager.service"] = "[Service]\nType=oneshot\n" +
		"ExecStart=-mkdir -p \"/srv/it's data/early\"\n[Install]\nWantedBy=multi-user.target\n"
	spec.Prepare += " eager"
	m := r.Boot(spec)
	m.WaitFor("test -e /run/cloud-init/result.json")
	if got := m.SSH("debian", "echo in; touch notes"); got.Stdout != "in\n" || !strings.Contains(got.Stderr, "Read-only file system") {
		t.Errorf("want a login that cannot write to its home, got %s", got)
	}
	m.Want("find /srv -mindepth 2; grep -c 'Landfall was not installed' /run/motd.d/landfall", "1")

	answer.Store(read(t, r.Deb(rig.Version)))
	m.Reboot()
	m.WaitFor("test -e /usr/bin/agent")
	m.WaitState(status.Ready)
	if got := m.MustSSH("debian", "touch notes && stat -c %m notes"); got != "/home" {
		t.Errorf("after the install the home is on %q", got)
	}
}

// cutHere stops an install, the first time that it comes to a place, for the test to cut the power.
const cutHere = "#!/bin/sh\n[ -e /var/cut-$1 ] || { touch /var/cut-$1; sleep infinity; }\n"

func cutAt(m *rig.Machine, places ...string) {
	for _, place := range places {
		m.WaitFor("test -e /var/cut-" + place)
		m.Crash()
		m.Start()
	}
}

func TestWrapFinishesAnInstallThatLostPower(t *testing.T) {
	onEachSuite(t, func(t *testing.T, suite string) {
		r := rig.New(t)
		var answer atomic.Value
		answer.Store(read(t, r.Deb(rig.Version)))
		spec := stock(suite, wrapped(t, r, &answer), r.Disk("home", 64*rig.MiB).Format("ext4"))
		spec.Files["/cut"] = cutHere
		spec.Files["/usr/local/bin/dpkg-divert"] = "#!/bin/sh\ncase $* in *--add*) /cut preinst ;; esac\nexec /usr/bin/dpkg-divert \"$@\"\n"
		spec.Files["/usr/local/bin/deb-systemd-helper"] = "#!/bin/sh\n[ \"$*\" != 'enable landfall.service' ] || /cut enable\nexec /usr/bin/deb-systemd-helper \"$@\"\n"
		spec.Prepare += "; sed -i '1a /cut removal' /var/lib/dpkg/info/cloud-init.postrm"
		m := r.Boot(spec)
		cutAt(m, "preinst", "removal", "enable")
		wantProvisioned(t, m)
		m.Want("systemctl is-enabled landfall; find /etc/systemd /var/lib/cloud -name 'landfall-install.*'", "enabled")
	})
}
