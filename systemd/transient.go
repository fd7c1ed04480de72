package systemd

import (
	"context"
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

func property(name string, value any) dbus.Property {
	return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
}
