package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/systemd"
)

const rewriteEvery = 2 * time.Second

// Run does whatever a step is due: it picks up an attempt that was under way, or
// makes new ones. It returns when nothing more is due, or with Due still set when
// ctx ends or the machine is shutting down.
func (r *Runner) Run(ctx context.Context, step Step) Result {
	for goOn := true; ; {
		current, result := r.read(step)
		if !result.Due || !goOn || ctx.Err() != nil {
			r.report(step, result)
			return result
		}
		goOn = retry.Sleep(ctx, current.pause()) == nil && r.attempt(ctx, step, current)
	}
}

// Stop ends an attempt that an earlier Runner left running in this boot.
func (r *Runner) Stop(ctx context.Context, step Step) {
	if current, _ := r.read(step); current.State == Running && current.Boot == r.now.boot {
		task := r.newTask(step, current)
		task.resumed = true
		stopped, stop := context.WithCancelCause(ctx)
		stop(ErrStopped)
		err := task.run(stopped) // which finds the result of a command that has one
		task.stopCommands(ctx)
		r.conclude(ctx, task, err)
	}
}

// RunUnrecorded runs a step once, now, even during a shutdown, and keeps nothing
// but its log.
func (r *Runner) RunUnrecorded(ctx context.Context, step Step) Result {
	step.Per, step.Retries = PerBoot, 0
	begun := record{}.begun(step, r.now, rand.Uint64(), time.Now(), host.Uptime())
	r.report(step, begun.result(step, r.now))
	task := r.newTask(step, begun)
	task.duringShutdown = true
	task.log.Divide(begun.Since)
	result := task.ended(task.run(ctx)).result(Step{Text: step.Text, OnInterrupt: FailInterrupted}, r.now)
	task.removeFiles()
	r.report(step, result)
	return result
}

// attempt reports whether the attempt came to an end that is recorded.
func (r *Runner) attempt(ctx context.Context, step Step, previous record) bool {
	task := r.newTask(step, previous)
	if task.resumed = previous.State == Running; task.resumed {
		task.Progress("")
		if task.crashed() {
			if task.record.Crashes++; task.record.Crashes >= maxInterruptions {
				task.stopCommands(ctx)
				task.record.Interruptions = task.record.Crashes - 1
				return r.conclude(ctx, task, fmt.Errorf("%w: the agent or the machine went down in it", ErrInterrupted))
			}
			if !r.writeUntilDone(ctx, step, func() error { return r.write(step, task.record) }) {
				return false
			}
		}
	} else {
		task.record = previous.begun(step, r.now, rand.Uint64(), time.Now(), host.Uptime())
		if !r.writeUntilDone(ctx, step, func() error { return r.write(step, task.record) }) {
			return false
		}
		task.log.Divide(task.record.Since)
	}

	var err error
	if task.record.Digest == step.digest() {
		err = task.run(ctx)
	} else {
		task.stopCommands(ctx)
		err = fmt.Errorf("%w: the step changed while it was running", ErrInterrupted)
	}
	switch {
	case errors.Is(err, systemd.ErrShuttingDown):
		if !task.resumed && !task.launched {
			_ = r.write(step, record{ // if this fails, the step counts as interrupted
				key: previous.key, Instance: r.now.instance, Digest: step.digest(), Provisional: step.Provisional,
				State: Pending, Attempts: previous.Attempts, Interruptions: previous.Interruptions,
			})
		}
		return false
	case err != nil && ctx.Err() != nil && !errors.Is(context.Cause(ctx), ErrStopped):
		return false // left for the next Runner to pick up
	default:
		return r.conclude(ctx, task, err)
	}
}

// conclude records how an attempt ended.
func (r *Runner) conclude(ctx context.Context, task *Task, outcome error) bool {
	step := task.step
	// After a warning, this flush finds the hung disk and spares later commands the wait.
	flushed := step.CommandsOnly && len(task.warnings) == 0
	if step.Per != PerBoot && !r.config.NoFlush && !flushed && (outcome == nil || errors.Is(outcome, ErrReboot)) {
		warnings, err := r.flusher.flush(ctx, task.optionalMounts(), task.Progress)
		task.warnAll(warnings)
		outcome = cmp.Or(err, outcome)
	}
	recorded := r.writeUntilDone(ctx, step, func() error {
		if errors.Is(outcome, ErrReboot) {
			if granted, err := r.grantReboot(step); err != nil {
				return err
			} else if !granted {
				outcome = fmt.Errorf("asked for another reboot after %d, which is the limit", maxReboots)
			}
		} else if outcome == nil {
			if err := r.forgetReboots(step); err != nil {
				return err
			}
		}
		return r.write(step, task.ended(outcome))
	})
	if recorded {
		task.removeFiles()
	}
	return recorded
}

// writeUntilDone repeats a write to the journal until it works, so that the boot goes on
// by itself once someone has made room on the disk.
func (r *Runner) writeUntilDone(ctx context.Context, step Step, write func() error) bool {
	for {
		err := write()
		if err == nil {
			return true
		}
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			err = errno // without the name of a temporary file, which changes each time
		}
		r.report(step, Result{
			State: Failed, Code: "journal_unwritable", Due: true,
			Reason: fmt.Sprintf("cannot write the journal: %v; this is tried again until it works", err),
		})
		if retry.Sleep(ctx, rewriteEvery) != nil {
			return false
		}
	}
}

// run calls the step's Run within its time limit.
func (t *Task) run(ctx context.Context) (err error) {
	if limit := t.step.Timeout; limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit-t.elapsed(), timeoutError{limit})
		defer cancel()
	}
	defer func() {
		if problem := recover(); problem != nil {
			t.markActive(false)
			_, _ = fmt.Fprintf(t, "panic: %v\n%s", problem, debug.Stack())
			err = errors.New("a bug in the step made it panic; its log has the details")
		}
	}()
	t.markActive(true)
	err = t.step.Run(ctx, t)
	t.markActive(false)
	if err != nil && ctx.Err() != nil && !errors.Is(err, ErrReboot) {
		return context.Cause(ctx)
	}
	return err
}
