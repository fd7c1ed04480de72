// Package plan owns the list of everything that a configuration comes to, in the
// order of the boot. It touches nothing.
package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// RebootStatus is the exit status with which a step asks for a reboot.
const RebootStatus = 194

// Step is a built-in step or an entry of landfall.steps.
type Step struct {
	modules.Step
	// Own is set for an entry of landfall.steps, which has no Stage. Those run
	// between StageFinish and StagePower.
	Own bool
}

// Steps returns a configuration's steps in order.
func Steps(config *userdata.Config, env modules.Env) []Step {
	steps := BuiltIn(modules.Plan(config, env))
	var own []Step
	for _, entry := range config.Landfall.Steps {
		own = append(own, ownStep(entry, env.Volumes))
	}
	power := slices.IndexFunc(steps, func(s Step) bool { return s.Stage == modules.StagePower })
	if power < 0 {
		power = len(steps)
	}
	return slices.Insert(steps, power, own...)
}

// BuiltIn returns modules' steps as the boot runs them.
func BuiltIn(builtIn []modules.Step) []Step {
	steps := make([]Step, len(builtIn))
	for i, step := range builtIn {
		// Nothing says that a script written for cloud-init is safe to run twice.
		step.KeepFailure = step.Script
		steps[i] = Step{Step: step}
	}
	return steps
}

// Teardown returns the steps of landfall.teardown in order.
func Teardown(config *userdata.Config) []bootstrap.Step {
	var steps []bootstrap.Step
	for _, entry := range config.Landfall.Teardown {
		command := commandOf(entry.Job)
		steps = append(steps, bootstrap.Step{
			Name:    "teardown/" + entry.Name,
			Timeout: entry.Timeout,
			Run:     func(ctx context.Context, task *bootstrap.Task) error { return task.Exec(ctx, command) },
		})
	}
	return steps
}

func ownStep(entry userdata.Step, all []volumes.Volume) Step {
	command := commandOf(entry.Job)
	step := Step{Own: true, Step: modules.Step{
		Volume: entry.Volume, Background: entry.Background, Summary: summary(entry),
		Step: bootstrap.Step{
			Name:        entry.Name,
			Per:         bootstrap.Frequency(entry.Per),
			Text:        fmt.Sprintf("%q %q %q %q %q", command.Argv, command.Script, command.Env, command.Dir, command.User),
			Timeout:     entry.Timeout,
			Retries:     entry.Retries,
			OnInterrupt: bootstrap.Policy(entry.OnInterrupt),
			Run: func(ctx context.Context, task *bootstrap.Task) error {
				err := task.Exec(ctx, command)
				if exit, ok := errors.AsType[*bootstrap.ExitError](err); ok && exit.Code == RebootStatus {
					return bootstrap.ErrReboot
				}
				return err
			},
		},
	}}
	if i := slices.IndexFunc(all, func(v volumes.Volume) bool { return v.Name == entry.Volume }); i >= 0 {
		step.VolumePath = all[i].Path
	}
	return step
}

func commandOf(job userdata.Job) bootstrap.Command {
	command := bootstrap.Command{Argv: job.Run.Argv, Script: job.Run.Script, Dir: job.Dir, User: job.User}
	for _, name := range slices.Sorted(maps.Keys(job.Env)) {
		command.Env = append(command.Env, name+"="+job.Env[name])
	}
	return command
}

// summary leaves out arguments and scripts, which may hold secrets.
func summary(entry userdata.Step) string {
	text := "run a script"
	if len(entry.Run.Argv) > 0 {
		text = "run " + entry.Run.Argv[0]
	}
	if entry.User != "" {
		text += " as " + entry.User
	}
	return text
}
