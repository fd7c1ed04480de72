package platform

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/backend"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
	"golang.org/x/sys/unix"
)

// read hands over a drive's files. ISO 9660 and FAT are read here, which needs no
// kernel module and works in a container. No library reads UDF, so that is mounted.
func (d drive) read(use func(fs.FS) error) (err error) {
	if d.fsType != "iso9660" && d.fsType != "vfat" {
		return d.readMounted(use)
	}
	file, err := os.Open(d.path)
	if err != nil {
		return err
	}
	defer file.Close()
	defer func() {
		// The library trusts the lengths that it reads.
		if recover() != nil {
			err = fmt.Errorf("its %s filesystem is damaged", d.fsType)
		}
	}()
	files, err := openFilesystem(device{file}, d.fsType)
	if err != nil {
		return fmt.Errorf("its %s filesystem cannot be read: %w", d.fsType, err)
	}
	return use(files)
}

func openFilesystem(dev device, fsType string) (fs.FS, error) {
	size, err := dev.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if fsType == "iso9660" {
		return iso9660.Read(dev, size, 0, 0)
	}
	// Each reader refuses the other widths.
	if files, err := fat32.Read(dev, size, 0, 0); err == nil {
		return files, nil
	}
	if files, err := fat16.Read(dev, size, 0, 0); err == nil {
		return files, nil
	}
	return fat12.Read(dev, size, 0, 0)
}

// device is a read-only backend.Storage.
type device struct{ *os.File }

func (d device) Sys() (*os.File, error) { return d.File, nil }

func (d device) Path() string { return d.Name() }

func (device) Writable() (backend.WritableFile, error) { return nil, backend.ErrIncorrectOpenMode }

// readMounted mounts the drive where only root can see it, and detaches it at once,
// so that nothing is left mounted whatever happens next.
func (d drive) readMounted(use func(fs.FS) error) error {
	private, err := os.MkdirTemp("/run", "landfall-seed-")
	if err != nil {
		return err
	}
	defer os.Remove(private)
	target := path.Join(private, "drive")
	if err := os.Mkdir(target, 0o700); err != nil {
		return err
	}
	defer os.Remove(target)
	if err := unix.Mount(d.path, target, d.fsType, unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("cannot mount it (has the kernel a module for %s?): %w", d.fsType, err)
	}
	root, err := os.OpenRoot(target)
	_ = unix.Unmount(target, unix.MNT_DETACH)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root.FS())
}

// readFile reads a bounded file, and gives fs.ErrNotExist only for one that is not there.
func readFile(files fs.FS, name string) ([]byte, error) {
	file, err := files.Open(name)
	if err != nil {
		// The library's errors do not tell a missing file from a damaged drive.
		if !errors.Is(err, fs.ErrNotExist) && lacks(files, name) {
			err = fs.ErrNotExist
		}
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil, nil
	}
	return readBounded(file)
}

func lacks(files fs.FS, name string) bool {
	dir := path.Dir(name)
	entries, err := fs.ReadDir(files, dir)
	if err != nil {
		return dir != "." && lacks(files, dir)
	}
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), path.Base(name)) })
}
