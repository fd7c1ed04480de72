package sandbox

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
)

// applyRemovals removes from target whatever an overlay's upper layer has removed, or has
// as another kind of file, and leaves that layer an ordinary tree. It goes from the top
// down, so no symlink of target's is ever followed.
func applyRemovals(upper, target string) error {
	return filepath.WalkDir(upper, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		old := target + strings.TrimPrefix(path, upper)
		if info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0 { // a whiteout
			return errors.Join(os.RemoveAll(old), os.Remove(path))
		}
		value := make([]byte, 1)
		_, _ = unix.Lgetxattr(path, "trusted.overlay.opaque", value)
		for _, name := range []string{"opaque", "origin", "impure", "uuid", "nlink", "protattr"} {
			_ = unix.Lremovexattr(path, "trusted.overlay."+name) // most files have none
		}
		if oldInfo, err := os.Lstat(old); err == nil && path != upper && (value[0] == 'y' || entry.IsDir() != oldInfo.IsDir()) {
			return os.RemoveAll(old)
		}
		return nil
	})
}

// moveAside reports whether tree had a directory of that name, reached through no symlink.
func moveAside(tree, name, to string) bool {
	path := filepath.Join(tree, name)
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && resolved == path && os.Rename(path, to) == nil
}

// copyTree keeps owners, times, hard links and extended attributes, and flushes the copy.
func copyTree(ctx context.Context, from, to string) error {
	if err := host.Run(ctx, "cp", "--archive", "--remove-destination", "--no-target-directory", from, to); err != nil {
		if strings.Contains(err.Error(), "No space left") {
			return syscall.ENOSPC
		}
		return err
	}
	dir, err := os.Open(to)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
