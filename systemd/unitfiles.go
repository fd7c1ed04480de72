package systemd

import (
	"context"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Enable makes the links that a unit's [Install] section asks for. It starts nothing.
func (m *Manager) Enable(ctx context.Context, name string) error {
	return m.call(ctx, "enable "+name, afterCall, func(conn *dbus.Conn) error {
		if _, _, err := conn.EnableUnitFilesContext(ctx, []string{name}, false, false); err != nil {
			return err
		}
		return conn.ReloadContext(ctx)
	})
}

// Disable removes those links. It stops nothing.
func (m *Manager) Disable(ctx context.Context, name string) error {
	return m.call(ctx, "disable "+name, afterCall, func(conn *dbus.Conn) error {
		if _, err := conn.DisableUnitFilesContext(ctx, []string{name}, false); err != nil {
			return err
		}
		return conn.ReloadContext(ctx)
	})
}

// ReloadOrRestart has a unit read its settings again, or starts it afresh if it
// cannot, and waits for that.
func (m *Manager) ReloadOrRestart(ctx context.Context, name string) error {
	return m.runJob(ctx, "reload", name, (*dbus.Conn).ReloadOrRestartUnitContext)
}

// Revive restarts a unit in any state, also one that has been started too often. It does not wait.
func (m *Manager) Revive(ctx context.Context, name string) error {
	return m.call(ctx, "restart "+name, afterCall, func(conn *dbus.Conn) error {
		if err := conn.ResetFailedUnitContext(ctx, name); err != nil {
			return err
		}
		_, err := conn.RestartUnitContext(ctx, name, "replace", nil)
		return err
	})
}
