package scripts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/shell"
)

// program is a user's script.
type program struct {
	shell.Script
	// key is the cloud-config key whose entries make the script, if any.
	key    string
	path   string
	prefix []string
	env    []string
}

func (p program) job(name, per, summary string) module.Job {
	return module.Job{Name: name, Per: per, Summary: summary, Input: p.Text, Script: true, Run: func(ctx context.Context, m *module.Machine) error {
		return runProgram(ctx, m, p, true)
	}}
}

// runInstalled runs a script that is someone else's to write.
func runInstalled(ctx context.Context, m *module.Machine, file string) error {
	text, err := os.ReadFile(m.Path(file))
	if errors.Is(err, os.ErrNotExist) {
		m.Logf("%s has been removed", file)
		return nil
	}
	if err != nil {
		return err
	}
	return runProgram(ctx, m, program{Script: shell.Script{Text: string(text)}, path: file}, false)
}

func runProgram(ctx context.Context, m *module.Machine, p program, install bool) error {
	marksName := "marks-" + module.Digest(p.path)[:16]
	marked := p.Mark(m.Path(path.Join(module.StateDir, marksName)))
	file := p.path
	// What is in /var/lib/cloud/scripts is read again at the next boot, so its marks
	// go in a copy. A script that looks for itself, perhaps to remove it, gets none.
	if marked.Text != p.Text && !module.IsUnder(file, module.InstanceDir) {
		if strings.Contains(p.Text, "$0") || strings.Contains(p.Text, "${0") || strings.Contains(p.Text, "BASH_SOURCE") {
			marked = shell.Marked{Text: p.Text}
		} else {
			file = path.Join(module.InstanceDir, "marked", strings.TrimPrefix(p.path, "/var/lib/cloud/"))
		}
	}
	// The script may be running still, or have left the only record of how it ended.
	if heading := "script " + module.Digest(p.Text) + "\n"; !m.Resumed() || !module.HoldsLines(m.Saved(marksName), heading) {
		if err := prepare(m, p, install, file, marked.Text); err != nil {
			return err
		}
		if err := m.Save(marksName, heading); err != nil {
			return err
		}
	}

	err := spawn(ctx, m, p, file)
	return conclude(m, p, marked, m.Saved(marksName), err)
}

func spawn(ctx context.Context, m *module.Machine, p program, file string) error {
	run := func(argv ...string) error {
		return m.Spawn(ctx, bootstrap.Command{Argv: slices.Concat(p.prefix, argv), Env: p.env, Dir: "/"})
	}
	needsExec := len(p.prefix) > 0 || strings.HasPrefix(p.Text, "\x7fELF")
	switch {
	case !needsExec && p.Interpreter() == nil:
		return run("/bin/sh", m.Path(file))
	case !needsExec:
		return run(m.ArgvOf(file)...)
	case unix.Access(m.Path(file), unix.X_OK) == nil:
		return run(m.Path(file))
	}
	// No interpreter can stand in for the kernel here, so a copy runs from outside the noexec mount.
	runnable := "/usr/local/lib/landfall-" + module.Digest(p.path)[:16]
	if err := m.Ensure(runnable, m.ReadFile(file), 0o700); err != nil {
		return fmt.Errorf("%s is on a noexec mount, and cannot be copied off it: %w", file, err)
	}
	err := run(m.Path(runnable))
	if ctx.Err() == nil { // or else it may have yet to start
		_ = m.Remove(runnable) // only root can read one that stays
	}
	return err
}

// prepare writes the script, and its marked form where that is another file.
func prepare(m *module.Machine, p program, install bool, file, markedText string) error {
	if words := p.Interpreter(); len(words) > 0 && len(p.prefix) == 0 && !m.Exists(words[0]) {
		if strings.HasSuffix(words[0], "\r") {
			return errors.New("the script has Windows line endings: save it with LF")
		}
		return fmt.Errorf("the script's interpreter %s is not installed: add it to the image or to packages", words[0])
	}
	if install && file != p.path {
		if err := m.Ensure(p.path, p.Text, 0o700); err != nil {
			return err
		}
	}
	if !install && file == p.path {
		return nil
	}
	return m.WriteFile(file, markedText, 0o700)
}

// conclude turns a script's marks and the way it ended into the step's result.
func conclude(m *module.Machine, p program, marked shell.Marked, marks string, err error) error {
	exit, exited := errors.AsType[*bootstrap.ExitError](err)
	killed := errors.Is(err, bootstrap.ErrInterrupted) || exited && exit.Signal != 0
	if err != nil && !exited && !killed {
		return err
	}
	// A shell that outlives its child for a moment reports the signal this way.
	const terminated = 128 + 15
	if shell.LastAct(marks) != shell.Nothing && (killed || exited && exit.Code == terminated) {
		err, exited = nil, false
	}

	status := 0
	if exited && !killed {
		status = exit.Code
	}
	for _, failure := range marked.Failures(marks, status) {
		m.Warnf(p.key+"_entry_failed", "%s %s", p.key, failure)
	}
	return err
}
