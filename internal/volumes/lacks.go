package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/mount"
)

const (
	// supplyEvery is how often a lack is looked at, which runs no tool and reads no disk.
	supplyEvery = 250 * time.Millisecond
	// blindRetry is the pause between tries where only a try shows that a lack is over.
	blindRetry = 3 * time.Second
)

// lack is something that a volume needs, and that a package or a script may supply.
type lack struct {
	// reason takes the place of the error's text, if it is set.
	reason string
	// supplied is nil if there is no cheap way to tell.
	supplied func() bool
	// blind is set if it can also end in a way that supplied does not see.
	blind bool
}

// NeedsCloudConfig reports whether a volume is unmounted for a cause that the
// user-data's own packages or scripts may cure, so that they must not wait for it. It
// then stays true until the volume is mounted, since a cure may take several of them.
// It is false for a disk or a server that is merely late.
func (m *Manager) NeedsCloudConfig(name string) bool {
	v := m.named(name)
	return v != nil && m.holds(v.needsCloudConfig)
}

// AwaitSupplied waits for the next try of each volume that now has what it lacked, so
// that a script does not run between a mount helper's install and the mount.
func (m *Manager) AwaitSupplied(ctx context.Context) error {
	return m.await(ctx, func() bool {
		return !slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.needsCloudConfig() && v.supplied != nil && v.supplied() })
	})
}

func (v *volume) needsCloudConfig() bool {
	return !v.mounted && (v.lacking || v.above != nil && v.above.needsCloudConfig())
}

// lackBehind returns what a failed try lacked, or nil.
func (w *worker) lackBehind(err error) *lack {
	failure, _ := errors.AsType[*mount.Error](err)
	switch {
	case w.lost:
		return nil
	case !w.OnDisk:
		return w.foreignLack()
	case failure == nil:
		return nil
	case failure.Driver != "", failure.Program == keyProgram, failure.Code == codeKeyMissing && w.cloudConfigWritesKey():
		return &lack{}
	case failure.Program != "": // which may have been installed since
		return &lack{supplied: func() bool { return w.system.hasTool(failure.Program) }}
	case w.inFstab && (failure.Code == mount.NoFilesystem || failure.Random):
		return &lack{}
	case failure.Code == mount.NotFound:
		if from := w.rawMaterial(); from != "" {
			return &lack{reason: fmt.Sprintf("%v; a script may make it out of %s", err, from)}
		}
	}
	return nil
}

// lackOf returns nil if a program is installed.
func (w *worker) lackOf(name string) *lack {
	if w.system.hasTool(name) {
		return nil
	}
	return &lack{reason: name + " is not installed; add its package to packages, or to the image", supplied: func() bool { return w.system.hasTool(name) }}
}

// foreignLack looks for what a mount that systemd has tried would need on this machine.
func (w *worker) foreignLack() *lack {
	files := []string{w.Device}
	if !filepath.IsAbs(w.Device) || strings.HasPrefix(w.Device, "//") {
		files = nil
	}
	for _, option := range w.Options {
		key, value, _ := strings.Cut(option, "=")
		if slices.Contains([]string{"credentials", "cred", "secretfile", "passwd_file", "IdentityFile", "lowerdir", "upperdir", "workdir"}, key) {
			files = append(files, strings.Split(value, ":")...)
		}
	}
	for _, file := range files {
		exists := func() bool { _, err := os.Stat(file); return err == nil }
		if filepath.IsAbs(file) && !w.isOnLateVolume(file) && !exists() {
			return &lack{reason: file + " does not exist yet", supplied: exists}
		}
	}
	family, daemon, _ := strings.Cut(w.Type, ".")
	if before, _, found := strings.Cut(w.Device, "#"); found && family == "fuse" && daemon == "" {
		daemon = before
	}
	drivers, _ := os.ReadFile(w.system.path("/proc/filesystems"))
	switch {
	case family == "fuse" && daemon != "":
		return cmp.Or(w.lackOf("mount.fuse"), w.lackOf(daemon))
	case w.system.hasTool("mount." + w.Type), w.Type == "none", w.Type == "auto" && !strings.Contains(w.Device, ":/"):
		return nil
	case w.Type == "auto":
		return w.lackOf("mount.nfs")
	case slices.Contains([]string{"nfs", "nfs4", "cifs", "smb3", "ceph"}, w.Type):
		return w.lackOf("mount." + w.Type)
	case !slices.Contains(strings.Fields(string(drivers)), w.Type):
		return &lack{
			reason:   fmt.Sprintf("neither mount.%s nor a kernel driver for %[1]s is installed; add its package to packages, or to the image", w.Type),
			supplied: func() bool { return w.system.hasTool("mount." + w.Type) }, blind: true,
		}
	}
	return nil
}

