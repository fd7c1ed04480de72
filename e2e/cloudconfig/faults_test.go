//go:build e2e

package cloudconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestMistakesInUsersLockNobodyOut(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "fish", Files: map[string]string{"/usr/bin/fish": "#!/bin/sh\nexec sh \"$@\"\n"}})
	m := r.Boot(rig.Spec{
		MetaData: "instance-id: i-1\nlocal-hostname: \"web\\n192.0.2.66 evil.example.com\"\n",
		Files:    map[string]string{"/first.crt": readFile(t, "testdata/authority.crt"), "/second.crt": readFile(t, "testdata/second-authority.crt")},
		UserData: fmt.Sprintf(`#cloud-config
users:
  - {name: ada, shell: /bin/zsh, sudo: ["ALL=(ALL) NOPASSWD ALL", "ALL=NOPASSWD:/usr/bin/id"], ssh_authorized_keys: [%q]}
  - {name: bob, shell: /usr/bin/fish, sudo: true, inactive: false, ssh_authorized_keys: [%[1]q]}
packages: [fish]
manage_etc_hosts: true
ca_certs: {trusted: [%q]}
`, r.SSHKey(), readFile(t, "testdata/authority.crt")+readFile(t, "testdata/second-authority.crt"))})
	s := m.WaitSettled(status.Ready)
	wantWarning(t, s, "sudo_rule_invalid", "NOPASSWD needs a colon")
	wantWarning(t, s, "shell_missing", "/bin/zsh of ada")
	wantWarning(t, s, "bad_value", "true is not a rule")
	for user, want := range map[string][2]string{"ada": {"sudo -n id -u", "0"}, "bob": {"echo $SHELL", "/usr/bin/fish"}} {
		if got := m.MustSSH(user, want[0]); got != want[1] {
			t.Errorf("%s: %s prints %q", user, want[0], got)
		}
	}
	m.Want("cat /etc/hosts /etc/hostname | grep -c evil || :", "0")
	m.Want("openssl verify -no_check_time -no-CAfile -no-CAstore -CApath /etc/ssl/certs /first.crt /second.crt", "/first.crt: OK\n/second.crt: OK")
}

func TestOutputNeitherFollowsAUsersLinkNorRotates(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		Files:   map[string]string{"/etc/precious": "root's\n", "/var/log/app.log": "today\n", "/var/log/app.log.1": "yesterday\n"},
		Prepare: "useradd -m dev; ln -s /etc/precious /home/dev/boot.log; chown -h dev: /home/dev/boot.log",
		UserData: `#cloud-config
output: {init: "| tee -a /home/dev/boot.log", all: ">> /var/log/app.log"}
bootcmd: [echo through the link]
runcmd: [yes 123456789 | head -n 1000000]
`})
	wantWarning(t, m.WaitSettled(status.Ready), "output_unwritable", "/home/dev/boot.log")
	m.Want("cat /etc/precious /var/log/app.log.1; head -n 1 /var/log/app.log; grep -c 123456789 /var/log/app.log", "root's\nyesterday\ntoday\n1000000")
}

func TestRestartingTheAgentLetsUseraddFinish(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		UserData: "#cloud-config\nusers: [{name: ada, hashed_passwd: '" + hash + "'}]\n",
		Files: map[string]string{"/usr/local/sbin/useradd": `#!/bin/sh
echo began >>/useradd
systemctl --no-block restart landfall.service
sleep 2
/usr/sbin/useradd "$@" && echo ended >>/useradd
`},
	})
	m.WaitState(status.Ready)
	m.Want("xargs </useradd; ls /home; getent shadow ada | grep -c testsalt", "began ended\nada\n1")
}

func TestSSHDStartsOnceAFullDiskIsFreed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{
		Files: map[string]string{
			"/etc/fstab": "tmpfs /var/lib/landfall tmpfs size=1m,mode=0700 0 0\n",
			"/etc/systemd/system/landfall.service.d/fill.conf":        "[Service]\nExecStartPre=-dd if=/dev/zero of=/var/lib/landfall/filler\n",
			"/etc/systemd/system/landfall-login.service.d/short.conf": "[Service]\nExecStart=\nExecStart=/usr/bin/agent hold login --at-most 1s\n",
		},
		Prepare:  "systemctl mask sshd-keygen.service", // which a full root disk would fail as well
		UserData: fmt.Sprintf("#cloud-config\nusers: [{name: ada, ssh_authorized_keys: [%q]}]\n", r.SSHKey()),
	})
	m.WaitFor("systemctl is-failed ssh.service")
	m.Must("rm /var/lib/landfall/filler")
	m.WaitState(status.Ready)
	m.MustSSH("ada", "true")
}

func TestAWrongPackagesEntryFailsOnlyItsStep(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "tool", Files: map[string]string{"/usr/bin/tool": "#!/bin/sh\n"}})
	const rest = "users: [ada]\nruncmd: [echo runcmd >>/ran]\nlandfall: {steps: [{name: build, after: [packages], run: tool && echo build >>/ran}]}\n"
	m := r.Boot(rig.Spec{UserData: "#cloud-config\npackages: [tool, {yum: gcc-c++}]\n" + rest})
	if s := m.WaitSettled(status.Failed); !strings.Contains(s.Reason, "package_update_upgrade_install: user-data:2:19: packages[1].yum") {
		t.Errorf("the reason is %s", s.Reason)
	}
	m.WaitFor("test -e /run/cloud-init/result.json")
	m.Want("id -un ada; cat /ran", "ada\nruncmd")

	m.WriteFile(rig.SeedDir+"/user-data", "#cloud-config\npackages: [tool]\n"+rest)
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want("cat /ran", "runcmd\nbuild")
}
