package systemd

import (
	"context"
	"errors"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Transient describes a service that exists only while it runs. It waits for no
// other unit, so it can be started at any point of the boot.
type Transient struct {
	// Name ends in ".service".
	Name        string
	Description string
	// Argv is visible to every local user, and its first word is an absolute path.
	Argv []string
	// StopTimeout is the time between SIGTERM and SIGKILL when the unit is stopped.
	StopTimeout time.Duration
	// StopsAfter names units that a shutdown stops before this one.
	StopsAfter []string
	// DuringShutdown lets the unit start while the machine shuts down. The
	// shutdown then does not stop it in order, and only kills it at the end.
	DuringShutdown bool
}

// StartTransient starts a transient service, and does not wait for it. It
// succeeds if a unit of that name is already there.
func (m *Manager) StartTransient(ctx context.Context, service Transient) error {
	properties := []dbus.Property{
		dbus.PropDescription(service.Description),
		dbus.PropExecStart(service.Argv, true),
		property("DefaultDependencies", false),
		property("CollectMode", "inactive-or-failed"),
		property("IgnoreOnIsolate", true),
		property("IgnoreSIGPIPE", false),
		property("TasksMax", ^uint64(0)),
		property("TimeoutStopUSec", uint64(service.StopTimeout.Microseconds())),
	}
	if !service.DuringShutdown {
		properties = append(properties,
			dbus.PropConflicts("shutdown.target"),
			dbus.PropBefore(append([]string{"shutdown.target"}, service.StopsAfter...)...))
	}
	return m.call(ctx, "start "+service.Name, afterCommand, func(conn *dbus.Conn) error {
		_, err := conn.StartTransientUnitContext(ctx, service.Name, "replace", properties, nil)
		if isError(err, "UnitExists") {
			return nil
		}
		return err
	})
}

// Generation returns a text that changes with what systemd gives a new service: when its
// environment is edited, and when it reloads. It fails before systemd 250.
func (m *Manager) Generation(ctx context.Context) (string, error) {
	var generation string
	err := m.call(ctx, "read systemd's settings", afterCommand, func(conn *dbus.Conn) error {
		loaded, err := conn.GetManagerProperty("UnitsLoadTimestampMonotonic")
		if err != nil {
			return err
		}
		environment, err := conn.GetManagerProperty("Environment")
		if err == nil {
			generation = loaded + environment
		}
		return err
	})
	return generation, err
}

// Redescribe gives a transient service another description. It fails unless the service
// is running, and is not about to be stopped.
func (m *Manager) Redescribe(ctx context.Context, name, description string) error {
	return m.call(ctx, "describe "+name, afterCommand, func(conn *dbus.Conn) error {
		units, err := conn.ListUnitsByNamesContext(ctx, []string{name})
		if err != nil {
			return err
		}
		if len(units) == 0 || units[0].ActiveState != "active" || units[0].JobId != 0 {
			return errors.New("it is stopping, or has stopped")
		}
		return conn.SetUnitPropertiesContext(ctx, name, true, dbus.PropDescription(description))
	})
}

func property(name string, value any) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}
