package volumes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

// localPatience is how long the boot waits for a bind or tmpfs mount, which may
// depend on a disk that is missing.
const localPatience = 10 * time.Second

// mountBySystemd mounts what is not a disk. systemd knows the helpers, waits for
// the network, and keeps a FUSE daemon alive when the agent restarts.
func (t *tending) mountBySystemd(ctx context.Context) error {
	t.list(entry{source: t.Device, target: t.Path, kind: t.Type, options: t.Options})
	if isMounted(t.Path) {
		return nil
	}
	// The network is not declared up until the volumes have had their first try.
	patience := localPatience
	if strings.Contains(t.Device, ":") || strings.HasPrefix(t.Device, "//") || slices.Contains(t.Options, "_netdev") {
		patience = 0
	}
	slow := time.AfterFunc(patience, func() {
		t.update(func() {
			if !t.mounted && !t.tried {
				t.tried = true
				t.become(status.Waiting, string(mount.Busy), "systemd is mounting it; see systemctl list-jobs")
			}
		})
	})
	defer slow.Stop()
	unit := mountUnit(t.unitPath())
	if err := t.load(ctx, unit); err != nil {
		return err
	}
	return t.options.Systemd.Start(ctx, unit)
}

// Underway returns a volume whose first mount has yet to succeed or fail, as one over
// the network may long after Settle.
func (m *Manager) Underway() (name string, found bool) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if i := slices.IndexFunc(m.volumes, (*volume).underway); i >= 0 {
		return m.volumes[i].Name, true
	}
	return "", false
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

// isMounted resolves symlinks only if it must: a dead server would hang a stat.
func isMounted(path string) bool {
	return inMountTable(path) || inMountTable(resolved(path))
}

func inMountTable(path string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(path))
	return len(mounts) > 0
}
