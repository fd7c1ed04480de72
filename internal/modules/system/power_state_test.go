package system

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

func TestPowerStateActsOnceAndOnlyIfItsConditionHolds(t *testing.T) {
	const config = "power_state: {mode: reboot, delay: 5, message: false, condition: [check]}"
	s := moduletest.New(t)
	s.Exit("check", 1)
	s.Run(planPowerState, config)
	s.WantCalls("check")
	s.WantWarnings()
	s.Exit("check", 127)
	s.Run(planPowerState, config)
	s.WantWarnings("power_condition")

	s.Task.OnExec = nil
	s.Run(planPowerState, config)
	s.WantCalls("check", "shutdown -r -- +5")
	s.WriteFile(host.BootIDFile, "the next")
	s.Task.IsResumed = true
	s.Run(planPowerState, config)
	if s.WantCalls(); len(s.Reboots) != 1 {
		t.Errorf("got reboots %q", s.Reboots)
	}
}
