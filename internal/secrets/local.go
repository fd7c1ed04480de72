package secrets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/command"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	// Limit is the most that is read of a file or a command, and is cryptsetup's own.
	Limit       = 8 << 20
	commandTime = 30 * time.Second
	// commandNotFound is a shell's exit status.
	commandNotFound = 127
)

// Each error of Read completes a sentence that begins with the file or the command.
var (
	// ErrNoProgram may be cured by a package.
	ErrNoProgram = errors.New("cannot be started; check that its program is installed")
	// ErrNotAFile is for a pipe, a device or a directory.
	ErrNotAFile = errors.New("is not a regular file; use a command to read from a pipe or a device")
	// ErrTooLarge is for more than Limit.
	ErrTooLarge = fmt.Errorf("gives over %d MiB", Limit>>20)
)

// Read tries a secret's file or command once, and returns its value byte for byte. No
// error quotes the value, the command or anything that it has printed.
func Read(ctx context.Context, from userdata.Secret) (value string, err error) {
	if from.File != "" {
		value, err = readFile(from.File)
	} else {
		value, err = run(ctx, from.Command)
	}
	if len(value) > Limit {
		return "", ErrTooLarge
	}
	return value, err
}

func readFile(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return "", errors.New("does not exist yet")
	} else if err != nil {
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", ErrNotAFile
	}
	value, err := io.ReadAll(io.LimitReader(file, Limit+1))
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", errors.Unwrap(err))
	}
	return string(value), nil
}

func run(ctx context.Context, c userdata.Command) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTime)
	defer cancel()
	spec := command.Spec{Argv: c.Argv, Script: c.Script, DropErrors: true}
	if path, found := os.LookupEnv("PATH"); found { // which may have /snap/bin
		spec.Env = []string{"PATH=" + path}
	}
	process, output, err := spec.Start(ctx)
	if err != nil {
		return "", ErrNoProgram
	}
	defer output.Close()
	defer context.AfterFunc(ctx, func() { _ = syscall.Kill(-process.Pid, syscall.SIGKILL) })()
	var printed capped
	var state *os.ProcessState
	host.CopyWhile(&printed, output, func() { state, err = process.Wait() })
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be waited for: %w", err)
	case state.Success():
		return string(printed), nil
	case ctx.Err() != nil:
		return "", fmt.Errorf("did not end within %s", commandTime)
	case state.ExitCode() == commandNotFound:
		return "", ErrNoProgram
	default:
		return "", fmt.Errorf("ended with %s; run it by hand to see why, since its output is never shown", state)
	}
}

// capped keeps just enough to tell that there was more than Limit.
type capped []byte

func (c *capped) Write(p []byte) (int, error) {
	*c = append(*c, p[:min(len(p), Limit+1-len(*c))]...)
	return len(p), nil
}
