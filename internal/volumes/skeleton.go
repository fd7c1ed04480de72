package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/landfall-agent/landfall/internal/durable"
)

// copySkeleton copies what a home lacks of a skeleton, and returns the paths that it
// made. It finishes what a crash in mid-copy leaves: an empty file, or a directory
// or link that is still root's.
func copySkeleton(home *os.Root, skeleton string, owner durable.Owner) (copied []string, err error) {
	err = fs.WalkDir(os.DirFS(skeleton), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return ignoreMissing(err)
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		switch present, err := home.Lstat(name); {
		case err == nil && entry.IsDir() && !present.IsDir():
			return fs.SkipDir
		case err != nil || present.Mode().IsRegular() && present.Size() == 0:
			if err := copyEntry(home, name, filepath.Join(skeleton, name), info, owner); err != nil {
				return err
			}
		case present.Mode().IsRegular() || present.Sys().(*syscall.Stat_t).Uid != 0:
			return nil
		}
		copied = append(copied, filepath.Join(home.Name(), name))
		return ignoreMissing(home.Lchown(name, owner.UID, owner.GID))
	})
	return copied, err
}

func copyEntry(home *os.Root, name, source string, info fs.FileInfo, owner durable.Owner) error {
	if err := ignoreMissing(home.Remove(name)); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		return home.Mkdir(name, info.Mode().Perm())
	case fs.ModeSymlink:
		target, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return home.Symlink(target, name)
	case 0:
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		file, err := home.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
		if err != nil {
			return err
		}
		ownErr := file.Chown(owner.UID, owner.GID)
		_, writeErr := file.Write(data)
		return errors.Join(ownErr, writeErr, file.Close())
	default:
		return nil
	}
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// homeMode returns the mode that useradd gives a home, from the text of login.defs.
func homeMode(defaults string) fs.FileMode {
	mode := fs.FileMode(0o755)
	for line := range strings.Lines(defaults) {
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		value, err := strconv.ParseUint(fields[1], 8, 9)
		switch {
		case err == nil && fields[0] == "HOME_MODE":
			return fs.FileMode(value)
		case err == nil && fields[0] == "UMASK":
			mode = fs.FileMode(0o777 &^ value)
		}
	}
	return mode
}
