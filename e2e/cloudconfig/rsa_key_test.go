//go:build e2e

package cloudconfig

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// gatedKeygen is an ssh-keygen that takes until /go exists.
const gatedKeygen = "#!/bin/sh\nuntil [ -e /go ]; do sleep 0.1; done\nexec /usr/bin/ssh-keygen \"$@\"\n"

const (
	publicRSAKey = "cut -d' ' -f1,2 /etc/ssh/ssh_host_rsa_key.pub"
	// holdIsOver prints 1 once nothing is left of the hold on connections.
	holdIsOver = "ip xfrm policy; cat /proc/sys/net/ipv4/conf/lo/disable_policy"
)

// rsaWorld is a machine whose RSA key is held up, and a client with a key for its user ada.
type rsaWorld struct {
	r        *rig.Rig
	m        *rig.Machine
	identity string
}

func bootWithGatedKey(t *testing.T, spec rig.Spec) rsaWorld {
	t.Helper()
	w := rsaWorld{r: rig.New(t), identity: t.TempDir() + "/key"}
	w.r.Must("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", w.identity)
	spec.Files = map[string]string{"/usr/local/sbin/ssh-keygen": gatedKeygen}
	spec.UserData = fmt.Sprintf("#cloud-config\nusers: [{name: ada, ssh_authorized_keys: [%q]}]\n", strings.TrimSpace(readFile(t, w.identity+".pub"))) + spec.UserData
	w.m = w.r.Boot(spec)
	return w
}

// login tries once, knowing one kind of host key. It returns when the client has sent its first packet.
func (w rsaWorld) login(algorithm, port string) *rig.Process {
	client := w.r.Spawn("ssh", "-F", "none", "-p", port, "-i", w.identity, "-o", "HostKeyAlgorithms="+algorithm, "-o", "BatchMode=yes",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "LogLevel=error", "ada@"+w.m.Address, "id -un")
	w.r.Eventually("the client to connect", func() error {
		if client.Running() && !strings.Contains(w.r.Must("ss", "-Htnp"), fmt.Sprintf("pid=%d,", client.PID())) {
			return errors.New("it has no connection")
		}
		return nil
	})
	return client
}

func wantLogins(t *testing.T, clients ...*rig.Process) {
	t.Helper()
	for i, client := range clients {
		if result := client.Wait(); result.Stdout != "ada\n" {
			t.Errorf("login %d: %s", i, result)
		}
	}
}

func (w rsaWorld) waitForKey() {
	w.m.WaitStatus("the key to be made and printed", func(s status.Status) bool {
		return rig.StepOf(s, "cloud-config/ssh:rsa").State == status.Done && rig.StepOf(s, "cloud-config/keys_to_console").State == status.Done
	})
}

// knock connects to $1 on port $2, one connection after another, until the file $3 exists.
const knock = `until [ -e "$3" ]; do { read -r line <&3 && echo "$line"; } 3<>/dev/tcp/$1/$2 || echo refused; done`

func TestReadyDoesNotWaitForTheRSAKeyAndNoLoginIsRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spec rig.Spec
		port string
	}{
		"as a rule":              {rig.Spec{UserData: "runcmd: [ls /etc/ssh]"}, "22"},
		"another port":           {rig.Spec{UserData: "write_files: [{path: /etc/ssh/sshd_config.d/port.conf, content: Port 2222}]"}, "2222"},
		"without /etc/protocols": {rig.Spec{Prepare: "rm -f /etc/protocols"}, "22"},
		"running from a socket":  {rig.Spec{Prepare: "systemctl enable ssh.socket"}, "22"},
		// As in the rpm, whose scripts do not follow multi-user.target.
		"scripts beside sshd": {rig.Spec{Prepare: `sed -i '/^After=/s/ \(multi-user.target\|landfall-teardown.service\)//g' /usr/lib/systemd/system/cloud-final.service`}, "22"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.spec.Prepare += "\necho PerSourcePenalties no >/etc/ssh/sshd_config.d/knocks.conf"
			w := bootWithGatedKey(t, test.spec)
			m := w.m
			m.WaitState(status.Ready)
			wantLogins(t, w.login("ssh-ed25519", test.port))

			stop := t.TempDir() + "/stop"
			outside := w.r.Spawn("bash", "-c", knock, "knock", m.Address, test.port, stop)
			m.WriteFile("/knock", "exec >/knocked 2>&1\n"+knock)
			m.Must("systemd-run -u knock bash /knock 127.0.0.1 " + test.port + " /stop")
			m.WaitFor("test -s /knocked")
			m.Must("touch /go")
			w.waitForKey()
			w.r.Must("touch", stop)
			m.WaitFor("touch /stop; ! systemctl is-active knock")
			for from, output := range map[string]string{"outside": outside.Wait().Output(), "inside": m.Must("cat /knocked")} {
				if strings.Contains(output, "refused") || !strings.Contains(output, "SSH-2.0") {
					t.Errorf("of %d connections from %s, %d were refused", strings.Count(output, "\n"), from, strings.Count(output, "\nrefused"))
				}
			}
			wantLogins(t, w.login("rsa-sha2-512", test.port))
			key := m.Must(publicRSAKey)
			m.Want("ssh-keyscan -t rsa -p "+test.port+" localhost | grep -o 'ssh-rsa .*'; "+holdIsOver, key+"\n1")
			if !strings.Contains(m.Console(), key) {
				t.Error("the RSA key is not on the console")
			}
		})
	}
}

