package volumes

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/mount"
)

// systemd needs some paths before the agent may mount anything, and makes the boot
// depend on any mount unit or fstab line that they have. A volume there gets neither, and
// no guard: the boot begins on the root disk's directory, and the volume is laid over it.

const (
	journalDir = "/var/log/journal"

	earlyUnit     = "landfall-early-volumes.service"
	earlyUnitLink = unitDir + "/basic.target.wants/" + earlyUnit
	earlyMark     = "/run/landfall/early-volumes-tried"
	// earlyUnitText keeps ordinary services from opening files that a volume is about to cover.
	earlyUnitText = unitHeader + `[Unit]
Description=Wait for Landfall to mount the volumes that the system uses
ConditionPathIsDirectory=/run/landfall
DefaultDependencies=no
After=landfall.service local-fs.target systemd-tmpfiles-setup.service
Before=basic.target shutdown.target
Conflicts=shutdown.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/usr/bin/timeout 30 /bin/sh -c 'until test -e ` + earlyMark + `; do sleep 0.1; done'
`
)

// isEarly reports whether a mount point is at or above a path that the early boot needs.
func (s *system) isEarly(path string) bool {
	return slices.ContainsFunc([]string{
		"/tmp", "/var/tmp", journalDir, "/var/log/audit", "/var/log/private", "/boot/efi", "/efi",
	}, func(needed string) bool { return filepath.IsAbs(path) && within(s.path(needed), path) })
}

// installEarlyUnit keeps the unit there exactly while it is wanted.
func (s *system) installEarlyUnit(wanted bool) error {
	file, link := filepath.Join(s.path(unitDir), earlyUnit), s.path(earlyUnitLink)
	text, err := os.ReadFile(file)
	switch {
	case !wanted && err != nil:
		return ignoreMissing(err)
	case !wanted:
		return errors.Join(ignoreMissing(os.Remove(link)), os.Remove(file))
	case string(text) != earlyUnitText:
		if err := durable.WriteFile(file, []byte(earlyUnitText), 0o644); err != nil {
			return err
		}
	}
	if _, err := os.Lstat(link); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink("../"+earlyUnit, link))
}

func (m *Manager) hasEarly() bool {
	return slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.early })
}

// releaseServices ends the wait of earlyUnit, which an earlier configuration may have left.
func (m *Manager) releaseServices(ctx context.Context) {
	if m.await(ctx, func() bool {
		return !slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.early && !v.tried })
	}) == nil {
		m.warnIf(durable.WriteFile(m.system.path(earlyMark), nil, 0o600), "wait of services", codeNotWritten)
	}
}

func (v *volume) holdsJournal(sys *system) bool {
	return v.early && within(sys.path(journalDir), v.Path)
}

// leaveJournal has journald write to memory, and reports whether it had a folder to write to.
func (m *Manager) leaveJournal(ctx context.Context, v *volume) bool {
	if _, err := os.Stat(m.system.path(journalDir)); err != nil || !v.holdsJournal(m.system) {
		return false
	}
	_ = m.system.run(ctx, "journalctl", "--relinquish-var") // at worst it goes on where it is
	return true
}

// moveIn does for a path what systemd had done for the directory that is now covered.
func (w *worker) moveIn(ctx context.Context) {
	var failures []error
	if w.hadJournal && w.holdsJournal(w.system) {
		failures = append(failures, os.MkdirAll(w.system.path(journalDir), 0o755))
	}
	if slices.Contains([]string{w.system.path("/tmp"), w.system.path("/var/tmp")}, w.Path) {
		failures = append(failures, os.Chmod(w.Path, os.ModeSticky|os.ModePerm))
	}
	// It fails for any line that it cannot follow, as it has at boot.
	_ = w.system.run(ctx, "systemd-tmpfiles", "--create", "--prefix="+w.Path)
	if w.leaveJournal(ctx, w.volume) {
		failures = append(failures, w.system.run(ctx, "journalctl", "--flush"))
	}
	if err := errors.Join(failures...); ctx.Err() == nil && !slices.Contains(w.Options, "ro") {
		w.warnIf(err, "setup of "+w.Path, codeNotWritten)
	}
}

// mountDirectly mounts what is not a disk without a line in fstab. A tmpfs depends on
// nothing, so it gets its line once it is known to mount, and is there from the start.
func (w *worker) mountDirectly(ctx context.Context) error {
	if !w.isOccupied() {
		for _, v := range w.volumes {
			if v != w.volume && within(w.Device, v.Path) && !within(v.Path, w.Path) {
				if err := w.await(ctx, func() bool { return v.tried || v.mounted }); err != nil {
					return err
				}
				if !w.Mounted(v.Name) {
					return &mount.Error{Code: codeParent, Message: "waiting for volume " + v.Name + ", which holds " + w.Device}
				}
			}
		}
		options := slices.DeleteFunc(slices.Clone(w.Options), func(o string) bool { return o == "nofail" || o == "nobootwait" })
		if err := w.system.run(ctx, "mount", "-t", w.Type, "-o", strings.Join(append([]string{"defaults"}, options...), ","), "--", w.Device, w.Path); err != nil {
			return err
		}
	}
	if w.Type == "tmpfs" {
		options := slices.DeleteFunc(slices.Clone(w.Options), func(o string) bool { return strings.HasPrefix(o, "x-systemd.") || o == "_netdev" })
		w.list(entry{source: w.Device, target: w.Path, kind: w.Type, options: options})
	}
	return nil
}

// isOccupied reports whether something is mounted at the volume's path, other than the
// tmpfs that the image keeps at /tmp, which the volume is laid over.
func (w *worker) isOccupied() bool {
	if w.Path != w.system.path("/tmp") || w.Type == "tmpfs" {
		return w.system.isMounted(w.Path)
	}
	mounts, _ := w.system.mounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != w.Path || m.FSType == "tmpfs", false })
	return len(mounts) > 0
}
