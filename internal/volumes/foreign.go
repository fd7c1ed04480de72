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

// isMounted resolves symlinks only if it must: a dead server would hang a stat.
func isMounted(path string) bool {
	return inMountTable(path) || inMountTable(resolved(path))
}

func inMountTable(path string) bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(path))
	return len(mounts) > 0
}
