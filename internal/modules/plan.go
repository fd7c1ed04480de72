// Package modules owns the order of cloud-config's modules: it turns a Config into
// the steps that apply it. Planning touches nothing; a step changes the machine only
// when it is run.
//
// A module is a file in the folder of its family, and a row in table.go.
package modules

import (
	"cmp"
	"context"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Env is what the steps know of the machine.
type Env = module.Env

// Stage is a point in the boot.
type Stage int

// The stages, in order.
const (
	StageBoot     Stage = iota // before volumes and accounts
	StageAccounts              // once each volume has had its first try, and before logins
	StageVolume                // once Step.Volume is mounted and has its owner
	StageFinal                 // after multi-user.target
	StageScripts               // the scripts, which are planned again once StageFinal may have left more
	StageFinish                // after the scripts
	StageOwn                   // landfall.steps
	StagePower                 // after those
)

// Step is a piece of cloud-config's work, or an entry of landfall.steps.
type Step struct {
	bootstrap.Step
	Stage Stage
	// Volume names the volume that a step of StageVolume waits for.
	Volume     string
	Background bool
	// Script marks a user's script, which may never return.
	Script bool
	// Prepare is never set.
	Prepare func(context.Context)
	// Summary is one line without secrets.
	Summary string
}

func newPlanner(config *userdata.Config, env Env) *module.Planner {
	return &module.Planner{Config: config, Env: env, Omitted: omitted(config)}
}

// Plan returns the steps that cfg comes to, in order.
func Plan(cfg *userdata.Config, env Env) []Step {
	p := newPlanner(cfg, env)
	var steps []Step
	for _, row := range modules {
		for _, job := range row.jobs(p) {
			steps = append(steps, newStep(p, row, job))
		}
	}
	for _, entry := range cfg.Landfall.Steps {
		steps = append(steps, ownStep(entry, env.Volumes))
	}
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Stage, b.Stage) })
	return steps
}

// Unconfigured returns the steps for a machine without settings that can be used.
// They do no more than let its owners in.
func Unconfigured(env Env) []Step {
	p := newPlanner(&userdata.Config{}, env)
	steps := []Step{newStep(p, row{StageAccounts, module.Module{Name: "ssh_host_keys"}}, ssh.MissingHostKeys(p))}
	for _, job := range ssh.PlanSavedKeys(p) {
		steps = append(steps, newStep(p, row{StageAccounts, ssh.SpareKeys}, job))
	}
	return steps
}

func newStep(p *module.Planner, row row, j module.Job) Step {
	base := cmp.Or(j.Name, "cloud-config/"+row.Name)
	step := Step{Stage: row.stage, Volume: j.Volume, Script: j.Script, Summary: j.Summary}
	step.Name = base
	if j.Part != "" {
		step.Name += ":" + j.Part
	}
	if j.Volume != "" {
		step.Name += "@" + j.Volume
		step.Stage = StageVolume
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

	output := outputFile(p.Output, row)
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
