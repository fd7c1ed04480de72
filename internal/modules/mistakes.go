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
		i := slices.IndexFunc(p.Mistakes, func(mistake userdata.Mistake) bool { return mistake.Module == m.Name })
		if i < 0 {
			return plan(p)
		}
		text := p.Mistakes[i].Text
		return []module.Job{{Summary: "fail, because its settings have an error", Input: text, Run: func(context.Context, *module.Machine) error { return errors.New(text) }}}
	}
	return m
}
