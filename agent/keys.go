package agent

import (
	"context"
	"slices"

	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
)

// keepOwnersKeys lets the owner of a home log in whenever its volume has gone, be
// it lost or drained. Until logins open, the boot's own steps see to that.
func (d *daemon) keepOwnersKeys(ctx context.Context) {
	var seen []bool
	changed := func(f *facts) bool {
		var mounted []bool
		for _, volume := range f.volumes {
			mounted = append(mounted, volume.State == status.Mounted)
		}
		if !f.released[loginGate] && f.drain.State == "" || slices.Equal(mounted, seen) {
			return false
		}
		seen = mounted
		return true
	}
	for d.board.until(ctx, changed) == nil {
		if err := modules.SyncSpareKeys(ctx, d.setup.env); err != nil && ctx.Err() == nil {
			d.warn("spare_keys_failed", "the owner of a missing home may be unable to log in: %v", err)
		}
	}
}
