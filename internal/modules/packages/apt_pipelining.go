package packages

import (
	"context"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// AptPipelining sets the depth of apt's pipeline.
var AptPipelining = module.Module{
	Name: "apt_pipelining",
	List: module.ConfigList,
	Keys: "apt_pipelining",
	Plan: planAptPipelining,
}

func planAptPipelining(p *module.Planner) []module.Job {
	depth := p.AptPipelining
	if depth == "" || p.Family() != module.Debian {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		return m.Ensure("/etc/apt/apt.conf.d/90cloud-init-pipelining", `Acquire::http::Pipeline-Depth "`+depth+"\";\n", 0o644)
	}
	return []module.Job{{Summary: "set the depth of apt's pipeline to " + depth, Input: depth, Run: run}}
}
