package uplink

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/systemd"
)

// CommandsDir is the agent's Units.Dir.
const CommandsDir = host.RunDir + "/remote"

// unitStartTimeout bounds the wait for a command's supervisor.
const unitStartTimeout = 30 * time.Second

// Units gives each remote command a transient unit, in which it outlasts the agent and the tunnel.
type Units struct {
	// Start is systemd.Manager.StartTransient.
	Start func(context.Context, systemd.Transient) error
	// Supervisor is a command that calls Supervise with one further argument.
	Supervisor []string
	// Dir gets a directory for each command.
	Dir string
	// Warn and Withdraw show in the status what runs with no operator.
	Warn, Withdraw func(status.Warning)
}

func unitName(id string) string { return "landfall-remote-" + id + ".service" }

// runInUnit runs a command until it ends or its stream does. An operator who leaves
// ends the command. One who is cut off does not, since it may be half-way through an upgrade.
func (s *session) runInUnit(agent, stream context.Context, command remoteCommand) (int, error) {
	id := strings.ToLower(rand.Text()[:10])
	ctx, cancel := context.WithCancel(stream)
	defer cancel()
	defer context.AfterFunc(agent, cancel)()
	conn, supervisor, err := s.Units.launch(ctx, id, command.request.Op)
	if err != nil {
		s.Units.forget(id)
		return 0, fmt.Errorf("cannot start a unit for the command, so it was not run: %w", err)
	}
	defer conn.Close()
	defer func() { _ = supervisor.Release() }()

	code, err := relay(ctx, tunnel.NewStream(conn), command)
	interrupted := tunnel.CodeOf(err) == tunnel.CodeNotConnected || err != nil && (ctx.Err() != nil || s.cutOff())
	detached := interrupted && (agent.Err() != nil || s.cutOff()) && (agent.Err() == nil || !s.Stopping())
	if err != nil && !detached {
		_ = supervisor.Signal(syscall.SIGTERM) // it may have ended
	}
	s.workers.Go(func() {
		// An ordinary end takes the unit a moment.
		if retry.Sleep(agent, lookAtUnitEvery) == nil && s.Units.show(agent, id) && !detached {
			s.Units.forget(id)
		}
	})
	switch {
	case detached:
		return 0, tunnel.Problemf(tunnel.CodeDetached, "the agent is stopping or restarting, and the command goes on as %s; "+
			"for the rest of its output and its exit code, run `agent remote %s` on the node, through exec if you like", unitName(id), id)
	case interrupted && agent.Err() != nil:
		return 0, errors.New("the command was ended, because the machine is shutting down")
	case interrupted:
		return 0, fmt.Errorf("the command's unit was stopped or killed; see journalctl -u %s", unitName(id))
	}
	return code, err
}

func (s *session) cutOff() bool {
	select {
	case <-s.mux.Closed():
		return true
	default:
		return false
	}
}

// launch starts a supervisor, and returns once it has called.
func (u *Units) launch(ctx context.Context, id, op string) (*net.UnixConn, *os.Process, error) {
	dir := filepath.Join(u.Dir, id)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, nil, err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: filepath.Join(dir, socketFile)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	ctx, cancel := context.WithTimeout(ctx, unitStartTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	// The command itself goes through the socket, since every user can read a unit.
	err = u.Start(ctx, systemd.Transient{
		Name: unitName(id), Description: "Landfall remote " + op, Argv: append(slices.Clone(u.Supervisor), dir), StopTimeout: 2 * hangUpGrace,
		// An operator may have come to see why a shutdown hangs.
		DuringShutdown: true,
	})
	if err != nil {
		return nil, nil, err
	}
	conn, err := listener.AcceptUnix()
	if err != nil {
		return nil, nil, fmt.Errorf("it did not come up; see journalctl -u %s", unitName(id))
	}
	var peer *unix.Ucred
	err = control(conn, func(fd int) (err error) {
		peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		return err
	})
	var supervisor *os.Process
	if err == nil {
		supervisor, err = os.FindProcess(int(peer.Pid))
	}
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, supervisor, nil
}

// relay plays the controller to a supervisor.
func relay(ctx context.Context, supervisor *tunnel.Stream, command remoteCommand) (int, error) {
	var senders sync.WaitGroup
	defer senders.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A send that fails closes the stream, which Collect reports.
	_ = supervisor.Send(command.request)
	senders.Go(func() {
		// Input that was cut short gets no end, or the command would take it for the whole.
		if _, err := io.Copy(supervisor.Writer(tunnel.KindData), command.input); err == nil {
			_ = supervisor.WriteFrame(tunnel.KindEOF, nil)
		}
	})
	senders.Go(func() {
		for {
			select {
			case window := <-command.resized:
				size, _ := json.Marshal(window) // two numbers
				_ = supervisor.WriteFrame(tunnel.KindResize, size)
			case <-ctx.Done():
				return
			}
		}
	})
	senders.Go(func() {
		<-ctx.Done()
		_ = supervisor.Close()
		_ = command.input.Close()
	})
	return supervisor.Collect(command.stdout, command.stderr)
}

// list returns the commands of this boot whose directories are still there.
func (u *Units) list() (ids []string) {
	entries, _ := os.ReadDir(u.Dir) // it is made for the first command
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

func (u *Units) forget(id string) {
	_ = os.RemoveAll(filepath.Join(u.Dir, id)) // the next boot does it otherwise
}

// show keeps a warning in the status while a command's unit runs, and reports whether that has ended.
func (u *Units) show(ctx context.Context, id string) bool {
	dir := filepath.Join(u.Dir, id)
	if !isSupervised(dir) {
		return true
	}
	warning := status.Warning{Code: "remote_command_running", Message: fmt.Sprintf(
		"a remote command, or what it left in the background, runs with no operator; see `systemctl status %s`, or wait for it with `agent remote %s`", unitName(id), id)}
	u.Warn(warning)
	for isSupervised(dir) {
		if retry.Sleep(ctx, lookAtUnitEvery) != nil {
			return false
		}
	}
	u.Withdraw(warning)
	return true
}
