package module

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/systemd"
)

// Units is what jobs ask of a *systemd.Manager.
type Units interface {
	Unit(ctx context.Context, name string) (systemd.UnitState, error)
	Start(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	ReloadOrRestart(ctx context.Context, name string) error
	Revive(ctx context.Context, name string) error
	Enable(ctx context.Context, name string) error
	Disable(ctx context.Context, name string) error
}

// Manage applies verbs, such as Units.Start, to a unit, up to the first that fails. It
// first labels the files that the unit is about to read. As for systemctl, a name
// without a type is a service's.
func (m *Machine) Manage(ctx context.Context, unit string, verbs ...func(Units, context.Context, string) error) error {
	if err := m.Relabel(ctx); err != nil {
		return err
	}
	if !slices.Contains(strings.Fields(".service .socket .target .timer .path"), path.Ext(unit)) {
		unit += ".service"
	}
	for _, verb := range verbs {
		if err := verb(m.System, ctx, unit); err != nil {
			return err
		}
	}
	return nil
}

// RestartIfStarted has a service read its settings again, if it has had its turn: it may also
// be starting with the old ones, or failing for want of the new. It does not wait, as the
// restart may be ordered after this very step.
func (m *Machine) RestartIfStarted(ctx context.Context, unit string) error {
	if state, err := m.Unit(ctx, unit); err != nil || state.Active == "inactive" {
		return err
	}
	return m.Manage(ctx, unit, Units.Revive)
}
