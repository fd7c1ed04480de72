package volumes

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

const (
	fstabPath     = "/etc/fstab"
	ownMark       = "comment=landfall"
	cloudInitMark = "comment=cloudconfig"
	// onlyByHand keeps systemd from starting an entry that `mount -a` may mount.
	onlyByHand = "x-systemd.wanted-by=landfall-never.target"
)

// EditFstab replaces the lines of /etc/fstab, if edit changes them. Edits do not overlap.
func EditFstab(edit func(lines []string) []string) error { return editTable(fstabPath, edit) }

func (s *system) editFstab(edit func(lines []string) []string) error {
	return editTable(s.path(fstabPath), edit)
}

func editTable(path string, edit func(lines []string) []string) error {
	path = resolved(path)
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	edited := edit(slices.Clone(lines))
	if slices.Equal(lines, edited) {
		return nil
	}
	return durable.WriteFile(path, []byte(strings.Join(append(edited, ""), "\n")), 0o644)
}

// entry is a line of fstab.
type entry struct {
	source, target, kind string
	options              []string
}

// String never asks for fsck and always says nofail: either could send the boot
// to emergency mode.
func (e entry) String() string {
	options := slices.DeleteFunc(slices.Clone(e.options), func(o string) bool { return o == "nofail" || o == "nobootwait" || o == "" })
	return strings.Join([]string{
		escapeField(e.source), escapeField(e.target), escapeField(cmp.Or(e.kind, "auto")),
		escapeField(strings.Join(append(options, "nofail", ownMark), ",")), "0", "0",
	}, "\t")
}

// fromMounts adds the mark by which tools such as Lima find the lines of cloud-config's mounts.
func (e entry) fromMounts() entry {
	if !slices.Contains(e.options, cloudInitMark) {
		e.options = append(slices.Clip(e.options), cloudInitMark)
	}
	return e
}

func escapeField(field string) string {
	return strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(field)
}

// parseEntry undoes String.
func parseEntry(ownLine string) entry {
	fields := strings.Fields(ownLine)
	for i, field := range fields {
		fields[i] = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
	}
	options := slices.DeleteFunc(strings.Split(fields[3], ","), func(o string) bool { return o == ownMark })
	return entry{source: fields[0], target: fields[1], kind: fields[2], options: options}
}

func (e entry) isDisk() bool {
	return onDisk(userdata.Mount{Device: e.source, Type: e.kind, Options: e.options})
}

// subject returns what a line is about: its mount point, or for swap its source.
func subject(line string) string {
	fields := strings.Fields(line)
	switch {
	case len(fields) < 3 || strings.HasPrefix(fields[0], "#"):
		return ""
	case fields[2] == "swap":
		return fields[0]
	default:
		return filepath.Clean(fields[1])
	}
}

func hasMark(line, mark string) bool {
	fields := strings.Fields(line)
	return subject(line) != "" && len(fields) > 3 && slices.Contains(strings.Split(fields[3], ","), mark)
}

func isOwnLine(line string) bool { return hasMark(line, ownMark) }

// withEntry puts an entry in place of Landfall's or cloud-init's line for the same
// thing. Anyone else's line for it is kept instead.
func withEntry(lines []string, e entry) []string {
	line := e.String()
	i := slices.IndexFunc(lines, func(other string) bool { return subject(other) == subject(line) })
	switch {
	case i < 0:
		return append(lines, line)
	case isOwnLine(lines[i]) || hasMark(lines[i], cloudInitMark):
		lines[i] = line
	}
	return lines
}

// diskEntry returns the line of a volume after a try. With byHand, `mount -a` mounts it:
// a script that prepares a disk expects that, before its next line writes there.
func diskEntry(v Volume, mounted *mount.Mounted, byHand bool) entry {
	e := entry{source: v.Device, target: v.Path, kind: v.Type}
	if mounted != nil {
		e.source, e.kind = fstabSource(v.Device, mounted.Device, mounted.UUID), mounted.Type
	}
	takesOwner := slices.Contains([]string{"vfat", "exfat", "ntfs", "iso9660", "udf"}, e.kind)
	e.options = slices.DeleteFunc(slices.Clone(v.Options), func(o string) bool {
		isOwner := strings.HasPrefix(o, "uid=") || strings.HasPrefix(o, "gid=")
		return isOwner && !takesOwner || o == "auto" || o == "_netdev" || strings.HasPrefix(o, "x-systemd.")
	})
	if byHand {
		e.options = append(e.options, onlyByHand)
	} else {
		e.options = append(e.options, "noauto")
	}
	return e
}

// fstabSource returns a name by which mount(8) finds a device, which it cannot do
// for every id, nor for a disk that stands for its partition.
func fstabSource(id, device, uuid string) string {
	switch {
	case isTag(id), resolved(id) == device:
		return id
	case uuid != "":
		return "UUID=" + uuid
	default:
		return device
	}
}

func isTag(id string) bool {
	tag, _, found := strings.Cut(id, "=")
	return found && slices.Contains([]string{"LABEL", "UUID", "PARTLABEL", "PARTUUID"}, tag)
}

func (m *Manager) list(e entry) {
	err := m.system.editFstab(func(lines []string) []string { return withEntry(lines, e.fromMounts()) })
	m.warnIf(err, "fstab line of "+e.target, codeNotWritten)
}

// listUnmounted writes the entries that only reach fstab, and drops those of an earlier configuration.
func (m *Manager) listUnmounted() {
	cfg := m.options.Config
	var entries []entry
	var subjects []string
	hasSwap := false
	for _, planned := range cfg.Mounts {
		e := entry{source: planned.Device, target: planned.Path, kind: planned.Type, options: planned.Options}
		if onDisk(planned) {
			e.source = deviceID(cfg, planned.Device)
		}
		if m.system.isEarly(e.target) && e.kind != "tmpfs" {
			continue
		}
		subjects, hasSwap = append(subjects, subject(e.String())), hasSwap || e.kind == "swap"
		if !isVolume(planned) && e.kind != "swap" && e.target != "/" {
			entries = append(entries, e)
			if !slices.ContainsFunc(m.volumes, func(v *volume) bool { return within(e.target, v.Path) }) {
				_ = os.MkdirAll(e.target, 0o755) // whoever mounts it is told if it is missing
			}
		}
	}
	err := m.system.editFstab(func(lines []string) []string {
		lines = slices.DeleteFunc(lines, func(line string) bool {
			stillSwap := hasSwap && strings.Contains(line, "\tswap\t") // its source may have been resolved
			return (m.complete || m.system.isEarly(subject(line))) && isOwnLine(line) && !stillSwap && !slices.Contains(subjects, subject(line))
		})
		for _, e := range entries {
			lines = withEntry(lines, e.fromMounts())
		}
		return lines
	})
	m.warnIf(err, "fstab", codeNotWritten)
}
