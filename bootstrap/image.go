package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/command"
	"github.com/landfall-agent/landfall/internal/mask"
)

// CodeBaked is the code of a step that is done because the image has its work.
const CodeBaked = "step_baked"

const bakedReason = "the image has done it"

// ImageHas reports whether a new instance with this StateDir would find the step done.
// It changes nothing.
func ImageHas(stateDir string, step Step) (bool, error) {
	j, err := openJournal(stateDir, imageJournalDir, epoch{})
	if errors.Is(err, fs.ErrNotExist) {
		return step.Baked, nil
	} else if err != nil {
		return false, err
	}
	known := j.records[key{kindStep, step.Name}]
	return step.Baked || step.Per == PerImage && known.State == Done && known.Digest == step.digest(), nil
}

// execChild is Exec under Config.NoUnits.
func (t *Task) execChild(ctx context.Context, c Command) error {
	secrets, err := t.secrets(ctx)
	if err != nil {
		return err
	}
	process, output, err := command.Spec{Argv: c.Argv, Script: c.Script, Env: slices.Concat(c.Env, secrets.Env), Dir: c.Dir, User: c.User}.Start(ctx)
	if err != nil {
		return err
	}
	defer output.Close()
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-process.Pid, syscall.SIGKILL) })()
	var state *os.ProcessState
	masked := mask.NewWriter(t.log, secrets.Masked)
	host.CopyWhile(masked, output, func() { state, err = process.Wait() })
	_ = masked.Flush() // no log fails
	switch {
	case err != nil:
		return fmt.Errorf("cannot wait for the command: %w", err)
	case state.Success():
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case state.Exited():
		return &ExitError{Code: state.ExitCode()}
	}
	return &ExitError{Signal: state.Sys().(syscall.WaitStatus).Signal()}
}
