package module

import "context"

// RestartIfActive has a running service read its settings again. It does not
// wait: the restart may be ordered after this very step.
func (m *Machine) RestartIfActive(ctx context.Context, unit string) error {
	if state, err := m.Unit(ctx, unit); err != nil || state.Active != "active" {
		return err
	}
	return m.Run(ctx, "systemctl", "--no-block", "try-restart", "--", unit)
}

// Systemctl first labels the files that the unit is about to read.
func (m *Machine) Systemctl(ctx context.Context, verb, unit string) error {
	if err := m.Relabel(ctx); err != nil {
		return err
	}
	return m.Run(ctx, "systemctl", verb, "--", unit)
}

func (m *Machine) EnableAndRestart(ctx context.Context, unit string) error {
	if err := m.Systemctl(ctx, "enable", unit); err != nil {
		return err
	}
	return m.Systemctl(ctx, "restart", unit)
}
