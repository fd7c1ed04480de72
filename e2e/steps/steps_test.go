//go:build e2e

package steps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestWhatAStepRunsIn(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
users: [{name: dev, groups: [adm]}]
landfall:
  steps:
    - name: who
      user: dev
      env: {GREETING: "a b"}
      run: |
        echo "$(id -un) $(id -Gn) $HOME $PWD $GREETING ${NOTIFY_SOCKET-none} [$(cat)]" >/dev/stdout
        grep -o 'landfall-step-who' /proc/self/cgroup | sort -u
    - {name: list, dir: /etc, run: [ls, -d, passwd]}
    - name: daemon
      run: (while [ ! -e /run/speak ]; do sleep 0.1; done; echo still here; exec sleep 777) &
    - {name: flood, run: "head -c 40000000 /dev/zero; echo; echo the end"}
    - {name: aside, run: sleep 888, background: true}
    - {name: broken-aside, run: exit 9, background: true}
    - {name: service, run: systemctl start multi-user.target}
    - name: flaky
      retries: 2
      run: test -e /root/tried || { touch /root/tried; exit 1; }
`})
	m.WaitSettled(status.Ready)
	s := waitStep(m, "broken-aside", status.Failed)
	wantStep(t, s, "aside", status.Running, 1)
	wantStep(t, s, "flaky", status.Done, 2)
	wantText(t, warnings(s, "background_step_failed"), "broken-aside", "exit status 9")
	m.Want("agent logs who", "dev dev adm /home/dev /home/dev a b none []\nlandfall-step-who")
	m.Want("agent logs list", "passwd")
	m.Want("agent logs flood | tail -n 1; test $(agent logs flood | wc -c) -lt 9000000", "the end")
	m.Want("agent logs | grep -a -A1 '^==> list'", "==> list <==\npasswd")
	wantExit(t, m.Exec("agent logs lisst"), 1, `no step "lisst"`, "list, daemon")

	m.Must("systemctl restart landfall.service; touch /run/speak")
	m.WaitFor("agent logs daemon | grep 'still here'; pgrep -fx 'sleep 777'")
	wantStep(t, m.WaitSettled(status.Ready), "aside", status.Running, 1)
	m.Want("pgrep -cfx 'sleep 888'; systemctl is-active landfall-volumes.target landfall-ready.target", "1\nactive\nactive")
}

func TestEditedUserData(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	userData := func(version string) string {
		return strings.ReplaceAll(withHome+`  overrides: {cloud-config/write_files: {per: change}}
  steps:
    - {name: instance, run: echo instance VERSION >>/root/ran}
    - {name: boot, per: boot, run: echo boot VERSION >>/root/ran}
    - {name: change, per: change, run: echo change VERSION >>/root/ran}
    - {name: volume, per: volume, volume: home, run: echo volume VERSION >>/root/ran}
    - {name: only-VERSION, run: "true"}
write_files: [{path: /etc/version, content: VERSION}]
runcmd: [echo runcmd VERSION >>/root/ran]
`, "VERSION", version)
	}
	const take = "xargs </root/ran; rm /root/ran"
	disks := []*rig.Disk{r.Disk("home", 64*rig.MiB)}
	m := r.Boot(rig.Spec{UserData: userData("v1"), Disks: disks})
	m.WaitSettled(status.Ready)
	m.Want(take, "runcmd v1 instance v1 boot v1 change v1 volume v1")

	m.WriteFile(rig.SeedDir+"/user-data", userData("v2"))
	m.Reboot()
	s := m.WaitSettled(status.Ready)
	m.Want(take+"; cat /etc/version", "boot v2 change v2\nv2")
	wantText(t, warnings(s, "step_changed"), "step instance has", "step volume has", "step cloud-config/runcmd has")
	m.Must("agent retry instance; agent status --wait")
	m.Want(take, "instance v2")

	m.Must("mv " + rig.SeedDir + " /root/seed") // a platform that cannot be read is not a new instance
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want(take, "boot v2")
	m.Shutdown()

	m = r.Boot(rig.Spec{UserData: userData("v2"), Disks: disks})
	m.WaitSettled(status.Ready)
	m.Want(take, "runcmd v2 instance v2 boot v2 change v2")
}

func TestFailureIsShownAndFixed(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: first, run: "echo s3cret output; test -e /root/fixed; echo went on"}
    - name: slow
      timeout: 1s
      run: trap '' TERM; setsid sleep 777 & sleep 777
    - {name: last, run: touch /root/last}
`})
	s := m.WaitSettled(status.Failed)
	wantStep(t, s, "first", status.Failed, 1)
	wantStep(t, s, "slow", status.Pending, 0)
	wantExit(t, m.Exec("agent status"), 1, "step first: exit status 1", "agent retry first", "| s3cret output")
	m.WaitFor("systemctl status landfall.service | grep 'Status: \"failed: step first: exit status 1'")
	wantText(t, m.Console(), "landfall: failed: step first: exit status 1")

	const nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "
	public := m.Exec(nobody + "agent status --json")
	if wantExit(t, public, 1, `"step_failed"`); strings.Contains(public.Output(), "s3cret") {
		t.Errorf("anyone can read a step's output: %s", public)
	}
	for _, command := range []string{"logs first", "retry first", "skip first", "drain", "resume"} {
		wantExit(t, m.Exec(nobody+"agent "+command), 1, "only root")
	}
	wantExit(t, m.Exec(nobody+"ls /var/log/landfall /var/lib/landfall /run/landfall/steps"), 2, "log/landfall': Permission denied", "lib/landfall': Permission denied", "steps': Permission denied")
	wantExit(t, m.Exec("agent status --nonsense"), 2, "unknown flag")

	m.Must("systemctl restart landfall.service")
	wantStep(t, m.WaitSettled(status.Failed), "first", status.Failed, 1)
	m.Reboot()
	wantStep(t, m.WaitSettled(status.Failed), "first", status.Failed, 2)

	m.Must("touch /root/fixed; agent retry first")
	s = m.WaitSettled(status.Failed)
	wantStep(t, s, "first", status.Done, 3)
	wantText(t, s.Reason, "step slow: timed out after 1s")
	m.Want("pgrep -cfx 'sleep 777' || ls /root", "0\nfixed")
	wantExit(t, m.Exec("agent skip slow && agent status --wait && ls /root/last"), 0, "ready")

	m.Must("systemctl stop landfall.service")
	wantExit(t, m.Exec("agent status"), 4, "not running")
	wantExit(t, m.Exec("agent status --wait --timeout 100ms"), 3, "waiting for the daemon")
}

