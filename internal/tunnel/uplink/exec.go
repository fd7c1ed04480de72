package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// outputGrace is how long a child left in the background may keep the output open
// without writing to it.
const outputGrace = time.Second

// remoteCommand is an exec or a shell, and what the operator sends it.
type remoteCommand struct {
	request        tunnel.Request
	input          io.ReadCloser
	resized        <-chan tunnel.Window
	stdout, stderr io.Writer
	// detached is closed once the command has to go on without its operator.
	detached <-chan struct{}
}

// run runs the command as a child of this process.
func (c remoteCommand) run(ctx context.Context) (int, error) {
	if c.request.Op == tunnel.OpShell {
		return runShell(ctx, c)
	}
	return execute(ctx, c.request.Argv, c.input, c.stdout, c.stderr)
}

// execute runs a command, and returns its exit status as a shell would give it.
// If ctx ends first, the command's process group is killed.
func execute(ctx context.Context, argv []string, input io.ReadCloser, out, errOut io.Writer) (int, error) {
	if len(argv) == 0 {
		return 0, tunnel.Problemf(tunnel.CodeInvalid, "there is no command to run")
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = "/"
	cmd.Env = []string{searchPath, "HOME=/root", "USER=root", "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	var copies sync.WaitGroup
	defer copies.Wait()
	stdout, err := newOutput(&copies, out)
	if err != nil {
		return 0, err
	}
	defer stdout.finish()
	stderr, err := newOutput(&copies, errOut)
	if err != nil {
		return 0, err
	}
	defer stderr.finish()
	cmd.Stdout, cmd.Stderr = stdout.writer, stderr.writer
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return 0, err
	}

	if err := cmd.Start(); err != nil {
		_, _ = fmt.Fprintln(stderr.writer, err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return 127, nil
		}
		return 126, nil
	}
	defer input.Close()
	copies.Go(func() {
		_, _ = io.Copy(stdin, input) // a command need not read its input
		_ = stdin.Close()
		_ = input.Close()
	})
	return waitForExit(cmd)
}

func waitForExit(cmd *exec.Cmd) (int, error) {
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if wait := cmd.ProcessState.Sys().(syscall.WaitStatus); wait.Signaled() {
		return 128 + int(wait.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// output is a pipe or a terminal from a command. Unlike with exec.Cmd's WaitDelay, time spent
// waiting on a slow reader does not count against what is left in it.
type output struct {
	reader, writer *os.File
	exited         atomic.Bool
}

func newOutput(copies *sync.WaitGroup, to io.Writer) (*output, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	return copyOutput(copies, reader, writer, to), nil
}

func copyOutput(copies *sync.WaitGroup, reader, writer *os.File, to io.Writer) *output {
	o := &output{reader: reader, writer: writer}
	copies.Go(func() {
		defer reader.Close()
		_, _ = io.Copy(to, o) // ends at the grace, or when the operator has gone
	})
	return o
}

func (o *output) Read(buffer []byte) (int, error) {
	for {
		if o.exited.Load() {
			_ = o.reader.SetReadDeadline(time.Now().Add(outputGrace))
		}
		// On a starved machine the grace can pass before the pipe is even looked at.
		if n, err := o.reader.Read(buffer); !errors.Is(err, os.ErrDeadlineExceeded) || !o.holdsData() {
			return n, err
		}
	}
}

func (o *output) holdsData() bool {
	var unread int
	_ = control(o.reader, func(fd int) (err error) {
		unread, err = unix.IoctlGetInt(fd, unix.TIOCINQ)
		return err
	})
	return unread > 0
}

func (o *output) finish() {
	_ = o.writer.Close()
	o.exited.Store(true)
	_ = o.reader.SetReadDeadline(time.Now().Add(outputGrace))
}
