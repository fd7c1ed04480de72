//go:build e2e

// Package secrets_test follows a secret from a real controller to a real agent's commands.
package secrets_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// Every value has this in it, and nothing else on a machine has. telltale matches it without being it.
const (
	marker   = "Zq7xK9"
	telltale = "Zq7x[K]9"
)

func set(r *rig.Rig, c *rig.Controller, name, value string) {
	r.Must("sh", "-c", `printf %s "$3" | "$0" secret set "$2" --node web --data "$1"`, r.Binary("landfall-controller"), c.Data, name, value)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// wantNoTrace looks wherever a value must not be, on the machine and at the controller.
func wantNoTrace(t *testing.T, r *rig.Rig, m *rig.Machine, c *rig.Controller) {
	t.Helper()
	// The control shows that the search finds what is there.
	m.Want(`set +e; echo Zq7x$(echo K9) >/run/control
		grep -rlsa -D skip '`+telltale+`' /etc /var /run /tmp /root /home /dev/shm /proc/[0-9]*/cmdline
		{ journalctl -a -o export; systemctl show '*'; agent status --json; } | grep -a '`+telltale+`'
		rm /run/control`, "/run/control")
	if found := r.Run("grep", "-rla", marker, c.Data); found.Code != 1 {
		t.Errorf("in the controller's data: %s", found)
	}
	if text := c.Output() + m.Console(); strings.Contains(text, marker) {
		t.Errorf("in the controller's log, or on the console:\n%s", text)
	}
}

func TestASecretReachesItsCommandsAndNothingElse(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c := r.Controller()
	deb, err := os.ReadFile(r.Deb("0.0.2"))
	if err != nil {
		t.Fatal(err)
	}
	m := r.Boot(rig.Spec{Files: map[string]string{"/root/new.deb": string(deb)}, UserData: fmt.Sprintf(`#cloud-config
users: [dev]
landfall:
  controller: {addresses: [%q], token: %s, allow: [logs, drain, repair]}
  secrets:
    - {name: made, command: "echo Zq7x$(echo K9)-said >&2; /usr/local/bin/make-token"}
  steps:
    - name: tool
      after: []
      run: |
        printf '#!/bin/sh\necho Zq7x$(echo K9)-made\n' >/usr/local/bin/make-token
        chmod +x /usr/local/bin/make-token
    - name: login
      user: dev
      secrets: {TOKEN: registry, KEY: pem, MADE: made}
      run: |
        #!/bin/bash
        set -ex
        printf '%%s|' "$TOKEN" "$KEY" "$MADE" | tr -d Z >/tmp/got
        (set +x; printf %%s "split ${TOKEN:0:4}"; : >/tmp/begun; until [ -e /tmp/go ]; do sleep 0.1; done; echo "${TOKEN:4}.")
        (set +x; until [ -e /tmp/later ]; do sleep 0.1; done; echo "daemon $TOKEN.") &
        test -e /tmp/allowed
    - {name: nosy, run: "echo nosy $(make-token)."}
  checks:
    - {name: api, secrets: {TOKEN: registry}, run: 'echo "refused $TOKEN"; test -e /tmp/up'}
  teardown:
    - {name: logout, secrets: {TOKEN: registry}, run: 'echo "bye $TOKEN ${#TOKEN}"'}
`, c.Address, c.Token("web"))})

	set(r, c, "pem", "-----BEGIN-----\r\n"+marker+"-one\r\n"+marker+"-two\r\n")
	m.WaitStatus("the wait to be named", func(s status.Status) bool {
		return s.Code == "secret_waiting" && strings.HasPrefix(s.Reason, "waiting for secret registry from the controller: ") && strings.Contains(s.Reason, "secret set")
	})
	set(r, c, "registry", marker+" it's\n")
	m.WaitFor("test -e /tmp/begun")
	m.Want("cat /tmp/got", "q7xK9 it's|-----BEGIN-----\nq7xK9-one\nq7xK9-two|q7xK9-made|")
	wantNoTrace(t, r, m, c)

	// The command goes on, and is masked, through a kill and an upgrade.
	m.Must("systemctl kill --kill-whom=main -s KILL landfall; dpkg -i /root/new.deb")
	m.WaitFor("test $(journalctl -u landfall | grep -c 'Started landfall.service') -ge 2")
	m.WaitStatus("the step to be picked up", func(s status.Status) bool { return s.Reason == "running step login" })
	m.Must("touch /tmp/go")
	wantIn(t, c.Run("wait", "web").Output(), "login", "split [redacted].")
	m.Must("touch /tmp/later")
	m.WaitFor(`agent logs login | grep -F 'daemon [redacted].'`)
	m.Must("touch /tmp/allowed; agent retry login")
	m.WaitStatus("the check's output", func(s status.Status) bool { return fmt.Sprint(s.Checks[0].LogTail) == "[refused [redacted]]" })
	wantIn(t, c.Must("logs", "web", "nosy"), "nosy [redacted].")
	m.Must("touch /tmp/up")
	c.Must("wait", "web")
	wantIn(t, c.Must("drain", "web")+m.Must("agent logs teardown/logout"), "bye [redacted] 11")
	wantNoTrace(t, r, m, c)

	m.Must("agent resume")
	m.WaitState(status.Ready)
	c.Kill()
	wantIn(t, m.Exec("agent drain --timeout 4s").Output(), "gave up waiting for secret registry from the controller: ", "nothing was unmounted")
	c.Start()
	m.WaitStatus("the tunnel", func(s status.Status) bool { return s.Controller.State == status.Connected })
	m.Shutdown()
	if log := m.Offline("cat var/log/landfall/teardown*logout.log"); strings.Count(log, "bye [redacted] 11") != 2 {
		t.Errorf("the shutdown's teardown has logged:\n%s", log)
	}
}

// A container has no device-mapper, so this ends where the volume would be mapped.
func TestAVolumeWithTheControllersKeyOpensWithoutTheController(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	c, disk := r.Controller(), r.Disk("home", 64*rig.MiB)
	m := r.Boot(rig.Spec{Image: rig.Image{Packages: []string{"cryptsetup-bin"}}, Disks: []*rig.Disk{disk}, UserData: fmt.Sprintf(`#cloud-config
users: [dev]
landfall:
  controller: {addresses: [%q], token: %s}
  volumes: [{name: home, device: %s, path: /home/dev, format: ext4, encrypt: {secret: home-key}}]
`, c.Address, c.Token("web"), disk.ID())})
	blank := disk.Digest()
	m.WaitStatus("the wait to be named", func(s status.Status) bool {
		return len(s.Volumes) == 1 && s.Volumes[0].Code == "key_missing" && strings.Contains(s.Volumes[0].Reason, "secret home-key from the controller: ") &&
			strings.Contains(s.Volumes[0].Reason, "secret set")
	})
	m.WaitFor("systemctl is-active landfall-login.service")
	if disk.Digest() != blank {
		t.Error("the disk was written without a key")
	}
	set(r, c, "home-key", marker+"-key\n")
	m.WaitStatus("the header to be made", func(s status.Status) bool { return s.Volumes[0].Code == "open_failed" })
	wantNoTrace(t, r, m, c)
	wantIn(t, c.Run("secret", "delete", "home-key", "--node", "web").Output(), "--force")

	dir := t.TempDir()
	backup, own := filepath.Join(dir, "landfall.backup"), filepath.Join(dir, "recovery.key")
	c.Must("backup", backup)
	m.Crash()
	c.Kill()
	opens := func(key string) bool {
		if err := os.WriteFile(own, []byte(key), 0o600); err != nil {
			t.Fatal(err)
		}
		return r.Run(need.Program(t, "cryptsetup"), "open", "--test-passphrase", "--key-file", own, disk.Device()).Code == 0
	}
	if !opens(marker+"-key\n") || opens("a key of my own") {
		t.Fatal("the file that the secret was set from is not the volume's one key")
	}
	r.Must(r.Binary("landfall-controller"), "secret", "unlock", "home-key", disk.Device(), "--node", "web",
		"--backup", backup, "--secret-key-file", filepath.Join(c.Data, "secrets.key"), "--add-key", own)
	if !opens("a key of my own") {
		t.Error("the key that was added from a backup does not open the volume")
	}
}

func TestARehearsalMakesUpTheControllersSecrets(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	file := filepath.Join(t.TempDir(), "user-data")
	err := os.WriteFile(file, fmt.Appendf(nil, `#cloud-config
landfall:
  controller: {addresses: [%q], token: unused}
  steps: [{name: login, secrets: {TOKEN: registry}, run: 'test "$TOKEN" = stand-in-for-registry'}]
`, r.FreeAddress()), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	wantIn(t, r.Must(r.Binary("agent"), "try", file, "--root", r.BaseDir(""), "--json"), "secret_stand_in")
	wantIn(t, r.Must(r.Binary("agent"), "plan", file), "run a script with secret registry")
}
