package modules

import (
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Check warns of what the configuration asks for and no step does: a key whose
// module a module list leaves out, or an override that matches nothing.
func Check(config *userdata.Config, steps []Step) userdata.Findings {
	return findings(newChecker(config, module.Env{}), steps)
}

// Preview is Check away from the machine. It also warns of what the steps would
// refuse, which in a boot they report themselves.
func Preview(config *userdata.Config, env module.Env, steps []Step) userdata.Findings {
	c := newChecker(config, env)
	for _, row := range modules {
		if row.Check != nil && !c.Omitted[row.Name] {
			row.Check(c)
		}
	}
	return findings(c, steps)
}

func newChecker(config *userdata.Config, env module.Env) *module.Checker {
	return &module.Checker{Planner: newPlanner(config, env), Report: config.NewReport()}
}

func findings(c *module.Checker, steps []Step) userdata.Findings {
	for _, row := range modules {
		if c.Omitted[row.Name] {
			for key := range strings.FieldsSeq(row.Keys) {
				c.KeyOmitted(key, row.List, row.Name)
			}
		}
	}
	for i := range c.WriteFiles {
		if c.WriteFiles[i].Defer && c.Omitted["write_files_deferred"] {
			c.ValueOmitted(&c.WriteFiles[i].Defer, module.FinalList, "write_files_deferred")
		}
	}
	names := module.Mapped(modules, func(m module.Module) string { return m.Name })
	return append(c.Findings(), c.Landfall.UnusedOverrides(overridable(steps), names)...)
}
