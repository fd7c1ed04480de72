//go:build e2e

package cloudconfig

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestScriptThatRebootsLastIsDone(t *testing.T) {
	for name, userData := range map[string]string{
		"reboot":    "#cloud-config\nruncmd: [echo ran >>/ran, reboot]\n",
		"reboot -f": "#cloud-config\nruncmd: [echo ran >>/ran, [reboot, -f]]\n",
		"shutdown":  "#!/bin/bash\necho ran >>/ran\nif [[ -e /ran ]]; then\n  shutdown -r now\n  sleep 600\nfi\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t).Boot(rig.Spec{
				UserData: userData,
				Files:    map[string]string{"/var/lib/cloud/scripts/per-boot/count": "#!/bin/sh\necho boot >>/ran\n"},
			})
			m.WaitFor("test $(grep -c boot /ran) = 2")
			m.WaitSettled(status.Ready)
			m.Want("cat /ran", "boot\nran\nboot")
		})
	}
}

func TestImminentRebootKeepsTheNodeStarting(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: "#cloud-config\nruncmd: [shutdown -r +2]\n"})
	m.WaitStatus("the reboot to be awaited", func(s status.Status) bool {
		return s.State == status.Starting && strings.Contains(s.Reason, "reboot")
	})
	m.Reboot()
	m.WaitSettled(status.Ready)
}

func TestDistantRebootHoldsNothing(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]rig.Spec{
		"only in a script's text": {UserData: "#cloud-config\nbootcmd: ['(sleep 86400; reboot) &']\nruncmd: [touch /ran]\n"},
		"scheduled": {
			UserData: "#cloud-config\nruncmd: [touch /ran]\n",
			Files:    map[string]string{"/var/lib/cloud/scripts/per-boot/nightly": "#!/bin/sh\nshutdown -r +600\n"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := rig.New(t).Boot(spec)
			m.WaitSettled(status.Ready)
			m.Must("test -e /ran")
		})
	}
}

func TestHardenedServerRunsScriptsAndServices(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const unit = "[Service]\nExecStart=sleep 600\n[Install]\nWantedBy=multi-user.target\n"
	m := r.Boot(rig.Spec{
		Files: map[string]string{
			"/etc/systemd/system/landfall.service.d/noexec.conf": "[Service]\nExecStartPre=sh -c 'mount --rbind /var /var && mount -o remount,bind,noexec /var'\n",
			"/var/lib/cloud/scripts/per-boot/installed":          "#!/usr/bin/env bash\necho installed >>/ran\n",
			"/etc/systemd/system/wg-quick@.service":              unit,
			"/etc/systemd/system/clock.service":                  unit,
			"/usr/local/bin/wg":                                  "#!/bin/sh\n",
		},
		Prepare: "cp /usr/bin/true /var/lib/cloud/scripts/per-boot/binary",
		Seed: map[string]string{"vendor-data": "#cloud-config-archive\n" +
			`["#cloud-boothook\n#!/bin/sh -e\necho boothook >>/ran", "#!/bin/sh\necho vendor >>/ran"]`},
		UserData: fmt.Sprintf(`#cloud-config
users: [{name: app, system: true, homedir: /srv/app, ssh_authorized_keys: [%q]}]
wireguard: {interfaces: [{name: wg0, config_path: /etc/wg0.conf, content: a}]}
ntp: {ntp_client: clock, config: {confpath: /etc/clock, service_name: clock, check_exe: sh, template: a}}
vendor_data: {prefix: nice}
bootcmd: [echo bootcmd >>/ran]
runcmd: [echo runcmd >>/ran]
`, r.SSHKey())})
	m.WaitSettled(status.Ready)
	m.Must("test -s /var/lib/cloud/instance/scripts/runcmd && ! /var/lib/cloud/instance/scripts/runcmd")
	m.Want("xargs </ran", "boothook bootcmd vendor installed runcmd")
	m.Want("agent status | grep -c per-boot/binary; find /usr/local/lib -name 'landfall-*'", "1")
	m.Want("stat -c %U /srv /srv/app /srv/app/.ssh/authorized_keys", "root\napp\napp")
	m.Want("systemctl is-enabled wg-quick@wg0; systemctl is-active wg-quick@wg0 clock", "enabled\nactive\nactive")
}

func TestRepeatingModulesChangesNothingAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: `#cloud-config
groups: [{team: [ada]}]
users:
  - {name: ada, sudo: ALL=(ALL) ALL, plain_text_passwd: hunter2, ssh_authorized_keys: [ssh-ed25519 AAAA]}
ssh_pwauth: false
write_files: [{path: /etc/motd, content: "hello\n", append: true}]
runcmd:
  - no-such-program --token hunter2
  - "true"
`})
	wantWarning(t, m.WaitSettled(status.Ready), "runcmd_entry_failed", "entry 1 (no-such-program) exited with status 127")
	const state = "cat /etc/passwd /etc/group /etc/motd /etc/sudoers.d/9* /etc/ssh/*.pub /etc/ssh/sshd_config.d/* /home/ada/.ssh/*"
	before := m.Must(state)
	for _, module := range []string{"write_files", "users_groups", "users_groups:keys", "ssh", "set_passwords"} {
		name := "cloud-config/" + module
		first := rig.StepOf(m.Status(), name)
		m.Must("agent retry " + name)
		m.WaitStatus(name+" to run again", func(s status.Status) bool {
			return s.State == status.Ready && rig.StepOf(s, name).Attempts > first.Attempts
		})
	}
	m.Want(state, before)
	m.Want("{ agent status --json; journalctl; agent logs; cat /var/log/cloud-init-output.log; } | grep -c hunter2 || :", "0")
	if !strings.Contains(m.Console(), strings.TrimSpace(m.Must("cat /etc/ssh/ssh_host_ed25519_key.pub"))) {
		t.Error("the host key is not on the console")
	}
}

func TestHalfMadeUserIsMadeAgain(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		UserData: "#cloud-config\nusers: [ada]\n",
		Files: map[string]string{"/usr/local/sbin/useradd": `#!/bin/sh
rm "$0"
/usr/sbin/useradd "$@"
rm /home/ada/.profile
chown root: /home/ada
touch /stuck
sleep 600
`},
	})
	m.WaitFor("test -e /stuck")
	m.Crash()
	m.Start()
	m.WaitSettled(status.Ready)
	m.Want("stat -c %U /home/ada /home/ada/.profile", "ada\nada")
}

func TestPackagesOutlastALockAFailingMirrorAndACrash(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	repository, err := url.Parse(r.Publish(rig.Package{Name: "test-app", Files: map[string]string{
		"/DEBIAN/postinst": "#!/bin/sh\n[ -e /stuck ] || { touch /stuck; sleep 600; }\n",
	}}))
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(repository)
	proxy.Transport = r.HTTPClient().Transport
	var refused atomic.Bool
	mirror := r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".deb") && !refused.Swap(true) {
			http.NotFound(w, request) // which apt itself does not try again
			return
		}
		proxy.ServeHTTP(w, request)
	}))

	const step = "cloud-config/package_update_upgrade_install"
	m := r.Boot(rig.Spec{
		Prepare: fmt.Sprintf("echo 'deb [trusted=yes] %s ./' >/etc/apt/sources.list", mirror),
		Files: map[string]string{"/hold-lock": `#!/usr/bin/perl
use Fcntl;
open(my $lock, ">", "/var/lib/apt/lists/lock") or die;
fcntl($lock, F_SETLKW, my $range = pack("s s x28", F_WRLCK, 0)) or die;
open(my $held, ">", "/held");
sleep 600;
`},
		UserData: `#cloud-config
bootcmd:
  - "[ -e /held ] || /hold-lock &"
  - until [ -e /held ]; do sleep 0.1; done
packages: [test-app]
`})
	m.WaitStatus("the lock's holder to be named", func(s status.Status) bool {
		return strings.Contains(rig.StepOf(s, step).Reason, "waiting for hold-lock (pid ")
	})
	m.Must("kill $(pgrep -x hold-lock)")
	m.WaitFor("test -e /stuck")
	m.Crash()
	m.Start()
	m.WaitSettled(status.Ready)
	m.Want("dpkg-query -W -f '${Status}' test-app", "install ok installed")
	if !refused.Load() {
		t.Error("the mirror never failed")
	}
}

func TestVendorScriptsRunBeforeTheUsers(t *testing.T) {
	t.Parallel()
	for userData, want := range map[string]string{
		"#!/bin/sh\necho user >>/root/ran\n":                                              "vendor user",
		"#cloud-config\nvendor_data: {enabled: false}\nruncmd: [echo user >>/root/ran]\n": "user",
	} {
		m := rig.New(t).Boot(rig.Spec{UserData: userData, Seed: map[string]string{"vendor-data": "#!/bin/sh\necho vendor >>/root/ran\n"}})
		m.WaitSettled(status.Ready)
		m.Want("xargs </root/ran", want)
	}
}

func TestAgentRestartedByAPackageThatItInstalls(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "restarter", Files: map[string]string{
		"/DEBIAN/postinst": "#!/bin/sh\nsystemctl restart landfall.service\nsleep 1\necho configured >>/root/ran\n",
	}})
	m := r.Boot(rig.Spec{UserData: "#cloud-config\npackages: [restarter]\nruncmd: [echo runcmd >>/root/ran]\n"})
	m.WaitSettled(status.Ready)
	m.Want("xargs </root/ran; dpkg-query -Wf '${db:Status-Status}' restarter", "configured runcmd\ninstalled")
}