// isOnLateVolume reports whether a file would be on another volume, which is only late.
func (w *worker) isOnLateVolume(file string) bool {
	return w.holds(func() bool {
		return slices.ContainsFunc(w.volumes, func(v *volume) bool {
			return v != w.volume && within(file, v.Path) && !v.mounted && !v.needsCloudConfig()
		})
	})
}

// rawMaterial returns a device that is present, and out of which a script could make
// one that the volume misses. It is empty if that has to be attached.
func (w *worker) rawMaterial() string {
	stack, _ := w.stack(w.Volume)
	for _, id := range stack.Devices {
		if _, err := w.system.find(id); err == nil {
			continue
		}
		id = w.setups.maker(id)
		if _, err := w.system.find(id); err == nil {
			continue // fs_setup has had its say
		}
		if whole := wholeDiskOf(id); whole != "" {
			if disk, err := w.system.find(whole); err == nil {
				return disk.Path
			}
			id = whole
		}
		if !isMade(id) {
			continue
		}
		if group := filepath.Dir(id); w.isVolumeGroup(group) {
			return group
		}
		for _, spare := range w.system.spareDevices() {
			if !w.isSpokenFor(spare) {
				return spare.Path
			}
		}
	}
	return ""
}

func (w *worker) isVolumeGroup(dir string) bool {
	_, err := os.Stat(w.system.path(dir))
	return err == nil && filepath.Dir(dir) == "/dev" && dir != "/dev/mapper"
}

// isSpokenFor reports whether the configuration makes a device into some other volume.
func (w *worker) isSpokenFor(device mount.Device) bool {
	names := func(id string) bool {
		other, err := w.system.find(id)
		return err == nil && other.Path == device.Path
	}
	return slices.ContainsFunc(w.volumes, func(v *volume) bool {
		stack, _ := w.stack(v.Volume)
		return v.OnDisk && slices.ContainsFunc(stack.Devices, names)
	})
}

// wholeDiskOf returns the id of the disk if id is a partition's, or else "".
func wholeDiskOf(id string) string {
	disk := strings.TrimRight(id, "0123456789")
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(disk, "/dev/"+prefix) }
	switch {
	case disk == id || isTag(id):
		return ""
	case strings.HasSuffix(disk, "-part"):
		return strings.TrimSuffix(disk, "-part")
	case slices.ContainsFunc([]string{"sd", "vd", "xvd", "hd"}, hasPrefix):
		return disk
	case slices.ContainsFunc([]string{"nvme", "mmcblk", "md", "nbd"}, hasPrefix) && strings.HasSuffix(disk, "p"):
		return strings.TrimSuffix(disk, "p")
	}
	return ""
}

// isMade reports whether an id names content or a layer, and not a piece of hardware.
func isMade(id string) bool {
	prefixes := []string{
		"/dev/md", "/dev/dm-", "/dev/zvol/", "/dev/bcache", "/dev/disk/by-id/md-", "/dev/disk/by-id/dm-",
		"/dev/disk/by-label/", "/dev/disk/by-uuid/", "/dev/disk/by-partlabel/", "/dev/disk/by-partuuid/",
	}
	return isTag(id) || filepath.Dir(filepath.Dir(id)) == "/dev" ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(id, prefix) })
}

// awaitSupply pauses until a lack may be over, or a script has mounted the volume.
func (w *worker) awaitSupply(ctx context.Context, missing *lack) {
	limit, supplied := blindRetry, func() bool { return false }
	if missing != nil && missing.supplied != nil {
		if supplied = missing.supplied; !missing.blind {
			limit = time.Minute
		}
	}
	mounted := w.system.isMounted(w.Path) // something else may be
	_ = retry.Poll(ctx, supplyEvery, limit, func() bool { return supplied() || !mounted && w.system.isMounted(w.Path) })
}
