package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// What a command's directory holds. Its supervisor has a lock on the directory itself.
const (
	socketFile = "socket"
	// outputFile has what could not be sent to the operator.
	outputFile = "output"
	exitFile   = "exit"
)

const (
	// detachedLimit ends a command that has lost its operator, and may be waiting for them.
	detachedLimit = time.Hour
	// keptOutput bounds outputFile, which is in memory.
	keptOutput      = 1 << 20
	lookAtUnitEvery = 500 * time.Millisecond
)

// Supervise is the main process of a remote command's unit. It takes the command from the
// agent, and stays until all that it started has ended. The end of ctx ends the command.
func Supervise(ctx context.Context, dir string) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(dir, socketFile))
	if err != nil {
		return err
	}
	err = serveCommand(ctx, dir, tunnel.NewStream(conn))
	// systemd would kill what is left in the background, such as tmux or a FUSE mount.
	for pauses := (retry.Backoff{First: 20 * time.Millisecond, Max: 2 * time.Second}); hasCompany(unitName(filepath.Base(dir))); {
		time.Sleep(pauses.Next()) // a stop of the unit ends the others
	}
	return err
}

// hasCompany reports whether this process shares its unit with others.
func hasCompany(unit string) bool {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, group, _ := strings.Cut(strings.TrimSpace(line), ":/")
		if filepath.Base(group) != unit {
			continue
		}
		for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/systemd"} { // cgroup v2 and v1
			if pids, err := os.ReadFile(filepath.Join(root, group, "cgroup.procs")); err == nil {
				return len(strings.Fields(string(pids))) > 1
			}
		}
	}
	return false
}

func serveCommand(ctx context.Context, dir string, agent *tunnel.Stream) error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer agent.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attached, detach := context.WithCancel(context.WithoutCancel(ctx))
	defer detach()
	input, feed := io.Pipe()
	defer input.Close()
	resized, rest := make(chan tunnel.Window, 1), &remainder{path: filepath.Join(dir, outputFile)}
	command := remoteCommand{
		input: input, resized: resized, detached: attached.Done(),
		stdout: orElse{agent.Writer(tunnel.KindData), rest}, stderr: orElse{agent.Writer(tunnel.KindStderr), rest},
	}
	if err := agent.Receive(&command.request); err != nil {
		return fmt.Errorf("the agent sent no command: %w", err)
	}
	helpers.Go(func() {
		defer detach()
		receiveInput(agent, feed, resized)
	})
	helpers.Go(func() {
		keepAlive(attached, agent)
		detach()
		if retry.Sleep(ctx, detachedLimit) == nil {
			_, _ = fmt.Fprintf(rest, "\nthe command is ended, after %s with no operator\n", detachedLimit)
			cancel()
		}
	})

	code, err := command.run(ctx)
	_ = input.Close()
	result := tunnel.Result{ExitCode: code, Problem: tunnel.AsProblem(err, tunnel.CodeFailed)}
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, exitFile), []byte(strconv.Itoa(code)+"\n"), 0o600)
	}
	if agent.Send(result) == nil {
		// The agent closes first. If its input failed here, it would drop the output that it has yet to read.
		<-attached.Done()
	}
	return err
}

// orElse writes to the second what the first does not take.
type orElse struct{ first, second io.Writer }

func (w orElse) Write(data []byte) (int, error) {
	if n, err := w.first.Write(data); err != nil {
		_, _ = w.second.Write(data[n:])
	}
	return len(data), nil
}

// remainder keeps output in a file. It never fails, since a broken pipe would end the command.
type remainder struct {
	path string
	mu   sync.Mutex
	size int
}

func (r *remainder) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size > keptOutput {
		return len(data), nil
	}
	if file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
		_, _ = file.Write(data)
		if r.size += len(data); r.size > keptOutput {
			_, _ = fmt.Fprintf(file, "\nonly %d MiB of the output is kept\n", keptOutput>>20)
		}
		_ = file.Close()
	}
	return len(data), nil
}

func isSupervised(dir string) bool {
	lock, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Await copies out what a remote command has printed since it lost its operator,
// until it ends, and returns its exit status.
func Await(ctx context.Context, dir string, out io.Writer) (int, error) {
	if _, err := os.ReadDir(dir); errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("this boot has kept no remote command %s", filepath.Base(dir))
	} else if err != nil {
		return 0, err
	}
	for shown := 0; ; {
		// In this order, so that nothing can follow what is read last.
		supervised := isSupervised(dir)
		exit, _ := os.ReadFile(filepath.Join(dir, exitFile))
		output, _ := os.ReadFile(filepath.Join(dir, outputFile))
		n, err := out.Write(output[min(shown, len(output)):])
		if shown += n; err != nil {
			return 0, err
		}
		var code int
		if _, err := fmt.Sscan(string(exit), &code); err == nil {
			return code, nil
		}
		if !supervised {
			return 0, fmt.Errorf("the command has left no exit code; see journalctl -u %s", unitName(filepath.Base(dir)))
		}
		if err := retry.Sleep(ctx, lookAtUnitEvery); err != nil {
			return 0, err
		}
	}
}
