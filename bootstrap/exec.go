package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/host/command"
)

// checkEvery is how soon a supervisor that died without a word is noticed.
const checkEvery = time.Second

// Command is a program or a script for Task.Exec.
type Command struct {
	Argv []string
	// Script is used when Argv is empty. Unless it begins with "#!" it is a shell
	// script that stops at its first error.
	Script string
	// Env holds NAME=value. HOME, USER, LOGNAME, SHELL and PATH are set already.
	Env []string
	// Dir defaults to the home of User, or to "/" without one.
	Dir  string
	User string
	// Tee names a file that the output is appended to as well, up to 64 MiB. No link
	// that another user could have made is followed to it.
	Tee string
}

// Exec runs a command in a transient unit of its own, with no standard input and
// with its output in the step's log. It returns when the
// command's main process has ended; daemons that it started stay. A failure is an
// *ExitError, ErrInterrupted, or the reason why the command could not start.
func (t *Task) Exec(ctx context.Context, c Command) error {
	if t.runner.config.NoUnits {
		return t.execChild(ctx, c)
	}
	job, err := t.newJob(c)
	if err != nil {
		return err
	}
	if outcome, found := job.outcome(); found {
		return t.accept(outcome)
	}
	if !t.sameBoot() {
		return fmt.Errorf("%w: the machine went down while it was running", ErrInterrupted)
	}
	t.markActive(false)
	defer t.markActive(true)
	err = t.await(ctx, job)
	if err != nil && ctx.Err() != nil {
		cause := context.Cause(ctx)
		if _, late := errors.AsType[timeoutError](cause); late || errors.Is(cause, ErrStopped) || errors.Is(cause, context.DeadlineExceeded) {
			if outcome, found := job.outcome(); found { // it ended just in time
				return t.accept(outcome)
			}
			t.stop(ctx, job.dir)
		}
		return cause
	}
	return err
}

func (t *Task) accept(result outcome) error {
	t.warnAll(result.Warnings)
	return result.err()
}

func (t *Task) newJob(c Command) (job, error) {
	spec := command.Spec{Argv: c.Argv, Script: c.Script, Env: c.Env, Dir: c.Dir, User: c.User}
	text, err := json.Marshal([]any{c.Argv, c.Script, c.User})
	if err != nil {
		return job{}, err
	}
	t.repeats[string(text)]++
	name := fmt.Sprintf("%s%.4x", t.prefix(), sha256.Sum256(fmt.Append(text, t.repeats[string(text)])))
	j := job{
		dir:   filepath.Join(t.jobsDir(), name),
		order: order{Version: jobVersion, Command: spec, Logs: []string{string(t.log)}},
	}
	if c.Tee != "" {
		j.order.Logs = append(j.order.Logs, c.Tee)
	}
	if t.step.Per != PerBoot {
		j.order.Keep = filepath.Join(t.outcomesDir(), name)
		j.order.Optional, j.order.Hung = t.optionalMounts(), t.runner.flusher.hungPaths()
	}
	return j, nil
}

func (t *Task) jobsDir() string     { return filepath.Join(t.runner.config.RunDir, "jobs") }
func (t *Task) outcomesDir() string { return filepath.Join(t.runner.config.StateDir, "outcomes") }

// prefix begins the name of every job of this attempt. It is fit for a unit's name.
func (t *Task) prefix() string {
	name := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, t.step.Name)
	return fmt.Sprintf("%.80s-%.6x", name, sha256.Sum256(fmt.Append(nil, t.step.Name, t.record.Attempt)))
}

// await starts a job, unless a supervisor has taken it, and waits for its outcome.
func (t *Task) await(ctx context.Context, j job) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	bell, err := j.prepare()
	if err != nil {
		return fmt.Errorf("cannot prepare the command: %w", err)
	}
	defer bell.Close()
	defer context.AfterFunc(ctx, func() { _ = bell.Close() })()
	if !j.taken() {
		secrets, err := t.secrets(ctx)
		if err != nil {
			return err
		}
		// An earlier Runner may have left the FIFO, which the supervisor then reads.
		if _, err := os.Stat(j.file(secretsFile)); err == nil || len(secrets.Env)+len(secrets.Masked) > 0 {
			offer, err := j.offer(secrets)
			if err != nil {
				return fmt.Errorf("cannot hand the command its secrets: %w", err)
			}
			defer offer.Close()
		}
		if err := t.startUnit(ctx, j); err != nil {
			return err
		}
	}
	t.launched = true

	for gone := false; ; {
		if outcome, found := j.outcome(); found {
			return t.accept(outcome)
		} else if gone {
			return fmt.Errorf("%w: its unit was killed", ErrInterrupted)
		}
		_ = bell.SetReadDeadline(time.Now().Add(checkEvery))
		_, err := bell.Read(make([]byte, 1))
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if reason, err := os.ReadFile(j.file(stalledFile)); err == nil {
			t.Progress(string(reason))
		}
		gone = err != nil && t.abandoned(ctx, j)
	}
}

// stopCommands ends the attempt's commands that are still running.
func (t *Task) stopCommands(ctx context.Context) {
	for _, dir := range t.filesIn(t.jobsDir()) {
		if _, ended := (job{dir: dir}).outcome(); !ended {
			t.stop(ctx, dir)
		}
	}
}

func (t *Task) removeFiles() {
	for _, path := range append(t.filesIn(t.jobsDir()), t.filesIn(t.outcomesDir())...) {
		_ = os.RemoveAll(path) // no later attempt has the same names
	}
}

func (t *Task) filesIn(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), t.prefix()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}
