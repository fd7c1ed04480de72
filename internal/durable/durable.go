// Package durable owns the writing of files that must survive a power cut whole,
// versioned records, and the reading of files in directories that someone else controls.
package durable

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/landfall-agent/landfall/internal/forks"
)

// Owner is who a file belongs to.
type Owner struct{ UID, GID int }

// WriteFile replaces the file at path, making its directory (mode 0755) if need
// be. Readers see the old file or the new one, with its final mode, and after a
// nil return the new one is on disk.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return WriteIn(root, filepath.Base(path), data, mode, nil)
}

// WriteIn is WriteFile for a name under root, whose directory must exist. No
// symlink leads it out of root, and one at name itself is replaced. A nil owner
// leaves the file to the caller's account.
func WriteIn(root *os.Root, name string, data []byte, mode fs.FileMode, owner *Owner) error {
	if err := replace(root, name, data, mode, owner); err != nil {
		return fmt.Errorf("cannot write %s: %w", filepath.Join(root.Name(), name), err)
	}
	return nil
}

func replace(root *os.Root, name string, data []byte, mode fs.FileMode, owner *Owner) error {
	// The temporary file is made beside its target: the same filesystem, and the
	// same SELinux label.
	dir, err := root.OpenRoot(filepath.Dir(name) + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := replaceIn(dir, filepath.Base(name), data, mode, owner); err != nil {
		return err
	}
	return SyncDir(dir, ".")
}

func replaceIn(dir *os.Root, name string, data []byte, mode fs.FileMode, owner *Owner) error {
	if mode&0o111 != 0 { // a file cannot be run while it is open for writing
		defer forks.Hold()()
	}
	file, err := renameio.NewPendingFile(name, renameio.WithRoot(dir), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(data); err != nil {
		return err
	}
	if owner != nil {
		if err := file.Chown(owner.UID, owner.GID); err != nil {
			return err
		}
	}
	// After Chown, which clears the set-user-ID bit.
	if err := file.Chmod(mode); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// SyncDir puts the entries of a directory under root on disk.
func SyncDir(root *os.Root, name string) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// ReadIn reads a regular file of at most limit bytes under root. It cannot be led
// out of root by a symlink, nor be made to wait on a FIFO.
func ReadIn(root *os.Root, name string, limit int64) ([]byte, error) {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file.Name())
	}
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", file.Name(), limit)
	}
	return data, err
}
