package volumes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

// localMountWait is how long the boot waits for a bind or tmpfs mount, which may
// depend on a disk that is missing.
const localMountWait = 10 * time.Second

// mountBySystemd mounts what is not a disk. systemd knows the helpers, waits for
// the network, and keeps a FUSE daemon alive when the agent restarts.
func (w *worker) mountBySystemd(ctx context.Context) error {
	if !w.early {
		w.list(entry{source: w.Device, target: w.Path, kind: w.Type, options: w.Options})
		if w.system.isMounted(w.Path) {
			return nil
		}
	}
	// The network is not declared up until the volumes have had their first try.
	wait := localMountWait
	if strings.Contains(w.Device, ":") || strings.HasPrefix(w.Device, "//") || slices.Contains(w.Options, "_netdev") {
		wait = 0
	}
	if slices.ContainsFunc(w.Options, followsScripts) && !w.lost && !w.early {
		w.update(func() { w.lacking = true })
	}
	slow := time.AfterFunc(wait, func() {
		w.update(func() {
			if !w.mounted && !w.tried {
				w.tried = true
				w.become(status.Waiting, string(mount.Busy), "systemd is mounting it; see systemctl list-jobs")
			}
		})
	})
	defer slow.Stop()
	if w.early {
		return w.mountDirectly(ctx)
	}
	unit := mountUnit(w.unitPath())
	if err := w.load(ctx, unit); err != nil {
		return err
	}
	return w.system.units.Start(ctx, unit)
}

// IsUnderway reports whether a volume's first mount has yet to succeed or fail, as one
// over the network may long after Settle.
func (m *Manager) IsUnderway(name string) bool {
	v := m.named(name)
	return v != nil && m.holds(v.underway)
}

func (v *volume) underway() bool {
	switch {
	case v.decided || slices.ContainsFunc(v.Options, followsScripts):
		return false
	case v.above != nil && !v.above.mounted:
		return v.above.underway()
	default:
		return true
	}
}

// followsScripts reports whether an option has systemd mount only after the scripts.
func followsScripts(option string) bool {
	key, unit, _ := strings.Cut(option, "=")
	return (key == "x-systemd.after" || key == "x-systemd.requires") &&
		slices.Contains([]string{"cloud-final.service", "cloud-init.target", "landfall-ready.target"}, unit)
}
