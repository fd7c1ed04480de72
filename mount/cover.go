package mount

import (
	"fmt"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const coverSource = "landfall-cover"

// Cover hides a directory under an empty, read-only one that is root's, and changes
// nothing in it. A Mounted under a cover still passes its Check.
func Cover(path string) error {
	p, err := locate(path, false)
	if err != nil {
		return err
	}
	defer p.close()
	if top, err := p.mounted(); err != nil || isCover(top) {
		return err
	}
	if err := unix.Mount(coverSource, p.handle(), "tmpfs", unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_NOSUID, "mode=700,size=4k"); err != nil {
		return fmt.Errorf("cannot cover %s: %w", path, err)
	}
	return nil
}

// Uncover undoes Cover, if there is one.
func Uncover(path string) error {
	covers, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !isCover(m), false })
	if len(covers) == 0 {
		return err
	}
	top, _ := topMountAt(path) // what cannot be reached has no cover
	if !isCover(top) {
		return nil
	}
	return unix.Unmount(top.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

func isCover(m *mountinfo.Info) bool { return m != nil && m.Source == coverSource }

// mountedAt returns the mount that shows at a path, or would without a cover, or nil.
func mountedAt(path string) (*mountinfo.Info, error) {
	top, err := topMountAt(path)
	if !isCover(top) {
		return top, err
	}
	below, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.ID != top.Parent || m.Mountpoint != top.Mountpoint, false
	})
	if len(below) == 0 {
		return nil, err
	}
	return below[0], nil
}
