package system

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// PowerState reboots or stops the machine at the end.
var PowerState = module.Module{
	Name: "power_state_change",
	List: module.FinalList,
	Keys: "power_state",
	Plan: planPowerState,
}

func planPowerState(p *module.Planner) []module.Job {
	power := p.PowerState
	if power == nil || power.Condition.Never {
		return nil
	}
	summary := power.Mode + " " + power.Delay
	if !power.Condition.Command.IsZero() {
		summary += ", if the condition holds"
	}
	return []module.Job{{Summary: summary, Input: power, Run: func(ctx context.Context, m *module.Machine) error { return changePowerState(ctx, m, *power) }}}
}

func changePowerState(ctx context.Context, m *module.Machine, power userdata.PowerState) error {
	// The machine may go down before the step is recorded, and must not go down
	// again when the step is resumed.
	const note = "power-state"
	if asked, lost := m.Deed(note); m.Resumed() && (lost || asked != "" && asked != bootID(m)) {
		return nil
	}
	if err := m.RecordDeed(note, ""); err != nil {
		return err
	}
	if !power.Condition.Command.IsZero() {
		err := m.Spawn(ctx, module.AsCommand(power.Condition.Command))
		if exit, ok := errors.AsType[*bootstrap.ExitError](err); ok {
			if exit.Code != 1 {
				m.Warnf("power_condition", "power_state is not applied: its condition ended with %v", exit)
			}
			return nil
		}
		if err != nil {
			return fmt.Errorf("power_state's condition: %w", err)
		}
	}

	if err := m.RecordDeed(note, bootID(m)); err != nil {
		return err
	}
	argv := []string{"shutdown", map[string]string{"reboot": "-r", "poweroff": "-P", "halt": "-H"}[power.Mode], "--", power.Delay}
	if power.Message != "" {
		argv = append(argv, power.Message)
	}
	if err := m.Run(ctx, argv...); err != nil && ctx.Err() == nil {
		return err
	}
	return nil
}

func bootID(m *module.Machine) string {
	return "boot " + strings.TrimSpace(m.ReadFile(host.BootIDFile)) + "\n"
}
