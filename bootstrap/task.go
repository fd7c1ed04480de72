package bootstrap

import (
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/steplog"
)

const maxWarnings = 50

// Task is one attempt at a step, as the step's Run sees it. It is not safe for
// concurrent use.
type Task struct {
	runner *Runner
	step   Step
	record record
	log    steplog.File

	resumed, duringShutdown bool
	// launched is set once a command of this attempt has been given to systemd.
	launched bool
	// repeats tells apart the runs of one command within the attempt.
	repeats  map[string]int
	warnings []Warning
}

func (r *Runner) newTask(step Step, current record) *Task {
	return &Task{runner: r, step: step, record: current, log: steplog.For(r.config.LogDir, step.Name), repeats: map[string]int{}}
}

// Write adds to the step's log.
func (t *Task) Write(p []byte) (int, error) { return t.log.Write(p) }

// Warn adds a warning to the step's record.
func (t *Task) Warn(code, message string) {
	warning := Warning{Code: code, Message: message}
	if len(t.warnings) < maxWarnings && !slices.Contains(t.warnings, warning) {
		t.warnings = append(t.warnings, warning)
	}
}

func (t *Task) warnAll(warnings []Warning) {
	for _, warning := range warnings {
		t.Warn(warning.Code, warning.Message)
	}
}

// Progress says what the step is doing or waiting for.
func (t *Task) Progress(reason string) {
	t.runner.report(t.step, Result{State: Running, Since: t.record.Since, Reason: reason, Attempts: t.record.Attempts, Due: true})
}

// Resumed reports whether this attempt began in a process that has since died.
// Exec then does not start a command again: it returns the result that the command
// had or comes to have, or ErrInterrupted.
func (t *Task) Resumed() bool { return t.resumed }

// markActive keeps a file for as long as the step's own code runs in this process.
// A process that dies while it only waits for a command is not that step's victim.
func (t *Task) markActive(active bool) {
	if active {
		_ = os.WriteFile(t.activeFile(), nil, 0o600) // without it, a crash goes uncounted
	} else {
		_ = os.Remove(t.activeFile())
	}
}

func (t *Task) activeFile() string {
	return filepath.Join(t.runner.config.RunDir, t.prefix()+".active")
}

// crashed reports whether a resumed attempt may be what took its process down.
func (t *Task) crashed() bool {
	return os.Remove(t.activeFile()) == nil || !t.sameBoot()
}

func (t *Task) optionalMounts() []string {
	return slices.DeleteFunc(slices.Clone(*t.runner.optionalMounts.Load()), func(path string) bool { return path == t.step.VolumePath })
}

func (t *Task) sameBoot() bool { return t.record.Boot == t.runner.now.boot }

// elapsed is zero for an attempt from an earlier boot, whose clock is gone.
func (t *Task) elapsed() time.Duration {
	if !t.sameBoot() {
		return 0
	}
	return host.Uptime() - t.record.Began
}

func (t *Task) ended(outcome error) record {
	next := t.record.ended(t.step, outcome, time.Now())
	next.Duration, next.Warnings = t.elapsed(), t.warnings
	return next
}
