//go:build e2e

package steps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// Whether two steps share a unit depends on their speed, so each case comes many times.
const shareRounds = 8

// roundsOf repeats steps, with the round's number for each #.
func roundsOf(steps string) string {
	userData := "#cloud-config\nlandfall:\n  steps:"
	for i := range shareRounds {
		userData += strings.ReplaceAll(steps, "#", fmt.Sprint(i))
	}
	return userData + "\n"
}

func TestQuickStepsShareAUnitAndNothingElse(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: roundsOf(`
    - {name: first-#, env: {OWN: secret}, dir: /etc, run: "umask 77"}
    - name: second-#
      run: |
        unit=$(grep -o 'landfall-step-.*service' /proc/self/cgroup | tail -n 1)
        echo "${OWN-none} $PWD $(umask) $(systemctl show -P Description "$unit")" >>/root/seen
        echo "$unit" >>/root/units
        sleep 0.1
    - {name: daemon-#, run: "sleep 777 &"}
    - {name: after-daemon-#, run: "grep -c step-after-daemon-# /proc/self/cgroup >/dev/null"}
    - {name: sets-#, run: [systemctl, set-environment, ROUND=#]}
    - {name: sees-#, run: 'test "$ROUND" = #'}
    - {name: limits-#, run: "printf '[Manager]\\nDefaultLimitNOFILE=200#\\n' >/etc/systemd/system.conf; kill -HUP 1"}
    - {name: is-limited-#, run: 'test "$(ulimit -n)" = 200#'}`)})
	m.WaitSettled(status.Ready)
	var seen []string
	for i := range shareRounds {
		seen = append(seen, fmt.Sprint("none / 0022 Landfall step second-", i))
	}
	m.Want("cat /root/seen", strings.Join(seen, "\n"))
	m.Must("grep -v step-second- /root/units")
	m.Want("pgrep -cfx 'sleep 777'", fmt.Sprint(shareRounds))
	m.Must("pkill -fx 'sleep 777'")
	m.WaitFor(`test -z "$(systemctl list-units --no-legend 'landfall-step-*'; ls /run/systemd/transient | grep landfall-step)"`)
}

func TestStepInASharedUnitIsStoppedAndOutlivesTheAgent(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: roundsOf(`
    - {name: quick-#, run: ":"}
    - {name: long-#, run: "cat /proc/self/cgroup >>/root/units; echo # >>/root/ran; setsid sleep 777 & sleep 777"}`)})
	var ran []string
	for i := range shareRounds {
		ran = append(ran, fmt.Sprint(i))
		m.WaitFor(`test "$(xargs </root/ran)" = '` + strings.Join(ran, " ") + `'; test "$(pgrep -cfx 'sleep 777')" = 2`)
		if i%2 == 1 {
			m.Must("systemctl restart landfall.service")
			waitStep(m, fmt.Sprint("long-", i), status.Running)
		}
		m.Must(fmt.Sprint("agent skip long-", i))
	}
	m.WaitSettled(status.Ready)
	m.Must("! pgrep -fx 'sleep 777' && grep step-quick- /root/units")
}

// Each supervisor is made to wait on a FIFO that is not the daemon's.
func TestStepThatASharedUnitNeverTakesGetsItsOwn(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: roundsOf(`
    - {name: deaf-#, run: "ln -sf /run/held /run/landfall/steps/jobs/deaf-#-*/next"}
    - {name: next-#, run: "grep -q step-next-# /proc/self/cgroup; echo # >>/root/ran; sleep 0.1"}`) +
		"runcmd: [mkfifo /run/held, 'sleep 777 <>/run/held &']\n"})
	wantStep(t, m.WaitSettled(status.Ready), "next-0", status.Done, 1)
	m.Want("wc -l </root/ran", fmt.Sprint(shareRounds))
	m.Must("systemctl list-units --no-legend 'landfall-step-deaf-*' | grep 'Landfall step next-'")
}

func TestNoStepBeginsInASharedUnitDuringAShutdown(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: `#cloud-config
landfall:
  steps:
    - {name: reboots, run: kill -s RTMIN+5 1}
    - {name: after, on_interrupt: fail, run: "test -e /root/torn-down"}
  teardown:
    - {name: slow, run: "sleep 1; touch /root/torn-down"}
`})
	m.WaitFor("test -e /root/torn-down; agent status")
	wantStep(t, m.WaitSettled(status.Ready), "after", status.Done, 1)
}