func TestFailedModuleStopsOwnStepsButNoOtherModule(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
bootcmd: [test -e /root/fixed]
runcmd:
  - no-such-program --token s3cret
  - echo ran >>/root/runcmd
  - "false"
landfall:
  steps: [{name: own, run: "true"}]
`})
	m.WaitFor("test -e /var/lib/cloud/instance/boot-finished")
	s := m.WaitSettled(status.Failed)
	wantStep(t, s, "cloud-config/bootcmd", status.Failed, 1)
	wantStep(t, s, "cloud-config/runcmd", status.Failed, 1)
	wantStep(t, s, "own", status.Pending, 0)
	if all := fmt.Sprint(s.Warnings); !strings.Contains(all, "no-such-program") || !strings.Contains(all, "127") || strings.Contains(all, "s3cret") {
		t.Errorf("warnings = %s", all)
	}

	m.Must("touch /root/fixed")
	m.Reboot()
	s = waitStep(m, "cloud-config/bootcmd", status.Done)
	wantStep(t, s, "cloud-config/runcmd", status.Failed, 1) // never again unasked
	m.Must("agent skip cloud-config/runcmd")
	wantStep(t, m.WaitSettled(status.Ready), "own", status.Done, 1)
	m.Want("cat /root/runcmd; cloud-init status", "ran\nstatus: done")
}

func TestStepOutlivesTheAgent(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: restarts, run: "echo once >>/root/ran; systemctl restart landfall.service; systemctl daemon-reexec"}
    - {name: unseen, run: "systemctl stop landfall.service; echo unseen >>/root/ran; exit 7"}
`})
	m.WaitFor("grep unseen /root/ran; test -z \"$(systemctl list-units --no-legend 'landfall-step-*')\"")
	m.Must("systemctl start landfall.service")
	s := m.WaitSettled(status.Failed)
	wantStep(t, s, "restarts", status.Done, 1)
	wantText(t, wantStep(t, s, "unseen", status.Failed, 1).Reason, "exit status 7")
	m.Want("xargs </root/ran", "once unseen")
}

