package bake

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/landfall-agent/landfall/internal/image/sandbox"
)

// fileState is a file as it was at one time. That of a missing file is zero.
type fileState struct {
	exists   bool
	mode     fs.FileMode
	uid, gid int
	// text is a file's content, or a symlink's target.
	text string
}

func stateOf(path string) (fileState, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return fileState{}, nil
	} else if err != nil {
		return fileState{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	state := fileState{exists: true, mode: info.Mode(), uid: int(stat.Uid), gid: int(stat.Gid)}
	switch info.Mode().Type() {
	case 0:
		var data []byte
		data, err = os.ReadFile(path)
		state.text = string(data)
	case fs.ModeSymlink:
		state.text, err = os.Readlink(path)
	}
	return state, err
}

// snapshot returns the state of all that is at or under paths, and of the directories above.
func snapshot(paths []string) (map[string]fileState, error) {
	states := map[string]fileState{}
	var errs []error
	note := func(path string) {
		state, err := stateOf(path)
		states[path], errs = state, append(errs, err)
	}
	for _, top := range paths {
		for dir := filepath.Dir(top); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			note(dir)
		}
		_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error { // note has any error
			note(path)
			return nil
		})
	}
	return states, errors.Join(errs...)
}

// A change is a file that was made or changed during the bake.
type change struct {
	path string
	fs.FileInfo
	uid, gid int
}

// changesSince lists each directory before what is in it.
func changesSince(began time.Time) (changes []change, err error) {
	_, contained := Contained()
	err = filepath.WalkDir("/", func(path string, entry fs.DirEntry, err error) error {
		if slices.Contains([]string{"/proc", "/sys", "/dev", "/run"}, path) || contained && path == "/tmp" {
			return fs.SkipDir
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) { // a builder's services go on working
			return nil
		} else if err != nil {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); !time.Unix(stat.Ctim.Unix()).Before(began) {
			changes = append(changes, change{path, info, int(stat.Uid), int(stat.Gid)})
		}
		return nil
	})
	return changes, err
}

// wipe overwrites an open file once no name leads to it, so that its blocks hold nothing
// when they are freed. That matters on a builder, whose own disk becomes the image.
func wipe(file *os.File) error {
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Nlink > 0 {
		return err
	}
	if _, contained := Contained(); contained {
		return nil
	}
	// It was opened only for reading, or it could not have been run.
	writable, err := os.OpenFile(sandbox.PathOf(file), os.O_WRONLY, 0)
	if errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOENT) { // as on an overlay
		return nil
	} else if err != nil {
		return err
	}
	_, err = writable.Write(make([]byte, info.Size()))
	return errors.Join(err, writable.Sync(), writable.Close())
}

// shred removes a file, and wipes it.
func shred(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return os.RemoveAll(path)
	}
	return errors.Join(os.Remove(path), wipe(file))
}
