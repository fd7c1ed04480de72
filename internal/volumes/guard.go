package volumes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
)

// Guard makes the mount points of required volumes unwritable, and has systemd
// wait for them. A guard lasts across reboots, whatever their user-data. What goes
// wrong here is a warning, since it must not keep a volume from being mounted.
func (m *Manager) Guard(ctx context.Context) {
	if m.state.isNewer() {
		m.warn(codeStateNewer, "%v, and is kept for it; overwrite: true is off for this instance", m.state.unusable)
	} else if m.state.unusable != nil {
		m.warn(codeState, "%v, and is started afresh; overwrite: true is off for this instance", m.state.unusable)
	}
	m.leaveFormer()
	m.noteBootVolumes()
	if len(m.volumes) > 0 {
		m.save(func(s *stored) {
			for _, v := range m.volumes {
				r := s.record(v.Path)
				r.Name, r.Guarded = v.Name, r.Guarded || v.Required && !v.early
			}
		})
	}
	for _, v := range m.volumes {
		if v.isOutermost() { // the others lie behind that guard, or on that volume
			m.guard(v)
		}
		if v.early {
			m.warnIf(m.system.removeUnit(v.Path), "unit of "+v.Path, codeNotWritten)
		} else if v.OnDisk {
			m.installUnit(ctx, v)
		}
	}
	if m.hasEarly() || m.complete {
		m.warnIf(m.system.installEarlyUnit(m.hasEarly()), earlyUnit, codeNotWritten)
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.publish(m.statuses())
}

// guard brings one mount point into line with whether its volume is required.
func (m *Manager) guard(v *volume) {
	if !v.Required || v.early {
		if (m.complete || v.early) && m.state.volume(v.Path).Guarded && m.system.release(v.Path) == nil {
			m.save(func(s *stored) { s.record(v.Path).Guarded = false })
		}
		v.makeMountPoint()
		return
	}
	files, err := m.system.guard(v.Path)
	if err != nil {
		m.warn(codeUnguarded, "volume %s: %v", v.Name, err)
	}
	m.warnHidden(v, files)
}

// makeMountPoint lets a script mount a volume that is not required. If it fails, so
// will the mount, and say why.
func (v *volume) makeMountPoint() {
	if v.above == nil {
		_ = os.MkdirAll(v.Path, 0o755)
	} else if dir, err := v.above.openDir(v.Path, true); err == nil {
		dir.Close()
	}
}

func (m *Manager) warnHidden(v *volume, files []string) {
	if len(files) > 0 && !v.early {
		m.warn(codeHidden, "volume %s covers files that were already in %s, such as %s; they are intact, and `mount --bind / /mnt` shows them under /mnt",
			v.Name, v.Path, strings.Join(files, ", "))
	}
}

// bootVolumesPath lists the mount points that any configuration has had in this boot.
const bootVolumesPath = "/run/landfall/volumes"

func (m *Manager) bootVolumes() []string {
	text, _ := os.ReadFile(m.system.path(bootVolumesPath))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func (m *Manager) noteBootVolumes() {
	paths := m.bootVolumes()
	known := len(paths)
	for _, v := range m.volumes {
		if !slices.Contains(paths, v.Path) {
			paths = append(paths, v.Path)
		}
	}
	if len(paths) > known {
		m.warnIf(durable.WriteFile(m.system.path(bootVolumesPath), []byte(strings.Join(paths, "\n")), 0o600), "volumes of this boot", codeNotWritten)
	}
}

// leaveFormer deals with volumes that an earlier configuration had and this one lacks.
func (m *Manager) leaveFormer() {
	ofThisBoot := m.bootVolumes()
	for _, r := range m.state.except(m.volumes) {
		switch {
		case m.complete && slices.Contains(ofThisBoot, r.Path):
			// What runs now was started with the volume, and would write to the root disk without it.
			if m.system.isMounted(r.Path) {
				m.warn(codeRemoved, "the configuration no longer has volume %s; %s stays mounted until a drain or a reboot", r.Name, r.Path)
			} else if r.Guarded {
				m.warn(codeRemoved, "the configuration no longer has volume %s; %s stays unwritable until a reboot", r.Name, r.Path)
			}
		case m.complete:
			if m.system.forget(r) == nil {
				m.save(func(s *stored) {
					s.Volumes = slices.DeleteFunc(s.Volumes, func(other record) bool { return other.Path == r.Path })
				})
			}
		case r.Guarded && !m.system.isMounted(r.Path):
			m.warn(codeGuardKept, "volume %s is not mounted, because the user-data cannot be used; %s stays unwritable until that is fixed", r.Name, r.Path)
		}
	}
}

func (s *system) forget(r record) error {
	if r.Guarded {
		if err := s.release(r.Path); err != nil {
			return err
		}
	}
	return s.removeUnit(r.Path)
}

// Forget removes the guards, mount units and fstab lines that this package has left
// on the root disk, as when an image is sealed. No volume may be mounted.
func Forget(stateDir string) error { return thisMachine(nil).forgetAll(loadState(stateDir)) }

func (s *system) forgetAll(state *state) error {
	if state.isNewer() {
		return fmt.Errorf("%w, which alone knows what it has left on this disk; use that release", state.unusable)
	}
	failures := []error{s.editFstab(func(lines []string) []string { return slices.DeleteFunc(lines, isOwnLine) }), s.installEarlyUnit(false)}
	for _, r := range state.except(nil) {
		failures = append(failures, s.forget(r))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	if overwrote := state.overwrote(); overwrote != "" {
		return state.edit(func(s *stored) { *s = stored{Version: stateVersion, Overwrote: overwrote} })
	}
	return os.RemoveAll(filepath.Dir(state.path))
}

func (m *Manager) save(change func(*stored)) {
	m.warnIf(m.state.edit(change), "state", codeNotWritten)
}
