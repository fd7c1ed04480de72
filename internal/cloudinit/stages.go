package cloudinit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// stagesAhead has a file for each stage that a start of the daemon has gone through before
// its command was given, so that the command does not run bootcmd and its like twice.
const stagesAhead = runDir + "/landfall-ahead-"

// everyBoot is the modules that a stage runs each time.
var everyBoot = map[string][]string{
	"init":   {"boothooks", "bootcmd", "update_hostname", "update_etc_hosts"},
	"config": {"disable_ec2_metadata", "zypper_add_repo"},
	"final":  {"chef", "scripts_per_boot", "final_message"},
}

func (c *cli) newStageCommands() []*cobra.Command {
	var local bool
	var mode string
	var files []string
	run := func(cmd *cobra.Command, stages ...string) error {
		if len(files) > 0 {
			return errors.New("only 'single' takes --file; put the file in /etc/cloud/cloud.cfg.d, or use 'agent apply FILE'")
		}
		return c.runStages(cmd.Context(), stages, cmd.ErrOrStderr())
	}
	initialize := &cobra.Command{
		Use: "init", Short: "Read the configuration again, run what is due and bootcmd, and wait", Args: cobra.NoArgs,
		RunE: c.runAsRoot(func(cmd *cobra.Command, _ []string) error {
			if local {
				return run(cmd)
			}
			return run(cmd, "init")
		}),
	}
	initialize.Flags().BoolVarP(&local, "local", "l", false, "do not run bootcmd again")
	modules := &cobra.Command{
		Use: "modules", Short: "Run what is due and the stage's steps of every boot, and wait", Args: cobra.NoArgs,
		RunE: c.runAsRoot(func(cmd *cobra.Command, _ []string) error {
			if everyBoot[mode] == nil {
				return c.usage("--mode takes init, config or final")
			}
			return run(cmd, mode)
		}),
	}
	modules.Flags().StringVarP(&mode, "mode", "m", "config", "init, config or final")
	for _, cmd := range []*cobra.Command{initialize, modules} {
		cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "refused; see 'agent apply'")
	}
	restarted := &cobra.Command{
		Use: "restarted UNIT", Short: "Begin a stage if its unit is being restarted, for that unit's ExecStop", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: c.runAsRoot(func(cmd *cobra.Command, args []string) error { return c.restarted(cmd.Context(), args[0]) }),
	}
	return []*cobra.Command{initialize, modules, restarted}
}

// restarted is how a stand-in unit does its stage again without costing a boot a process.
func (c *cli) restarted(ctx context.Context, unit string) error {
	jobs, err := host.Output(ctx, "systemctl", "list-jobs", "--no-legend", unit)
	if err != nil || !slices.Contains(strings.Fields(jobs), "restart") {
		return err
	}
	var stages []string
	// A script that restarts a unit would otherwise be run again by it, without end.
	if c.exists(resultFile) {
		stages = map[string][]string{"cloud-init.service": {"init"}, "cloud-final.service": {"final"}}[unit]
	}
	return c.beginStages(ctx, stages)
}

func (c *cli) runStages(ctx context.Context, stages []string, stderr io.Writer) error {
	switch {
	case !c.exists("/run/systemd/system"):
		return errors.New("the stages need a machine that was booted with systemd; in an image build, use 'cloud-init single --name MODULE'")
	case c.InStep && c.agentStopped(ctx):
		fmt.Fprintln(stderr, "cloud-init: the agent has been stopped, and starts at the next boot")
		return nil
	case c.InStep:
		// What is due follows the script that asks, and so cannot be waited for.
		return c.Daemon.Apply(ctx)
	}
	if err := c.beginStages(ctx, stages); err != nil {
		return err
	}
	if err := c.Daemon.Hold(ctx, "final"); err != nil {
		return err
	}
	r, err := c.status(ctx, false)
	for _, failure := range r.errors {
		// Scripts and packages are the last stage's.
		step, _, _ := strings.Cut(failure, ": ")
		if module := ModuleOf(step); slices.Contains(stages, "final") || !strings.HasPrefix(module, "scripts_") && !strings.HasPrefix(module, "package_") {
			err = errors.Join(err, errors.New(failure))
		}
	}
	return err
}

// beginStages has the daemon do all that is due, whichever stage that belongs to.
func (c *cli) beginStages(ctx context.Context, stages []string) error {
	if c.agentStopped(ctx) {
		return c.startDaemon(ctx, stages)
	}
	current, err := c.Daemon.Status(ctx)
	if err != nil || len(current.Steps) == 0 && !current.State.Settled() { // it is reading the configuration already
		return err
	}
	for _, stage := range stages {
		if os.Remove(c.path(stagesAhead+stage)) == nil {
			continue
		}
		for _, step := range current.Steps {
			if slices.Contains(everyBoot[stage], ModuleOf(step.Name)) && (step.State == "done" || step.State == "failed") {
				if err := c.Daemon.Retry(ctx, step.Name); err != nil {
					return err
				}
			}
		}
	}
	return c.Daemon.Apply(ctx)
}

func (c *cli) startDaemon(ctx context.Context, stages []string) error {
	// On a machine that is up, any disk may have been used, whatever records are left.
	if err := volumes.MarkUsed(c.path(host.VolumesDir), ""); err != nil {
		return fmt.Errorf("the agent was not started, or it could overwrite a disk: %w", err)
	}
	var errs []error
	if c.exists(host.SealedFile) { // after "clean", this is a new boot
		errs = append(errs, os.RemoveAll(c.path(runDir)), c.remove(host.RunDir+"/boot.json"), c.remove(host.SealedFile))
		for stage := range everyBoot {
			if !slices.Contains(stages, stage) {
				errs = append(errs, c.write(stagesAhead+stage, nil, 0o644))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// Without its dependencies, since one of those may be the unit that waits for this.
	return host.Run(ctx, "systemctl", "start", "--job-mode=ignore-dependencies", "landfall.service")
}