func TestHandshakeThatIsHalfDoneOutlivesTheReloadOfSSHD(t *testing.T) {
	t.Parallel()
	w := bootWithGatedKey(t, rig.Spec{})
	w.m.WaitState(status.Ready)
	// A slow network: only a client's first packet gets there.
	w.r.Must("nft", "add table ip slow; add chain ip slow out { type filter hook output priority 0; }; add rule ip slow out tcp dport 22 tcp flags & syn == 0 drop")
	client := w.login("ssh-ed25519", "22")
	w.m.WaitFor("ss -Htn state syn-recv | grep -q :22")
	w.m.Must("touch /go; cat /etc/ssh/ssh_host_rsa_key.pub; sleep 0.5")
	w.r.Must("nft", "delete table ip slow")
	wantLogins(t, client)
}

func TestLoginWaitsForTheRSAKeyWhereSSHDReadsItThen(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]rig.Spec{
		"before OpenSSH 9.8": {Image: rig.Image{Suite: "bookworm"}},
		"from a socket":      {Prepare: "systemctl disable ssh.service; systemctl enable ssh.socket"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := bootWithGatedKey(t, spec)
			w.m.WaitState(status.Ready)
			rsaOnly, modern := w.login("rsa-sha2-512", "22"), w.login("ssh-ed25519", "22")
			w.m.WaitFor("test $(grep -c BREAKING /proc/locks) = 2") // only sshd opens the private half
			w.m.Must("touch /go")
			wantLogins(t, rsaOnly, modern)
			w.waitForKey()
			w.m.Want("journalctl -u ssh.service -o cat | grep -Ec '^(Start|Reload)ing'", "1")
		})
	}
}

func TestSSHDThatIsGivenTheRSAKeyByNameStartsWithIt(t *testing.T) {
	t.Parallel()
	w := bootWithGatedKey(t, rig.Spec{UserData: `write_files:
  - {path: /etc/ssh/sshd_config.d/rsa.conf, content: HostKeyAlgorithms +rsa-sha2-512}
`})
	w.m.WaitFor("pgrep -x ssh-keygen")
	w.m.Want("systemctl show -P ActiveState ssh.service", "inactive")
	w.m.Must("touch /go")
	w.m.WaitState(status.Ready)
	wantLogins(t, w.login("rsa-sha2-512", "22"), w.login("ssh-ed25519", "22"))
}

func TestScriptThatReadsTheRSAKeyWaitsForIt(t *testing.T) {
	t.Parallel()
	for _, suite := range []string{"trixie", "bookworm"} {
		m := bootWithGatedKey(t, rig.Spec{Image: rig.Image{Suite: suite}, UserData: "runcmd: ['cat /etc/ssh/*rsa*.pub >/read']\n"}).m
		m.WaitFor("grep -q BREAKER /proc/locks && test -e /read")
		m.Must("touch /go")
		m.WaitSettled(status.Ready)
		m.Want("cut -d' ' -f1,2 /read", m.WaitFor("ssh-keyscan -t rsa localhost | grep -o 'ssh-rsa .*'"))
	}
}

func TestScriptMayRestartSSHDWhileTheRSAKeyIsMade(t *testing.T) {
	t.Parallel()
	w := bootWithGatedKey(t, rig.Spec{UserData: "runcmd: ['systemctl restart ssh && touch /restarted']\n"})
	w.m.WaitFor("grep -q BREAKER /proc/locks")
	w.m.Must("touch /go")
	w.m.WaitSettled(status.Ready)
	wantLogins(t, w.login("rsa-sha2-512", "22"))
	w.m.Must("test -e /restarted")
}

func TestRSAKeyIsServedAfterTheAgentIsKilledWhileMakingIt(t *testing.T) {
	t.Parallel()
	w := bootWithGatedKey(t, rig.Spec{})
	w.m.WaitState(status.Ready)
	w.m.Must("systemctl kill -s KILL landfall.service")
	w.m.WaitFor("test $(systemctl show -P NRestarts landfall.service) = 1 && pgrep -x ssh-keygen")
	w.m.Must("touch /go")
	w.waitForKey()
	wantLogins(t, w.login("rsa-sha2-512", "22"))
}
