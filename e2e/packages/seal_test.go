//go:build e2e

package packages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	secret   = "only-the-builder-may-know"
	adminKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJx0bGnKXcLZlmqRHmq0mYXnqkM6DkJ3p0u3Y3v7mM9a admin"
	// identity prints what no two machines may share.
	identity = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub; cat /var/lib/landfall/identity/* | sha256sum"
)

func joinAs(c *rig.Controller, node string) string {
	return fmt.Sprintf("  controller: {addresses: [%s], token: %s}\n", c.Address, c.Token(node))
}

func TestClonesOfASealedImageShareNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	controller := r.Controller()
	builder := r.Boot(rig.Spec{
		Addressing: rig.DHCP,
		Disks:      []*rig.Disk{r.Disk("cache", 64*rig.MiB)},
		MetaData:   "instance-id: builder\npublic-keys: [" + r.SSHKey() + "]\n",
		UserData: `#cloud-config
runcmd: [echo ` + secret + `]
landfall:
  volumes: [{name: cache, device: scsi-0DO_Volume_cache, path: /srv/cache, format: ext4}]
  steps: [{name: slow, background: true, run: until test -e /run/go-on; do sleep 0.1; done}]
` + joinAs(controller, "builder"),
	})
	controller.Must("wait", "builder", "--timeout", "2m")
	builder.MustSSH("debian", "echo "+adminKey+" >>.ssh/authorized_keys")
	seen := strings.Split(builder.Must(identity), "\n")

	refuses := func(reason string) {
		t.Helper()
		if got := builder.Exec("agent seal"); got.Code != 1 || !strings.Contains(got.Stderr, reason) {
			t.Fatalf("want a refusal because %s, got %s", reason, got)
		}
	}
	refuses("step slow is still running")
	builder.Must("touch /run/go-on")
	builder.WaitFor("agent status | grep 'slow .* done'")
	refuses("volume cache is mounted")
	if report := builder.Must("agent drain >&2; agent seal"); !strings.Contains(report, "kept 1 key in /home/debian/.ssh/authorized_keys") {
		t.Errorf("the report does not mention the key that stays:\n%s", report)
	}
	builder.Exec("systemctl restart landfall")
	builder.Shutdown()
	left := builder.Offline(`
		find /var/lib/landfall /var/log/landfall /var/log/journal /var/lib/cloud/instances /var/lib/cloud/seed /etc/systemd/network -mindepth 1
		find /etc/ssh -name 'ssh_host*'; cat /etc/machine-id; touch /srv/cache/writable
		grep -rlF -e ` + secret + ` -e lf1. -e ` + strings.Fields(r.SSHKey())[1] + ` -e srv/cache /etc /var/lib/cloud /var/log /home /root || :`)
	if left != "" {
		t.Errorf("the sealed image still has:\n%s", left)
	}

	for _, name := range []string{"one", "two"} {
		clone := r.Boot(rig.Spec{From: builder, Addressing: rig.DHCP, UserData: "#cloud-config\nlandfall:\n" + joinAs(controller, name)})
		controller.Must("wait", name, "--timeout", "2m")
		if s := clone.WaitSettled(status.Ready); len(s.Warnings) > 0 {
			t.Errorf("clone %s warns: %v", name, s.Warnings)
		}
		clone.Want("hostname -I; cat /home/debian/.ssh/authorized_keys", clone.Address+" \n"+adminKey)
		for line := range strings.SplitSeq(clone.Must(identity), "\n") {
			if strings.Contains(strings.Join(seen, "\n"), line) {
				t.Errorf("clone %s shares this with another machine: %s", name, line)
			}
			seen = append(seen, line)
		}
	}
}

func TestSealAsTheLastStepOfUserData(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: bake, run: echo baked >>/var/log/work}
    - {name: seal, run: agent seal && echo sealed >>/var/log/work && systemctl poweroff}
`})
	m.WaitOff()
	got := m.Offline("cat /var/log/work; find /var/lib/landfall /var/log/landfall /var/lib/cloud/instances -mindepth 1")
	if got != "baked\nsealed" {
		t.Errorf("want both steps done and no state, got:\n%s", got)
	}
	m.Start()
	m.WaitSettled(status.Unconfigured)
}

func TestSealARootThatIsNotRunning(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{
		Disks:    []*rig.Disk{r.Disk("cache", 64*rig.MiB).Format("ext4", "-L", "cache")},
		UserData: "#cloud-config\nmounts: [[LABEL=cache, /srv/cache]]\n",
	})
	m.WaitSettled(status.Ready)
	m.Shutdown()
	m.WriteFile("/etc/cloud/clean.d/10-broken", "#!/bin/sh\necho no luck; exit 3\n")
	m.WriteFile("/etc/cloud/clean.d/20-own", "#!/bin/sh\nhostname image; echo ran >>/run/hook\n")
	// The bind mount has a /run of its own.
	if got := m.Offline(`mount --bind / /mnt; hostname host; agent seal --root /mnt 2>&1 >/dev/null || echo $?; hostname; cat /mnt/run/hook
		rm /etc/cloud/clean.d/10-broken`); !strings.HasSuffix(strings.ReplaceAll(got, "\r", ""), "10-broken failed; fix or remove it: exit status 3: no luck\n1\nhost\nran") {
		t.Errorf("want one hook's failure, and the other run in the image alone, got:\n%s", got)
	}
	got := m.Offline(`mount --bind / /mnt; agent seal --root /mnt | tail -n 1
		find /var/lib/landfall -mindepth 1; grep cache /etc/fstab || :`)
	if got != "sealed" {
		t.Errorf("want no state and no fstab line, got:\n%s", got)
	}
}
