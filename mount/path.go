package mount

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
)

// place is a directory that stays the same one whatever happens to its path.
type place struct {
	fd int
	// path has no symlinks.
	path string
}

// locate opens a directory. A mount point may lie on a volume that a user controls,
// so the only symlinks followed are root's own on the root filesystem, such as
// /home to /var/home. It needs no I/O of a filesystem that is mounted there.
func locate(path string, create bool) (place, error) {
	if !filepath.IsAbs(path) {
		return place{}, fmt.Errorf("%s is not an absolute path", path)
	}
	fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return place{}, err
	}
	for name := range strings.FieldsFuncSeq(filepath.Clean(path), func(r rune) bool { return r == '/' }) {
		next, err := descend(fd, name, create)
		unix.Close(fd)
		if err != nil {
			return place{}, fmt.Errorf("cannot use %s: %s: %w", path, name, err)
		}
		fd = next
	}
	p := place{fd: fd}
	if p.path, err = os.Readlink(p.handle()); err != nil {
		p.close()
		return place{}, err
	}
	return p, nil
}

func descend(parent int, name string, create bool) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC
	fd, err := unix.Openat(parent, name, flags|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOENT) && create {
		if err := unix.Mkdirat(parent, name, 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
			return -1, err
		}
		return descend(parent, name, false)
	}
	var root, dir, link unix.Stat_t
	if !errors.Is(err, unix.ENOTDIR) || unix.Fstatat(parent, name, &link, unix.AT_SYMLINK_NOFOLLOW) != nil || link.Mode&unix.S_IFMT != unix.S_IFLNK {
		return fd, err
	}
	if unix.Stat("/", &root) != nil || unix.Fstat(parent, &dir) != nil || dir.Dev != root.Dev || dir.Uid != 0 || link.Uid != 0 {
		return -1, errors.New("it is a symlink that a user could have made; replace it with a directory")
	}
	return unix.Openat(parent, name, flags, 0)
}

func (p place) close() { unix.Close(p.fd) }

// handle is a path that leads to this very directory.
func (p place) handle() string { return "/proc/self/fd/" + strconv.Itoa(p.fd) }

func (p place) open() (*os.File, error) {
	fd, err := unix.Openat(p.fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", p.path, err)
	}
	return os.NewFile(uintptr(fd), p.path), nil
}

// mounted returns the mount whose root this is, or nil.
func (p place) mounted() (*mountinfo.Info, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(p.fd))
	if err != nil {
		return nil, err
	}
	_, after, _ := strings.Cut(string(info), "mnt_id:")
	var id int
	if _, err := fmt.Sscan(after, &id); err != nil {
		return nil, fmt.Errorf("cannot tell what is mounted at %s: %w", p.path, err)
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.ID != id || m.Mountpoint != p.path, m.ID == id
	})
	if err != nil || len(mounts) == 0 {
		return nil, err
	}
	return mounts[0], nil
}

func openPath(path string, create bool) (*os.File, error) {
	p, err := locate(path, create)
	if err != nil {
		return nil, err
	}
	defer p.close()
	return p.open()
}

// topMountAt returns the mount that shows at a path, or nil.
func topMountAt(path string) (*mountinfo.Info, error) {
	p, err := locate(path, false)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer p.close()
	return p.mounted()
}

// deviceOf returns the number of the block device under a mount, or zero.
func deviceOf(m *mountinfo.Info) uint64 {
	if m.Major != 0 {
		return unix.Mkdev(uint32(m.Major), uint32(m.Minor))
	}
	if !strings.HasPrefix(m.Source, "/dev/") {
		return 0
	}
	number, _ := blockdev.NumberOf(m.Source) // btrfs reports a number of its own making
	return number
}
