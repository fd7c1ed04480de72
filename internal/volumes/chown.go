package volumes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/durable"
)

// transfer gives what one user and group own to another. It follows no link, and enters
// no other mount.
type transfer struct {
	From, To durable.Owner
}

// tree changes a directory last, and only once the rest is on disk: while it has the
// old owner, the work is known to be unfinished.
func (t transfer) tree(ctx context.Context, sys *system, root *os.Root) error {
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	mountPoints := map[string]bool{}
	_, err = sys.mounts(func(m *mountinfo.Info) (skip, stop bool) {
		mountPoints[m.Mountpoint] = true
		return true, false
	})
	if err != nil {
		return err
	}
	if err := t.inside(ctx, dir, resolved(root.Name()), mountPoints); err != nil {
		return err
	}
	if err := unix.Syncfs(int(dir.Fd())); err != nil {
		return err
	}
	return errors.Join(t.one(int(dir.Fd())), dir.Sync())
}

func (t transfer) inside(ctx context.Context, dir *os.File, path string, mountPoints map[string]bool) error {
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if child := filepath.Join(path, name); !mountPoints[child] {
				if err := ignoreMissing(t.entry(ctx, dir, child, mountPoints)); err != nil {
					return err
				}
			}
		}
	}
	return context.Cause(ctx)
}

func (t transfer) entry(ctx context.Context, parent *os.File, path string, mountPoints map[string]bool) error {
	// What is examined and what is changed must be one file, whatever happens to its name.
	fd, err := unix.Openat(int(parent.Fd()), filepath.Base(path), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	defer unix.Close(fd)
	if err := t.one(fd); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	inner, err := unix.Openat(fd, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	dir := os.NewFile(uintptr(inner), path)
	defer dir.Close()
	return t.inside(ctx, dir, path, mountPoints)
}

// path changes one file, and not what a symlink there points to.
func (t transfer) path(name string) error {
	fd, err := unix.Open(name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // what cannot be reached was never written
	}
	defer unix.Close(fd)
	return t.one(fd)
}

func (t transfer) one(fd int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	to, changes := t.ownerFor(durable.Owner{UID: int(stat.Uid), GID: int(stat.Gid)})
	if !changes {
		return nil
	}
	return unix.Fchownat(fd, "", to.UID, to.GID, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW)
}

// ownerFor leaves a system group, such as users or root, as it is.
func (t transfer) ownerFor(present durable.Owner) (owner durable.Owner, changes bool) {
	owner = present
	if present.UID == t.From.UID {
		owner.UID = t.To.UID
	}
	if present.GID == t.From.GID && isPerson(present.GID) {
		owner.GID = t.To.GID
	}
	return owner, owner != present
}
