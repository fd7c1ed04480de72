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

// wipeUpTo is the size from which a file leaves gaps that a trim is sure to clear.
const wipeUpTo = 1 << 20

// wipeReplaced zeroes the small files of target that an overlay's upper layer removes or
// replaces. A trim passes over gaps that are smaller than a block of the host's.
func wipeReplaced(upper, target string) error {
	err := filepath.WalkDir(upper, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == upper {
			return err
		}
		old := target + strings.TrimPrefix(path, upper)
		info, err := os.Lstat(old)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = nil
		case err != nil, entry.IsDir() && info.IsDir() && !isOpaque(path):
			return err
		default:
			err = filepath.WalkDir(old, wipeIfSmall)
		}
		if err == nil && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return err
	}
	// The kernel never writes the pages of a file that has gone.
	return syncFilesystem(target)
}

func wipeIfSmall(path string, entry fs.DirEntry, err error) error {
	if err != nil || !entry.Type().IsRegular() {
		return err
	}
	info, err := entry.Info()
	if err != nil || info.Size() > wipeUpTo || info.Sys().(*syscall.Stat_t).Nlink > 1 {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(make([]byte, info.Size()))
	return errors.Join(err, file.Close())
}

// isOpaque reports whether a directory of an upper layer hides the one beneath it.
func isOpaque(path string) bool {
	value := make([]byte, 1)
	_, _ = unix.Lgetxattr(path, "trusted.overlay.opaque", value) // most have none
	return value[0] == 'y'
}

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
		opaque := isOpaque(path)
		for _, name := range []string{"opaque", "origin", "impure", "uuid", "nlink", "protattr"} {
			_ = unix.Lremovexattr(path, "trusted.overlay."+name) // most files have none
		}
		if oldInfo, err := os.Lstat(old); err == nil && path != upper && (opaque || entry.IsDir() != oldInfo.IsDir()) {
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
	return syncFilesystem(to)
}

func syncFilesystem(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}