func TestInterruptedSteps(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
runcmd: ["echo runcmd >>/root/ran; sleep 777"]
landfall:
  steps:
    - {name: again, run: "echo again >>/root/ran; sleep 777"}
    - {name: never, on_interrupt: fail, run: "echo never >>/root/ran; trap 'exit 0' TERM; sleep 777 & wait"}
`})
	sleeping := func(ran string) { m.WaitFor(`test "$(xargs </root/ran)" = '` + ran + `'; pgrep -fx 'sleep 777'`) }
	sleeping("runcmd")
	m.Crash()
	m.Start()
	waitStep(m, "cloud-config/runcmd", status.Interrupted)
	wantText(t, m.WaitSettled(status.Failed).Reason, "step cloud-config/runcmd: interrupted")
	m.Must("agent skip cloud-config/runcmd")

	sleeping("runcmd again")
	m.Reboot()
	sleeping("runcmd again again")
	m.Must("systemctl kill --signal KILL 'landfall-step-again-*'")
	sleeping("runcmd again again again")
	m.Crash()
	m.Start()
	wantText(t, wantStep(t, m.WaitSettled(status.Failed), "again", status.Interrupted, 3).Reason, "3 times in a row")
	m.Must("agent skip again")

	sleeping("runcmd again again again never")
	m.Must("systemctl stop 'landfall-step-never-*'")
	m.WaitSettled(status.Failed)
	m.Reboot()
	wantStep(t, m.WaitSettled(status.Failed), "never", status.Interrupted, 1)
}

func TestReboots(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
runcmd: [echo runcmd >>/root/ran, reboot]
landfall:
  steps:
    - {name: kernel, run: "echo kernel >>/root/ran; test $(grep -c kernel /root/ran) = 2 || exit 194"}
    - {name: later, run: "shutdown -r +4"}
`})
	s := m.WaitStatus("a scheduled reboot", func(s status.Status) bool { return strings.Contains(s.Reason, "shutdown -c") })
	if s.State != status.Starting {
		t.Errorf("state = %s", s.State)
	}
	wantStep(t, s, "cloud-config/runcmd", status.Done, 1)
	m.Want("xargs </root/ran", "runcmd kernel kernel")
	m.Must("shutdown -c")
	m.WaitSettled(status.Ready)
}

func TestDamagedJournal(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: a, run: echo a >>/root/ran}
    - {name: b, run: echo b >>/root/ran}
    - {name: c, run: echo c >>/root/ran}
`})
	m.WaitSettled(status.Ready)
	m.Must(`systemctl stop landfall.service; sed -i '/"name":"[bc]"/s/done/gone/' /var/lib/landfall/journal/steps`)
	m.Reboot()
	if s := m.WaitSettled(status.Failed); s.Code != "journal_damaged" {
		t.Errorf("status = %+v", s.Condition)
	}
	m.Must("agent skip b; agent retry c")
	wantText(t, warnings(m.WaitSettled(status.Ready), "journal_damaged"), "/var/lib/landfall/journal/steps")
	m.Want("xargs </root/ran", "a b c c")
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		Files: map[string]string{"/etc/fstab": "tmpfs /var/lib/landfall tmpfs size=1m,mode=0700 0 0\n"},
		UserData: `#cloud-config
landfall:
  steps:
    - {name: fills, run: "echo fills >>/root/ran; ! cat /dev/zero >/var/lib/landfall/filler"}
    - {name: next, run: echo next >>/root/ran}
`})
	wantText(t, m.WaitSettled(status.Failed).Reason, "step fills: cannot write the journal: no space left on device")
	m.Must("systemctl restart landfall.service")
	wantText(t, m.WaitSettled(status.Failed).Reason, "no space left on device")
	m.Must("rm /var/lib/landfall/filler")
	m.WaitState(status.Ready)
	m.Want("xargs </root/ran", "fills next")
}

func TestMissingOptionalVolumeHoldsNothingBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: `#cloud-config
write_files: [{path: /data/file, content: "file\n"}]
landfall:
  volumes: [{name: data, device: scsi-0DO_Volume_data, path: /data, format: ext4, optional: true}]
  steps:
    - {name: fill, per: volume, volume: data, run: echo step >>/data/file}
    - {name: later, run: "true"}
`})
	s := m.WaitSettled(status.Ready)
	wantStep(t, s, "later", status.Done, 1)
	wantText(t, warnings(s, "step_set_aside"), "step fill runs once", "step cloud-config/write_files@data runs once")

	m.Attach(r.Disk("data", 64*rig.MiB))
	waitStep(m, "fill", status.Done)
	if left := warnings(m.WaitSettled(status.Ready), "step_set_aside"); left != "" {
		t.Errorf("still warns: %s", left)
	}
	m.Want("cat /data/file", "file\nstep")
}
