package seal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/sandbox"
	"github.com/landfall-agent/landfall/internal/volumes"
)

// Machine seals the machine that it runs on.
func Machine(ctx context.Context, options Options) (Report, error) {
	if err := StopDaemon(ctx); err != nil {
		return Report{}, err
	}
	if booted() {
		// Before systemd 243 this fails, and journald goes on writing to a removed file.
		_ = host.Run(ctx, "journalctl", "--relinquish-var")
	}
	return Image(ctx, "/", options)
}

// Image seals a root filesystem, and runs its hooks in /etc/cloud/clean.d.
func Image(ctx context.Context, dir string, options Options) (Report, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Report{}, err
	}
	defer root.Close()
	ran, hooksErr := runHooks(ctx, root)
	report, err := Directory(dir, options)
	report.Ran, report.Kept = ran, append(report.Kept, seedBlockers(ctx, root.FS())...)
	return report, errors.Join(hooksErr, err)
}

func openRoot(dir string) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	if _, err := root.Stat("etc/passwd"); err != nil {
		root.Close()
		return nil, fmt.Errorf("%s is not a root filesystem: it has no etc/passwd", dir)
	}
	return root, nil
}

// Directory seals a root filesystem that is not running, and runs none of its programs.
func Directory(dir string, options Options) (Report, error) {
	root, err := openRoot(dir)
	if err != nil {
		return Report{}, err
	}
	defer root.Close()
	if _, err := root.Stat("." + host.VolumesDir); err == nil {
		if err := sandbox.Chroot(dir, func() error { return volumes.Forget(host.VolumesDir) }); err != nil {
			return Report{}, fmt.Errorf("cannot take the builder's volumes out of the image (agent drain unmounts them): %w", err)
		}
	}
	report, err := Files(root, options)
	// The builder is often snapshotted, or switched off, without a shutdown.
	return report, errors.Join(err, syncFilesystems(root))
}

func syncFilesystems(root *os.Root) error {
	var errs []error
	for _, name := range []string{".", "home", "var", "var/log"} {
		if dir, err := root.Open(name); err == nil {
			errs = append(errs, unix.Syncfs(int(dir.Fd())), dir.Close())
		}
	}
	return errors.Join(errs...)
}

// booted reports whether systemd runs this root filesystem. In a chroot it does not,
// though /run may be the host's.
func booted() bool {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		return false
	}
	ours, err := os.Stat("/")
	inits, initErr := os.Stat("/proc/1/root")
	return err == nil && initErr == nil && os.SameFile(ours, inits)
}

// StopDaemon keeps the daemon and its steps from writing state until the next boot.
func StopDaemon(ctx context.Context) error {
	if !booted() {
		return nil
	}
	if err := durable.WriteFile(host.SealedFile, nil, 0o644); err != nil {
		return err
	}
	// A pattern, unlike a name, may match nothing.
	if err := host.Run(ctx, "systemctl", "stop", "landfall.servic[e]"); err != nil {
		return fmt.Errorf("cannot stop the daemon: %w", err)
	}
	// A step whose job is gone, such as one that runs us, records nothing more.
	return os.RemoveAll(host.StepsDir)
}

// InStep reports whether this process was started by one of the daemon's steps.
func InStep() bool {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	return strings.Contains(string(groups), "/landfall-step-")
}
