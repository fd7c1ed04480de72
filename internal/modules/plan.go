// Package modules owns the order of the boot: it turns a Config into a graph of steps,
// volumes, checks and milestones. Planning touches nothing; a step changes the machine
// only when it is run.
//
// A module is a file in the folder of its family, and a row in table.go.
package modules

import (
	"cmp"
	"context"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Env is what the steps know of the machine.
type Env = module.Env

// Step is a piece of cloud-config's work, or an entry of landfall.steps.
type Step struct {
	bootstrap.Step
	// Own marks an entry of landfall.steps, and Ordered one that has after or lock.
	Own, Ordered bool
	// Volume names the volume that the step writes to.
	Volume     string
	Background bool
	// Script marks a user's script, which may never return.
	Script bool
	// Summary is one line without secrets.
	Summary string
}

func newPlanner(config *userdata.Config, env Env) *module.Planner {
	return &module.Planner{Config: config, Env: env, Omitted: omitted(config)}
}

// PlanBoot returns what cfg comes to, as far as the milestone last.
func PlanBoot(cfg *userdata.Config, env Env, last Milestone) *Boot {
	from := recipe{newPlanner(cfg, env), last, map[Milestone][]Step{}}
	for _, s := range table {
		from.steps[s.Milestone] = stepsOf(from.Planner, s)
	}
	return from.build()
}

func stepsOf(p *module.Planner, s stretch) (steps []Step) {
	for _, m := range s.modules {
		steps = append(steps, lessBaked(p, s, m, moduleSteps(p, s, m))...)
	}
	return steps
}

func moduleSteps(p *module.Planner, s stretch, m module.Module) []Step {
	return module.Mapped(jobsOf(m, p), func(job module.Job) Step { return newStep(p, s, m, job) })
}

// Plan returns the steps that cfg comes to, in order.
func Plan(cfg *userdata.Config, env Env) []Step { return PlanBoot(cfg, env, Ready).Steps() }

// Unconfigured is PlanBoot for a machine without settings that can be used. Its steps
// do no more than let its owners in.
func Unconfigured(env Env, last Milestone) *Boot {
	p, s := newPlanner(&userdata.Config{}, env), stretch{Milestone: Volumes}
	steps := []Step{newStep(p, s, module.Module{Name: "ssh_host_keys"}, ssh.MissingHostKeys(p))}
	for _, job := range ssh.PlanSavedKeys(p) {
		steps = append(steps, newStep(p, s, ssh.SpareKeys, job))
	}
	return recipe{p, last, map[Milestone][]Step{s.Milestone: steps}}.build()
}

// Stepless is the boot of a machine that can run no step: it mounts the volumes and opens logins.
func Stepless(env Env) *Boot {
	return recipe{Planner: newPlanner(&userdata.Config{}, env), last: Login}.build()
}

func newStep(p *module.Planner, s stretch, row module.Module, j module.Job) Step {
	base := cmp.Or(j.Name, "cloud-config/"+row.Name)
	step := Step{Volume: j.Volume, Script: j.Script, Summary: j.Summary}
	step.Name = base
	if j.Part != "" {
		step.Name += ":" + j.Part
	}
	if j.Volume != "" {
		step.Name += "@" + j.Volume
	}
	step.Per = frequency(cmp.Or(p.Frequencies[row.Name], j.Per))
	step.Text = module.Fingerprint(j.Input)
	step.OnInterrupt = bootstrap.RetryInterrupted
	if j.Script {
		// Nothing says that a script written for cloud-init is safe to run twice.
		step.OnInterrupt, step.KeepFailure = bootstrap.FailInterrupted, true
	} else if !j.Slow {
		step.Timeout = module.BuiltInTimeout
	}
	// An override of a module holds for all its steps.
	step.override(p.Landfall.Overrides[base])
	step.override(p.Landfall.Overrides[step.Name])

	output := outputFile(p.Output, s, row)
	step.Run = func(ctx context.Context, task *bootstrap.Task) error {
		m := module.LiveMachine(p.Env)
		m.Task, m.OutputFile = task, output
		if p.CACerts != nil {
			m.Authorities = p.CACerts.Trusted
		}
		return m.Do(ctx, j.Run)
	}
	return step
}

func (s *Step) override(with userdata.Override) {
	if with.Per != nil {
		s.Per = frequency(*with.Per)
	}
	if with.Background != nil {
		s.Background = *with.Background
	}
	if with.Timeout != nil {
		s.Timeout = *with.Timeout
	}
	if with.Retries != nil {
		s.Retries = *with.Retries
	}
}

func frequency(per string) bootstrap.Frequency {
	switch per {
	case userdata.PerBoot:
		return bootstrap.PerBoot
	case userdata.PerOnce:
		return bootstrap.PerOnce
	case userdata.PerChange:
		return bootstrap.PerChange
	case userdata.PerImage:
		return bootstrap.PerImage
	}
	return bootstrap.PerInstance
}

// NameHost gives a new instance its name ahead of the steps, so that the first DHCP
// lease asks for it. It must be called before cloudinit.Begin, which records the instance.
func NameHost(config *userdata.Config, instance userdata.Instance) {
	env := Env{Instance: instance}
	system.NameHost(newPlanner(config, env), module.LiveMachine(env))
}

// SyncSpareKeys offers the last known keys of exactly those owners whose volume is
// not mounted. It is for when volumes come and go after the boot.
func SyncSpareKeys(ctx context.Context, env Env) error {
	return module.LiveMachine(env).Do(ctx, ssh.SyncSpareKeys)
}
