package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/steplog"
	"github.com/landfall-agent/landfall/systemd"
)

// killAfter is the time between SIGTERM and SIGKILL for a command that is stopped.
const killAfter = 2 * time.Second

// unitOf returns the name of a job's own unit.
func unitOf(jobDir string) string { return "landfall-step-" + filepath.Base(jobDir) + ".service" }

func (t *Task) startUnit(ctx context.Context, j job) error {
	// One at a time, they share a connection: systemd sends each one every change of every unit.
	select {
	case t.runner.starting <- struct{}{}:
		defer func() { <-t.runner.starting }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	config := t.runner.config
	return config.Systemd.StartTransient(ctx, systemd.Transient{
		Name:           unitOf(j.dir),
		Description:    "Landfall step " + strings.ReplaceAll(t.step.Name, "%", "%%"),
		Argv:           append(slices.Clone(config.Supervisor), j.dir),
		StopTimeout:    killAfter,
		StopsAfter:     config.StopsAfter,
		DuringShutdown: t.duringShutdown,
	})
}

// abandoned reports whether a job will get no outcome unless it has one already.
func (t *Task) abandoned(ctx context.Context, j job) bool {
	if j.taken() {
		return !j.supervised()
	}
	jobs, err := t.runner.config.Systemd.Jobs(ctx)
	if err != nil || slices.ContainsFunc(jobs, func(queued systemd.Job) bool { return queued.Unit == unitOf(j.dir) }) {
		return false
	}
	unit, err := t.runner.config.Systemd.Unit(ctx, unitOf(j.dir))
	return err == nil && (unit.Active == "inactive" || unit.Active == "failed") && !j.supervised()
}

// stop ends everything that a job started. It works although ctx has ended.
func (t *Task) stop(ctx context.Context, jobDir string) {
	if err := t.runner.stopUnit(ctx, jobDir); err != nil {
		t.Warn("step_not_stopped", err.Error())
	}
}

func (r *Runner) stopUnit(ctx context.Context, jobDir string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killAfter+time.Second)
	defer cancel()
	return r.config.Systemd.Stop(ctx, job{dir: jobDir}.unit())
}

// unit returns the unit that runs the job. After an upgrade, that may be one which the
// release before had passed on from another step, and noted in the job.
func (j job) unit() string {
	if name, _ := os.ReadFile(j.file("unit")); len(name) > 0 {
		return string(name)
	}
	return unitOf(j.dir)
}

// StopOthers ends the commands that an earlier Runner left running in this boot for
// any step but these, since nobody would watch them any more.
func (r *Runner) StopOthers(ctx context.Context, steps []Step) error {
	taken, _ := filepath.Glob(filepath.Join(r.config.RunDir, "jobs", "*", takenFile))
	var errs []error
	for _, path := range taken {
		j := job{dir: filepath.Dir(path)}
		text, _ := os.ReadFile(path) // it may have ended just now
		if _, ended := j.outcome(); ended || json.Unmarshal(text, &j.order) != nil {
			continue
		}
		if !slices.ContainsFunc(steps, func(step Step) bool {
			return slices.Contains(j.order.Logs, string(steplog.For(r.config.LogDir, step.Name)))
		}) {
			errs = append(errs, r.stopUnit(ctx, j.dir))
		}
	}
	return errors.Join(errs...)
}
