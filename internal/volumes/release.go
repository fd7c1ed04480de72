package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Release hands the volumes back to the system, for when Landfall is removed: each
// gets a line in fstab that mounts it at boot, and loses its mount unit and its guard.
// The daemon must have stopped, and the volumes may be mounted. It is safe to repeat.
// The notes say what is left for the administrator to do.
func Release(stateDir string) (notes []string, err error) {
	return thisMachine(nil).handBack(loadState(stateDir))
}

func (s *system) handBack(state *state) (notes []string, err error) {
	records := state.except(nil)
	// The units tell of the volumes even if the state cannot be read.
	for _, path := range s.unitPaths() {
		if !slices.ContainsFunc(records, func(r record) bool { return resolved(r.Path) == path }) {
			records = append(records, record{Path: path, Guarded: true})
		}
	}
	if err := s.editFstab(func(lines []string) []string {
		lines, notes = releasedLines(lines, records)
		return lines
	}); err != nil {
		// The guards stay: without them, writes would land on the root disk.
		return nil, fmt.Errorf("cannot hand the volumes back to %s: %w", fstabPath, err)
	}
	locked, err := s.handBackKeys(records)
	notes = append(notes, locked...)
	failures := []error{err, s.installEarlyUnit(false), ignoreMissing(os.Remove(s.path(noticePath))), ignoreMissing(os.Remove(s.path(loginTimeoutPath)))}
	for _, r := range records {
		if r.Guarded {
			failures = append(failures, s.releaseCovered(r.Path))
		}
		failures = append(failures, s.removeUnit(r.Path))
	}
	return notes, errors.Join(failures...)
}

const crypttabPath = "/etc/crypttab"

// opensAtBoot reports whether systemd will be able to reach a volume's filesystem.
func (r record) opensAtBoot() bool {
	return r.LUKS == "" || r.KeyFile != "" && !slices.ContainsFunc([]string{"/run", "/var/run", "/dev", "/tmp"}, func(dir string) bool { return within(r.KeyFile, dir) })
}

// handBackKeys lists the encrypted volumes in crypttab. udev assembles arrays and
// activates logical volumes by itself.
func (s *system) handBackKeys(records []record) (notes []string, err error) {
	for _, r := range records {
		if r.LUKS == "" {
			continue
		}
		line := fmt.Sprintf("%s\tUUID=%s\t%s\tluks,nofail", layerName(r.Name), r.LUKS, escapeField(r.KeyFile))
		if r.opensAtBoot() {
			notes = append(notes, fmt.Sprintf("%s is encrypted, and is now opened through %s, which needs systemd-cryptsetup", r.Path, crypttabPath))
		} else {
			line = fmt.Sprintf("%s\tUUID=%s\tnone\tluks,nofail,noauto", layerName(r.Name), r.LUKS)
			notes = append(notes, fmt.Sprintf("%s is encrypted, and its key will not be there at boot, so it will NOT be mounted; "+
				"give it a key file in %s, and remove noauto there and in %s", r.Path, crypttabPath, fstabPath))
		}
		err = errors.Join(err, editTable(s.path(crypttabPath), func(lines []string) []string {
			if slices.ContainsFunc(lines, func(other string) bool { return !strings.HasPrefix(other, "#") && strings.Contains(other, r.LUKS) }) {
				return lines
			}
			return append(lines, line)
		}))
	}
	return notes, err
}

// releasedLines returns fstab as it must be for systemd alone to mount the volumes.
func releasedLines(lines []string, records []record) (released, notes []string) {
	for i, line := range lines {
		if isOwnLine(line) {
			e := parseEntry(line)
			e.options = slices.DeleteFunc(e.options, func(o string) bool { return namesOurUnit(o) || o == cloudInitMark })
			lines[i] = e.String()
		}
	}
	for _, r := range records {
		i := slices.IndexFunc(lines, func(line string) bool { return subject(line) == escapeField(r.Path) })
		if i >= 0 && !isOwnLine(lines[i]) {
			continue
		}
		e := diskEntry(Volume{Path: r.Path, Type: r.Type, Options: r.Options}, nil, true)
		if i >= 0 {
			e = parseEntry(lines[i])
		}
		if r.UUID != "" && !isTag(e.source) {
			e.source = "UUID=" + r.UUID
		}
		if !mountKnows(e) {
			notes = append(notes, fmt.Sprintf("no disk is known for %s, so nothing will be mounted there; add a line to %s", r.Path, fstabPath))
			if i >= 0 {
				lines = slices.Delete(lines, i, i+1)
			}
			continue
		}
		e.options = releasedOptions(e, r)
		lines = withEntry(lines, e)
	}
	return lines, notes
}

func releasedOptions(e entry, r record) []string {
	options := slices.DeleteFunc(e.options, func(o string) bool { return o == "noauto" || namesOurUnit(o) })
	add := func(option string) {
		if !slices.Contains(options, option) {
			options = append(options, option)
		}
	}
	// With nofail alone, nothing waits for the mount, and a login could come before it.
	switch {
	case !r.opensAtBoot():
		add("noauto")
	case slices.Contains(r.Options, "_netdev"):
		add("_netdev")
		if r.Guarded {
			add("x-systemd.before=remote-fs.target")
		}
	case r.Guarded && e.isDisk() && !r.volume().isEphemeral(): // which a stop takes away
		add("x-systemd.before=local-fs.target")
	}
	return options
}

// namesOurUnit reports whether an option ties a mount to a unit that goes with the package.
func namesOurUnit(option string) bool {
	key, unit, _ := strings.Cut(option, "=")
	return strings.HasPrefix(key, "x-systemd.") && (strings.HasPrefix(unit, "landfall") ||
		slices.Contains([]string{"cloud-init.service", "cloud-init-network.service", "cloud-init.target", "cloud-final.service"}, unit))
}

// mountKnows reports whether mount(8) can make sense of an entry's source.
func mountKnows(e entry) bool {
	return e.source != "" && (!e.isDisk() || isTag(e.source) || filepath.IsAbs(e.source))
}
