package systemd

import (
	"context"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"golang.org/x/sys/unix"
)

// ServiceRun is how long a service has stayed up.
type ServiceRun struct {
	// Up is the time since it last became active.
	Up time.Duration
	// Restarts counts those that systemd made by itself, since it was last told to start it.
	Restarts int
}

// ServiceRun returns the present run of an active service.
func (m *Manager) ServiceRun(ctx context.Context, name string) (ServiceRun, error) {
	var run ServiceRun
	err := m.call(ctx, "read the state of "+name, afterCall, func(conn *dbus.Conn) error {
		var now unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
			return err
		}
		entered, err := conn.GetUnitPropertyContext(ctx, name, "ActiveEnterTimestampMonotonic")
		if err != nil {
			return err
		}
		restarts, err := conn.GetServicePropertyContext(ctx, name, "NRestarts")
		if err != nil {
			return err
		}
		var since uint64
		if err := entered.Value.Store(&since); err != nil {
			return err
		}
		run.Up = max(0, time.Duration(now.Nano())-time.Duration(since)*time.Microsecond)
		return restarts.Value.Store(&run.Restarts)
	})
	return run, err
}
