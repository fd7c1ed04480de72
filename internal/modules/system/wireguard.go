package system

import (
	"context"
	"errors"
	"fmt"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// WireGuard brings up WireGuard interfaces.
var WireGuard = module.Module{Name: "wireguard", List: module.ConfigList, Keys: "wireguard", Plan: planWireGuard}

func planWireGuard(p *module.Planner) []module.Job {
	config := p.WireGuard
	if config == nil || len(config.Interfaces) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		// The kernel loads its module with the first interface.
		if err := packages.Require(ctx, p, m, "wg", "wireguard-tools"); err != nil {
			return err
		}
		for _, link := range config.Interfaces {
			if err := m.Ensure(link.ConfigPath, link.Content, 0o600); err != nil {
				return err
			}
			if err := m.Manage(ctx, "wg-quick@"+link.Name+".service", module.Units.Enable, module.Units.Restart); err != nil {
				return fmt.Errorf("cannot bring up %s: %w", link.Name, err)
			}
		}
		var errs []error
		for i, probe := range config.Probes {
			if err := m.Spawn(ctx, module.AsCommand(probe)); err != nil {
				errs = append(errs, fmt.Errorf("readinessprobe %d: %w", i+1, err))
			}
		}
		return errors.Join(errs...)
	}
	names := module.Mapped(config.Interfaces, func(link userdata.WireGuardInterface) string { return link.Name })
	return []module.Job{{Summary: "bring up " + module.Listed(names), Input: config, Slow: true, Run: run}}
}
