package bootstrap

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/systemd"
)

// killAfter is the time between SIGTERM and SIGKILL for a command that is stopped.
const killAfter = 2 * time.Second

// unitOf returns the name of a job's own unit.
func unitOf(jobDir string) string { return "landfall-step-" + filepath.Base(jobDir) + ".service" }

func (t *Task) description() string {
	return "Landfall step " + strings.ReplaceAll(t.step.Name, "%", "%%")
}

func (t *Task) startUnit(ctx context.Context, j job) error {
	config := t.runner.config
	return config.Systemd.StartTransient(ctx, systemd.Transient{
		Name:           unitOf(j.dir),
		Description:    t.description(),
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
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killAfter+time.Second)
	defer cancel()
	units := []string{unitOf(jobDir)}
	// Both, since either may be the one that took the job.
	if shared, _ := os.ReadFile(job{dir: jobDir}.file(unitFile)); len(shared) > 0 {
		units = append(units, string(shared))
	}
	for _, unit := range units {
		if err := t.runner.config.Systemd.Stop(ctx, unit); err != nil {
			t.Warn("step_not_stopped", err.Error())
		}
	}
}
