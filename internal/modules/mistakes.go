package modules

import (
	"context"
	"errors"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func init() {
	modules = nil
	for _, s := range table {
		for i, row := range s.modules {
			// A module with several rows fails in the one that has its keys.
			if row.Keys != "" {
				s.modules[i] = failingOnMistake(row)
			}
		}
		modules = append(modules, s.modules...)
	}
}

// failingOnMistake returns a module that does nothing but fail if one of its keys has an error.
func failingOnMistake(m module.Module) module.Module {
	plan := m.Plan
	if plan == nil {
		return m
	}
	m.Plan = func(p *module.Planner) []module.Job {
		name := m.Name
		if name == "scripts_user" {
			name = "runcmd" // which it runs among the scripts
		}
		i := slices.IndexFunc(p.Mistakes, func(mistake userdata.Mistake) bool { return mistake.Module == name })
		if i < 0 || p.Omitted[name] {
			return plan(p)
		}
		text := p.Mistakes[i].Text
		job := module.Job{Summary: "fail, because its settings have an error", Input: text, Run: func(context.Context, *module.Machine) error { return errors.New(text) }}
		if name != "runcmd" {
			return []module.Job{job}
		}
		// A script's failure is kept, so under its own name this would stop the corrected runcmd.
		job.Name, job.Part, job.Per = "cloud-config/runcmd", "invalid", userdata.PerBoot
		return append(plan(p), job)
	}
	return m
}
