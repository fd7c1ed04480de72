//go:build e2e

package boot_test

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestMainJobInAContainer(t *testing.T) {
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t, filesystem)
			mainJob(f, f.Boot)
		})
	}
}

func TestNodeIsReadyBeforeItsDNSRecordExistsAndJoinsAfterwards(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "ext4")
	m := f.Boot(f.spec("early"))
	m.WaitSettled(status.Ready)
	m.WaitStatus("a failed look-up", func(s status.Status) bool {
		return s.Controller.State == status.Connecting && strings.Contains(s.Controller.Reason, "_landfall._tcp."+rig.Domain)
	})
	if got := f.controller.Run("status", "early"); got.Code != status.ExitOther || !strings.HasPrefix(got.Stdout, "expected") {
		t.Errorf("before the node can find it, the controller gives %s", got)
	}
	f.announce()
	f.wantWorkspace(m, "early")
}

func TestBrokenYAMLFailsAndNamesTheLine(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{UserData: "#cloud-config\nruncmd: [touch /ran]\nhostname: a: b\n"})
	if s := m.WaitSettled(status.Failed); !strings.Contains(s.Reason, ":3") && !strings.Contains(s.Reason, "line 3") {
		t.Errorf("the reason does not name line 3: %s", s.Reason)
	}
	m.WaitBooted()
	m.Want("agent status >/dev/null || echo $?; test ! -e /ran; systemctl is-active ssh", "1\nactive")
}

func TestMachineWithNoSeedBootsUnconfigured(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{Addressing: rig.DHCP})
	m.WaitSettled(status.Unconfigured)
	m.WaitBooted()
	m.Want("agent status >/dev/null || echo $?; systemctl is-system-running; systemctl is-active ssh", "3\nrunning\nactive")
	m.WaitFor("hostname -I | grep -w " + m.Address)
}

func TestSettingsOnTheCommandLineAreApplied(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		UserData:        "#cloud-config\nhostname: from-user-data\n",
		KernelArguments: strings.Fields(`cc: hostname: outranked\nruncmd: [touch /root/ran] end_cc`),
	})
	m.WaitSettled(status.Ready)
	m.Want("hostname; ls /root", "from-user-data\nran")
}
