package modules

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// RebootStatus is the exit status with which a step asks for a reboot.
const RebootStatus = 194

func teardownSteps(config *userdata.Config) []bootstrap.Step {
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
	step := Step{
		Own: true, Ordered: entry.After != nil || entry.Lock != "", Volume: entry.Volume, Background: entry.Background, Summary: ownSummary(entry),
		Step: bootstrap.Step{
			Name:         entry.Name,
			Per:          bootstrap.Frequency(entry.Per),
			Text:         fmt.Sprintf("%q %q %q %q %q", command.Argv, command.Script, command.Env, command.Dir, command.User),
			Timeout:      entry.Timeout,
			Retries:      entry.Retries,
			OnInterrupt:  bootstrap.Policy(entry.OnInterrupt),
			CommandsOnly: true,
			Run: func(ctx context.Context, task *bootstrap.Task) error {
				err := task.Exec(ctx, command)
				if module.ExitedWith(err, RebootStatus) {
					return bootstrap.ErrReboot
				}
				return err
			},
		},
	}
	if len(entry.Secrets) > 0 { // their names, and never their values
		step.Text += fmt.Sprintf(" %q", entry.Secrets)
	}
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

// ownSummary leaves out arguments and scripts, which may hold secrets.
func ownSummary(entry userdata.Step) string {
	text := "run a script"
	if len(entry.Run.Argv) > 0 {
		text = "run " + entry.Run.Argv[0]
	}
	if entry.User != "" {
		text += " as " + entry.User
	}
	if names := secretNames(entry.Secrets); len(names) > 0 {
		text += " with secret " + strings.Join(names, " and secret ")
	}
	return text
}
