// Package modules owns cloud-config's modules: it turns a Config into the steps
// that apply it. Planning touches nothing; a step changes the machine only when
// it is run.
//
// A module is one file with a plan function, and one row in table.go.
package modules

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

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
	// Prepare, if set, takes seconds at most, and must have returned before Run and any later step begin.
	Prepare func(context.Context)
	// Summary is one line without secrets.
	Summary string
}

// Env is what the steps know of the machine. Only Instance, Volumes and Root are
// used in planning.
type Env struct {
	Instance userdata.Instance
	Volumes  []volumes.Volume
	// Root is the root directory, for scripts and what earlier boots left. It may be nil.
	Root    fs.FS
	Systemd *systemd.Manager
	Mounted func(volume string) bool
	// HomeOwner returns who owns a home that is already on a mounted volume.
	HomeOwner func(home string) (uid, gid int, ok bool)
	// RebootScheduled is told that the machine is about to go down.
	RebootScheduled func(reason string)
}

// job is a step as a module describes it.
type job struct {
	// name replaces cloud-config/MODULE. part is added to either, where a module
	// has several steps.
	name, part string
	// volume moves the job to StageVolume.
	volume  string
	per     string // userdata.PerInstance when empty
	summary string
	// input is whatever in the configuration defines the work.
	input any
	// script marks a user's program, which is not run again after a crash.
	script bool
	// slow lifts the time limit: a package manager is better late than killed.
	slow bool
	// background lets the boot go on, and the node be ready, while the job runs.
	background bool
	// prepare is Step.Prepare. Its machine has no task.
	prepare func(context.Context, *machine)
	run     func(context.Context, *machine) error
}

// planner is what a module decides from.
type planner struct {
	*userdata.Config
	env     Env
	omitted map[string]bool
}

func newPlanner(config *userdata.Config, env Env) *planner {
	return &planner{config, env, omitted(config)}
}

const builtInTimeout = 10 * time.Minute

// Plan returns the steps that cfg comes to, in order.
func Plan(cfg *userdata.Config, env Env) []Step {
	p := newPlanner(cfg, env)
	var steps []Step
	for _, module := range modules {
		for _, job := range module.jobs(p) {
			steps = append(steps, p.step(module, job))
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
	steps := []Step{p.step(module{name: "ssh_host_keys", stage: StageAccounts}, p.missingHostKeys())}
	for _, job := range planSavedKeys(p) {
		steps = append(steps, p.step(module{name: "spare_ssh_keys", stage: StageAccounts}, job))
	}
	return steps
}

func (p *planner) step(module module, j job) Step {
	base := cmp.Or(j.name, "cloud-config/"+module.name)
	step := Step{Stage: module.stage, Volume: j.volume, Script: j.script, Summary: j.summary, Background: j.background}
	step.Name = base
	if j.part != "" {
		step.Name += ":" + j.part
	}
	if j.volume != "" {
		step.Name += "@" + j.volume
		step.Stage = StageVolume
	}
	step.Per = frequency(cmp.Or(p.Frequencies[module.name], j.per))
	step.Text = fingerprint(j.input)
	step.OnInterrupt = bootstrap.RetryInterrupted
	if j.script {
		// Nothing says that a script written for cloud-init is safe to run twice.
		step.OnInterrupt, step.KeepFailure = bootstrap.FailInterrupted, true
	} else if !j.slow {
		step.Timeout = builtInTimeout
	}
	// An override of a module holds for all its steps.
	step.override(p.Landfall.Overrides[base])
	step.override(p.Landfall.Overrides[step.Name])

	if j.prepare != nil {
		step.Prepare = func(ctx context.Context) { j.prepare(ctx, liveMachine(p.env)) }
	}
	output := outputFile(p.Output, module)
	step.Run = func(ctx context.Context, task *bootstrap.Task) error {
		m := liveMachine(p.env)
		m.task, m.output = task, output
		if p.CACerts != nil {
			m.authorities = p.CACerts.Trusted
		}
		return m.do(ctx, j.run)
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

func (e Env) has(path string) bool {
	if e.Root == nil {
		return false
	}
	_, err := fs.Stat(e.Root, path[1:])
	return err == nil
}

// volumeOf returns the innermost volume that holds path, or a zero Volume.
func (e Env) volumeOf(path string) volumes.Volume {
	var found volumes.Volume
	for _, volume := range e.Volumes {
		if isUnder(path, volume.Path) && len(volume.Path) > len(found.Path) {
			found = volume
		}
	}
	return found
}

// isUnder reports whether path is dir or lies below it. Nothing is under the
// root directory, which is neither a volume nor anyone's own.
func isUnder(path, dir string) bool {
	return strings.HasPrefix(dir, "/") && dir != "/" && strings.HasPrefix(path+"/", dir+"/")
}

// family is a group of distributions that keep their files in the same places.
type family int

const (
	debian family = iota
	redHat
	suse
)

func (p *planner) family() family {
	switch {
	case p.Distro.Is("rhel", "fedora", "centos", "amzn", "azurelinux", "mariner"):
		return redHat
	case p.Distro.Is("suse", "opensuse", "sles"):
		return suse
	}
	return debian
}

// commandsMention reports whether any of the user's commands or scripts has text.
func (p *planner) commandsMention(text string) bool {
	inCommand := func(command userdata.Command) bool {
		return strings.Contains(command.Script+strings.Join(command.Argv, " "), text)
	}
	inScript := func(script userdata.Script) bool { return strings.Contains(script.Content, text) }
	return slices.ContainsFunc(slices.Concat(p.BootCmd, p.RunCmd), inCommand) || slices.ContainsFunc(slices.Concat(p.Boothooks, p.Scripts), inScript)
}
