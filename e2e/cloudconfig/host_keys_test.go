//go:build e2e

package cloudconfig

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// gatedKeygen is an ssh-keygen that takes until /go exists, and counts its keys.
	gatedKeygen  = "#!/bin/sh\nuntil [ -e /go ]; do sleep 0.1; done\necho key >>/made\nexec /usr/bin/ssh-keygen \"$@\"\n"
	publicRSAKey = "cut -d' ' -f1,2 /etc/ssh/ssh_host_rsa_key.pub"
	servedRSAKey = "ssh-keyscan -t rsa localhost | grep -o 'ssh-rsa .*'"
)

func TestEveryHostKeyExistsBeforeSSHDStarts(t *testing.T) {
	t.Parallel()
	// Only the first boot has it. On a busy host, any boot would pass through failed.
	const shortDeadline = "/etc/landfall/config.d/deadline.yaml"
	m := rig.New(t).Boot(rig.Spec{
		Files: map[string]string{"/usr/local/sbin/ssh-keygen": gatedKeygen, shortDeadline: "landfall: {deadline: 1s}"},
		UserData: `#cloud-config
runcmd:
  - echo Port 2222 >/etc/ssh/sshd_config.d/later.conf
  - tar -cf /keys.tar -C /etc ssh
`})
	m.WaitStatus("the host keys to be awaited past the deadline", func(s status.Status) bool {
		return s.State == status.Failed && rig.StepOf(s, "cloud-config/ssh").State == status.Running
	})
	m.WaitFor("test -e /run/cloud-init/result.json")
	m.Want("agent hold login --at-most 1s 2>&1 | grep -o 'letting the boot go on'", "letting the boot go on")
	m.Want("systemctl show -P ActiveState ssh.service", "inactive")
	m.Must("touch /go")
	m.WaitState(status.Ready)
	m.WaitSettled(status.Ready)
	key := m.Must(publicRSAKey)
	m.Want(servedRSAKey, key) // on the port that sshd started with
	m.Want("tar -xOf /keys.tar ssh/ssh_host_rsa_key.pub | cut -d' ' -f1,2", key)
	m.Want("journalctl -u ssh.service -o cat | grep -Ec '^(Start|Reload)ing'", "1")
	if !strings.Contains(m.Console(), key) {
		t.Error("the RSA key is not on the console")
	}

	m.Must("rm /etc/ssh/sshd_config.d/later.conf " + shortDeadline)
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want("cat /made; "+servedRSAKey, "key\n"+key)

	// As the first release left a machine that lost power before it had made the key.
	m.Must(": >/etc/ssh/ssh_host_rsa_key; : >/etc/ssh/ssh_host_rsa_key.pub; echo due >/var/lib/landfall/modules/v1/rsa-key")
	others := m.Must("cat /etc/ssh/ssh_host_e*.pub")
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want(servedRSAKey, m.Must(publicRSAKey))
	m.Want("cat /etc/ssh/ssh_host_e*.pub", others)
}

func TestSSHDThatIsBetweenTwoTriesGetsItsKeys(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		Files: map[string]string{
			"/usr/local/sbin/ssh-keygen":                              gatedKeygen,
			"/etc/systemd/system/ssh.service.d/slow.conf":             "[Service]\nRestartSec=1h\n",
			"/etc/systemd/system/landfall-guard.service.d/short.conf": "[Service]\nExecStart=\nExecStart=/bin/true\n",
			"/etc/systemd/system/landfall-login.service.d/short.conf": "[Service]\nExecStart=\nExecStart=/usr/bin/agent hold login --at-most 1s\n",
		},
		Prepare:  "systemctl mask sshd-keygen.service; rm -f /etc/ssh/ssh_host_*",
		UserData: "#cloud-config\n",
	})
	m.WaitFor("systemctl show -P SubState ssh.service | grep -x auto-restart")
	m.Must("touch /go")
	m.WaitSettled(status.Ready)
	m.WaitFor("systemctl is-active ssh.service")
	m.Want(servedRSAKey, m.Must(publicRSAKey))
}
