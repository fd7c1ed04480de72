// Package systemd owns Landfall's dealings with the service manager: readiness
// and watchdog notifications, jobs, and transient units.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/unit"
	godbus "github.com/godbus/dbus/v5"

	"github.com/landfall-agent/landfall/internal/retry"
)

// ErrShuttingDown means that a job was refused because the machine is going down.
var ErrShuttingDown = errors.New("the machine is shutting down")

const (
	// redialFor is how long systemd may stay out of reach, as it does while it
	// re-executes, before a call gives up.
	redialFor   = 30 * time.Second
	redialEvery = 100 * time.Millisecond
)

var errDisconnected = errors.New("systemd closed the connection")

// Manager talks to PID 1 over its private socket, which needs root and is there
// long before the system bus. It is safe for concurrent use.
//
// A connection is kept only while calls follow closely on each other. A lasting one
// would be sent every change of every unit.
type Manager struct{ spare atomic.Pointer[connection] }

// NewManager returns a Manager. It connects to nothing until it is used.
func NewManager() *Manager { return &Manager{} }

// UnitState is what systemd says of a unit, in its own words: for instance
// "loaded", "active" and "running".
type UnitState struct{ Load, Active, Sub string }

// Job is work that systemd has queued for a unit.
type Job struct {
	Unit string
	// Running is false while the job waits for others.
	Running bool
}

// Start starts a unit and waits until it has started.
func (m *Manager) Start(ctx context.Context, name string) error {
	return m.runJob(ctx, "start", name, (*dbus.Conn).StartUnitContext)
}

// Stop stops a unit and waits until it has stopped. One that does not exist has.
func (m *Manager) Stop(ctx context.Context, name string) error {
	err := m.runJob(ctx, "stop", name, (*dbus.Conn).StopUnitContext)
	if isError(err, "NoSuchUnit") {
		return nil
	}
	return err
}

// Restart starts a unit afresh and waits until it has started.
func (m *Manager) Restart(ctx context.Context, name string) error {
	return m.runJob(ctx, "restart", name, (*dbus.Conn).RestartUnitContext)
}

// TryRestart is Restart for a unit that is running, and leaves any other alone.
func (m *Manager) TryRestart(ctx context.Context, name string) error {
	return m.runJob(ctx, "restart", name, (*dbus.Conn).TryRestartUnitContext)
}

// Enqueue asks for a unit to be started, and does not wait for it.
func (m *Manager) Enqueue(ctx context.Context, name string) error {
	return m.enqueue(ctx, name, "replace")
}

// EnqueueAlone is Enqueue for a unit that is to start at once, without the units that
// it wants or is ordered after. Its order at shutdown is unchanged.
func (m *Manager) EnqueueAlone(ctx context.Context, name string) error {
	return m.enqueue(ctx, name, "ignore-dependencies")
}

// Reboot begins an orderly reboot, and does not wait for it.
func (m *Manager) Reboot(ctx context.Context) error {
	return m.enqueue(ctx, "reboot.target", "replace-irreversibly")
}

// Reload makes systemd read its unit files again, which is slow.
func (m *Manager) Reload(ctx context.Context) error {
	return m.call(ctx, "reload systemd", afterCall, func(conn *dbus.Conn) error { return conn.ReloadContext(ctx) })
}

// Unit returns the state of a unit. Load is "not-found" if there is none.
func (m *Manager) Unit(ctx context.Context, name string) (UnitState, error) {
	var state UnitState
	err := m.call(ctx, "read the state of "+name, afterCall, func(conn *dbus.Conn) error {
		units, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return err
		}
		if len(units) == 0 {
			return errors.New("not a valid unit name")
		}
		state = UnitState{Load: units[0].LoadState, Active: units[0].ActiveState, Sub: units[0].SubState}
		return nil
	})
	return state, err
}

// Jobs lists the jobs that have not finished.
func (m *Manager) Jobs(ctx context.Context) ([]Job, error) {
	var jobs []Job
	err := m.call(ctx, "list systemd's jobs", afterCall, func(conn *dbus.Conn) error {
		listed, err := conn.ListJobsContext(ctx)
		for _, job := range listed {
			jobs = append(jobs, Job{Unit: job.Unit, Running: job.Status == "running"})
		}
		return err
	})
	return jobs, err
}

// EscapePath returns the name, without a suffix, of the unit that stands for a path.
func EscapePath(path string) string { return unit.UnitNamePathEscape(path) }

func (m *Manager) enqueue(ctx context.Context, name, mode string) error {
	return m.call(ctx, "start "+name, afterCall, func(conn *dbus.Conn) error {
		_, err := conn.StartUnitContext(ctx, name, mode, nil)
		return err
	})
}

type jobMethod func(conn *dbus.Conn, ctx context.Context, name, mode string, result chan<- string) (int, error)

func (m *Manager) runJob(ctx context.Context, verb, name string, method jobMethod) error {
	return m.call(ctx, verb+" "+name, afterCall, func(conn *dbus.Conn) error {
		result := make(chan string, 1) // an unread result would block the connection
		if _, err := method(conn, ctx, name, "replace", result); err != nil {
			return err
		}
		alive := time.NewTicker(time.Second)
		defer alive.Stop()
		for {
			select {
			case outcome := <-result:
				if outcome != "done" && outcome != "skipped" {
					return fmt.Errorf("its job ended as %q; see journalctl -u %s", outcome, name)
				}
				return nil
			case <-alive.C:
				if !conn.Connected() {
					return errDisconnected
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	})
}

// call runs do, and again if the connection is lost.
func (m *Manager) call(ctx context.Context, action string, linger time.Duration, do func(*dbus.Conn) error) error {
	var giveUp time.Time
	for {
		lost, err := m.callOnce(ctx, linger, do)
		if lost && giveUp.IsZero() {
			giveUp = time.Now().Add(redialFor)
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return fmt.Errorf("cannot %s: %w", action, context.Cause(ctx))
		case isError(err, "TransactionIsDestructive"), isError(err, "ShuttingDown"):
			return fmt.Errorf("cannot %s: %w", action, ErrShuttingDown)
		case !lost || time.Now().After(giveUp):
			return fmt.Errorf("cannot %s: %w", action, err)
		}
		_ = retry.Sleep(ctx, redialEvery) // the next try sees that ctx has ended
	}
}

func isError(err error, name string) bool {
	refusal, ok := errors.AsType[godbus.Error](err)
	return ok && strings.HasSuffix(refusal.Name, "."+name)
}
