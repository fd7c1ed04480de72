package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"golang.org/x/sys/unix"
)

// Paths in a Root's own mount namespace. There a tmpfs covers /run, so that neither
// we nor systemd-nspawn leave anything in the host's.
const (
	scratchDir = "/run"
	upperDir   = scratchDir + "/upper"
	workDir    = scratchDir + "/work"
	mergedDir  = scratchDir + "/machine"
	linksDir   = scratchDir + "/disk"
	imageDir   = scratchDir + "/image"
)

// A Root is a machine's root filesystem: read-only layers, under one in memory that
// takes every change. It lasts from one boot to the next, until Close.
type Root struct {
	thread *thread
	// tmp, if set, is what a container has as /tmp, in place of a tenth of the memory.
	tmp string
}

// NewRoot stacks directories, the lowest first.
func NewRoot(layers ...string) (*Root, error) {
	return newRoot(func() error {
		// Opened before /run is covered. Naming them by descriptor also spares
		// us the quoting rules of mount options.
		var lower []string
		for _, layer := range layers {
			dir, err := os.OpenFile(layer, os.O_RDONLY|unix.O_DIRECTORY, 0)
			if err != nil {
				return err
			}
			defer dir.Close()
			lower = append([]string{fmt.Sprintf("/proc/self/fd/%d", dir.Fd())}, lower...)
		}
		if err := mountScratch(); err != nil {
			return err
		}
		return mountOverlay(lower...)
	})
}

func newRoot(mount func() error) (*Root, error) {
	t, err := newMountThread(func() error {
		unix.Umask(0o022) // this thread's alone
		if err := mount(); err != nil {
			return err
		}
		return showUnifiedCgroups()
	})
	if err != nil {
		return nil, fmt.Errorf("cannot set up the root filesystem: %w", err)
	}
	return &Root{thread: t}, nil
}

// newMountThread starts a thread whose mounts nobody else sees.
func newMountThread(enter func() error) (*thread, error) {
	return newThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("cannot make a mount namespace: %w", err)
		}
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
			return err
		}
		return enter()
	})
}

func mountScratch() error {
	if err := unix.Mount("tmpfs", scratchDir, "tmpfs", 0, "mode=0755"); err != nil {
		return fmt.Errorf("cannot mount a tmpfs: %w", err)
	}
	for _, dir := range []string{upperDir, workDir, mergedDir, linksDir, imageDir} {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}

func mountOverlay(lower ...string) error {
	return mountOverlayAt(mergedDir, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), upperDir, workDir))
}

func mountOverlayAt(target, options string) error {
	if err := unix.Mount("overlay", target, "overlay", 0, options); err != nil {
		return fmt.Errorf("cannot mount an overlay: %w", err)
	}
	return nil
}

// outside returns the path by which other threads and processes reach name.
func (r *Root) outside(name string) string { return r.thread.procDir + "/root" + name }

// Dir returns a path to the filesystem. Absolute symlinks under it lead to the
// host's files, so open it with os.OpenRoot.
func (r *Root) Dir() string { return r.outside(mergedDir) }

// ChangesDir returns a path to the top layer. A copy of it can be given to NewRoot.
func (r *Root) ChangesDir() string { return r.outside(upperDir) }

// WriteFile replaces the file at an absolute path, and makes its directory.
func (r *Root) WriteFile(name string, data []byte, mode fs.FileMode) error {
	return r.Edit(func() error { return durable.WriteFile(name, data, mode) })
}

// Symlink makes a link at an absolute path, in place of any file there.
func (r *Root) Symlink(target, name string) error {
	return r.Edit(func() error {
		if err := os.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Symlink(target, name)
	})
}

// Edit calls f through Chroot.
func (r *Root) Edit(f func() error) error { return Chroot(r.Dir(), f) }

// Chroot calls f with dir as its root directory, so that no path or symlink leads to
// the host's files. Goroutines that f starts are outside.
func Chroot(dir string, f func() error) error {
	t, err := newThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		unix.Umask(0o022)
		if err := unix.Chroot(dir); err != nil {
			return err
		}
		return unix.Chdir("/")
	})
	if err != nil {
		return fmt.Errorf("cannot enter the root filesystem: %w", err)
	}
	defer t.close()
	return t.do(f)
}

// Close throws every change away. Containers on the root must be closed first.
func (r *Root) Close() {
	// The namespace's end would do this too, but only some time later.
	_ = r.thread.do(func() error { return unix.Unmount(scratchDir, unix.MNT_DETACH) })
	r.thread.close()
}

// WithMounted mounts a device where only f sees it, and calls f with a path to it.
func WithMounted(ctx context.Context, device string, f func(dir string) error) error {
	t, err := newMountThread(func() error {
		if err := mountScratch(); err != nil {
			return err
		}
		return mountImage(ctx, device, "rw")
	})
	if err != nil {
		return err
	}
	defer t.close()
	return errors.Join(f(t.procDir+"/root"+imageDir), t.do(func() error { return unmountImage(ctx) }))
}

// unmountImage outwaits a child that was forked while a file was open, and has yet to exec.
func unmountImage(ctx context.Context) error {
	var err error
	_ = retry.Poll(ctx, 5*time.Millisecond, time.Minute, func() bool { // err tells more than the end of ctx
		err = unix.Unmount(imageDir, 0)
		return !errors.Is(err, unix.EBUSY)
	})
	if err != nil {
		return fmt.Errorf("cannot unmount the disk: %w", err)
	}
	return nil
}

// mountImage leaves it to mount(8) to tell the filesystem's type.
func mountImage(ctx context.Context, device, options string) error {
	return host.Run(ctx, "mount", "-o", options, device, imageDir)
}
