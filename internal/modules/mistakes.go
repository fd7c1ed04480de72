package modules

import (
	"context"
	"fmt"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// planOrFail plans a module, which does nothing but fail if one of its keys has an error.
func planOrFail(m module.Module, p *module.Planner) []module.Job {
	name := m.Name
	if name == "scripts_user" {
		name = "runcmd" // which it runs among the scripts
	}
	i := slices.IndexFunc(p.Mistakes, func(mistake userdata.Mistake) bool { return mistake.Module == name })
	// A module with several rows fails in the one that has its keys.
	if i < 0 || m.Keys == "" || p.Omitted[name] {
		return m.Plan(p)
	}
	text := p.Mistakes[i].Text
	job := module.Job{Summary: "fail, because its settings have an error", Input: text, Run: func(context.Context, *module.Machine) error {
		return fmt.Errorf(`%s (correct that, and run "agent apply")`, text)
	}}
	if name != "runcmd" {
		return []module.Job{job}
	}
	// A script's failure is kept, so under its own name this would stop the corrected runcmd.
	job.Name, job.Part, job.Per = "cloud-config/runcmd", "invalid", userdata.PerBoot
	return append(m.Plan(p), job)
}
