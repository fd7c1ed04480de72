//go:build vm

package steps

import (
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestPowerCuts(t *testing.T) {
	r := rig.New(t)
	m := r.BootVM(rig.Spec{
		Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)},
		// Nothing reaches the disk unless it is flushed, so a missing flush shows.
		KernelArguments: []string{"sysctl.vm.dirty_writeback_centisecs=0"},
		UserData: withHome + `  steps:
    - {name: before, run: "echo before | tee -a /root/ran >>/home/dev/ran"}
    - {name: cut, run: "until test -e /run/go; do touch /run/waiting; sleep 1; done; echo cut | tee -a /root/ran >>/home/dev/ran"}
    - {name: after, per: volume, volume: home, run: "echo after | tee -a /root/ran >>/home/dev/ran"}
`})
	m.WaitFor("test -e /run/waiting")
	m.Crash() // during a step
	m.Start()
	m.WaitFor("test -e /run/waiting")
	m.Want("cat /root/ran /home/dev/ran", "before\nbefore")

	m.Must("touch /run/go; agent status --wait")
	m.Crash() // just after one
	m.Start()
	s := m.WaitSettled(status.Ready)
	wantStep(t, s, "before", status.Done, 1)
	wantStep(t, s, "cut", status.Done, 2)
	wantStep(t, s, "after", status.Done, 1)
	m.Want("cat /root/ran /home/dev/ran | xargs", "before cut after before cut after")
}
