package bootstrap

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// flush puts on disk whatever has been written to local filesystems. Unlike
// sync(2), it reports errors and does not wait on a dead network mount.
func flush() error {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		local := m.Mountpoint == "/" || strings.HasPrefix(m.Source, "/dev/") || m.FSType == "zfs"
		return !local || !slices.Contains(strings.Split(m.Options, ","), "rw"), false
	})
	if err != nil {
		return fmt.Errorf("cannot list the filesystems to flush: %w", err)
	}
	flushed := map[[2]int]bool{}
	for _, m := range mounts {
		device := [2]int{m.Major, m.Minor}
		if flushed[device] {
			continue
		}
		fd, err := unix.Open(m.Mountpoint, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			continue // a mounted file, or a mount that has just gone
		}
		flushed[device] = true
		if err := errors.Join(unix.Syncfs(fd), unix.Close(fd)); err != nil {
			return fmt.Errorf("cannot flush %s to its disk: %w", m.Mountpoint, err)
		}
	}
	return nil
}
