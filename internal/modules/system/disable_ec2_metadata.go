package system

import (
	"context"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// DisableEC2Metadata makes the metadata service unreachable.
var DisableEC2Metadata = module.Module{
	Name: "disable_ec2_metadata",
	List: module.ConfigList,
	Keys: "disable_ec2_metadata",
	Plan: planDisableEC2Metadata,
}

func planDisableEC2Metadata(p *module.Planner) []module.Job {
	if !p.DisableEC2Metadata {
		return nil
	}
	const address = "169.254.169.254"
	run := func(ctx context.Context, m *module.Machine) error {
		return m.Run(ctx, "ip", "route", "replace", "prohibit", address)
	}
	return []module.Job{{Per: userdata.PerBoot, Summary: "make " + address + " unreachable", Run: run}}
}
