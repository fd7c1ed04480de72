package system

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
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
	s.WantCalls()
}

func TestPowerStateThatTheFirstReleaseAskedForIsDone(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile(module.StateDir+"/power-state", "boot first\n")
	s.WriteFile(host.BootIDFile, "second")
	s.Task.IsResumed = true
	s.Run(planPowerState, "power_state: {mode: reboot}")
	s.WantCalls()
}
