package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/forks"
	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// protectMark is an attribute of a filesystem's root. It travels with the disk,
// and only root can see or remove it.
const protectMark = "trusted.landfall.protected"

// Protect marks the filesystem mounted at path so that Consent.Overwrite spares
// it, on this machine and on any other.
func Protect(path string) error {
	dir, err := openPath(path, false)
	if err != nil {
		return err
	}
	defer dir.Close()
	switch err = unix.Fsetxattr(int(dir.Fd()), protectMark, []byte("1"), unix.XATTR_CREATE); {
	case errors.Is(err, unix.EEXIST):
		return nil
	case err != nil:
		return fmt.Errorf("cannot mark %s as protected: %w", path, err)
	}
	return dir.Sync()
}

func takesMark(fsType string) bool {
	return slices.Contains([]string{"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs"}, fsType)
}

// checkUnprotected fails if a device, or any partition on it, must not be overwritten.
func (l *locked) checkUnprotected(d blockdev.Device, found probe.Result, cautious bool) error {
	switch {
	case found.Doubt == probe.Unreadable:
		return refusal(d.Path, found)
	case found.Content == probe.Partitioned && d.Disk == nil:
		return l.checkPartitionsUnprotected(found.Table, cautious)
	case found.Content == probe.Filesystem && takesMark(found.Type):
		marked, err := hasMark(d, found.Type)
		if marked {
			return failure(Protected, "%s has been used as a home, and was not overwritten; remove overwrite: true, "+
				"or run `blkdiscard -z %[1]s` to destroy it", d.Path)
		}
		if errors.Is(err, unix.EBUSY) {
			return failure(Busy, "%s is in use", d.Path)
		}
		if err != nil && cautious {
			return unsure(d.Path, found.Type+" that does not mount")
		}
	case cautious && (found.Doubt == probe.Damaged || found.Doubt == probe.Conflicting):
		return unsure(d.Path, found.Detail)
	case cautious && (found.Content == probe.Partitioned || found.Content == probe.Other && found.Type != "swap"):
		return unsure(d.Path, found.Type)
	}
	return nil
}

func (l *locked) checkPartitionsUnprotected(table probe.Table, cautious bool) error {
	if cautious && slices.ContainsFunc(table.Partitions, func(p probe.Partition) bool { return p.Extended }) {
		return unsure(l.Path, "logical partitions")
	}
	partitions, err := l.partitions(table)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		found, err := examine(p)
		if err != nil {
			return err
		}
		if err := l.checkUnprotected(p, found, cautious); err != nil {
			return err
		}
	}
	return nil
}

func unsure(path, what string) *Error {
	return failure(Protected, "%s holds %s, which may have been used as a home, and was not overwritten; "+
		"run `blkdiscard -z %[1]s` to destroy it", path, what)
}

// hasMark looks first without writing. If that finds nothing it replays the
// journal, since the mark may so far be only there.
func hasMark(d blockdev.Device, fsType string) (bool, error) {
	options := map[string]string{"xfs": "nouuid,", "btrfs": "subvolid=5,"}[fsType]
	if marked, _ := showsMark(d, fsType, options+"norecovery"); marked {
		return true, nil
	}
	return showsMark(d, fsType, options)
}

// showsMark mounts a filesystem aside for a moment.
func showsMark(d blockdev.Device, fsType, options string) (marked bool, err error) {
	dir := "/run/landfall-examine-" + d.Name()
	_ = unix.Unmount(dir, unix.UMOUNT_NOFOLLOW) // left by a crash
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	defer os.Remove(dir)
	if err := unix.Mount(d.Path, dir, fsType, unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOEXEC|unix.MS_NOSUID, options); err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, unix.Unmount(dir, unix.UMOUNT_NOFOLLOW)) }()
	roots := []string{dir}
	if fsType == "btrfs" { // what was mounted may have been a subvolume
		defer forks.Hold()()
		for _, pattern := range []string{"*", "*/*"} {
			below, _ := filepath.Glob(filepath.Join(dir, pattern))
			roots = append(roots, below...)
		}
	}
	for _, root := range roots {
		if _, err := unix.Lgetxattr(root, protectMark, nil); err == nil {
			return true, nil
		} else if root == dir && !errors.Is(err, unix.ENODATA) {
			return false, err
		}
	}
	return false, nil
}
