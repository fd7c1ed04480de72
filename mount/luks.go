package mount

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

const (
	// luksHeader is the room that a new LUKS2 header gets: cryptsetup's default.
	luksHeader  = 16 * mebibyte
	luksMinimum = 2 * luksHeader
	// Key derivation takes at most this much memory, so that the volume also opens on a
	// machine of 512 MiB. cryptsetup would take up to 1 GiB of a large one.
	kdfKibibytes = 64 << 10
)

// decideLUKS says whether a device that is to be encrypted gets a new header, or is
// opened as it is.
func decideLUKS(path string, found probe.Result, s Stack) (create bool, err error) {
	switch verdict := decide(found, s.Consent); {
	case verdict == refuse:
		return false, refusal(path, found)
	case verdict != keep && s.Format == "":
		return false, failure(NoFilesystem, "%s is blank; configure a format, or run `cryptsetup luksFormat %[1]s`", path)
	case verdict != keep:
		return true, nil
	case found.Type == probe.TypeLUKS:
		return false, nil
	default:
		return false, failure(NotEncrypted, "%s holds %s that is not encrypted, and was left untouched; "+
			"remove encrypt to use it as it is, or give the volume a blank disk and copy the data over", path, found.Type)
	}
}

// unlock opens the LUKS on a device. unwritten says that nothing has ever been put inside.
func (s Stack) unlock(ctx context.Context, id string) (opened Opened, unwritten bool, err error) {
	l, err := lockID(ctx, id)
	if err != nil {
		return opened, false, err
	}
	defer l.unlock()
	if err := s.dropBroken(); err != nil {
		return opened, false, err
	}
	d, found, err := l.luksTarget(&s.Consent)
	if err != nil {
		return opened, false, err
	}
	create, err := decideLUKS(d.Path, found, s)
	if err != nil {
		return opened, false, err
	}
	mapping, isOpen := mappingOn(d)
	if !isOpen {
		if mapping, found, err = s.openLUKS(ctx, l, d, found, create); err != nil {
			return opened, false, err
		}
	}
	opened = Opened{ID: "dm-name-" + mapping.MappingName(), LUKS: found.UUID}
	return opened, s.Format != "" && isUnwritten(d, found, mapping), nil
}

// luksTarget lets a disk with exactly one LUKS partition stand for that partition.
func (l *locked) luksTarget(consent *Consent) (blockdev.Device, probe.Result, error) {
	found, err := examine(l.Device)
	if err != nil || found.Content != probe.Partitioned {
		return l.Device, found, err
	}
	if consent.Overwrite = l.isFactoryFresh(found, *consent); consent.Overwrite {
		return l.Device, found, nil
	}
	partitions, err := l.partitions(found.Table)
	partitions = slices.DeleteFunc(partitions, func(p blockdev.Device) bool {
		content, _ := read(p.Path, probe.Identify)
		return content.Type != probe.TypeLUKS
	})
	switch {
	case err != nil:
		return l.Device, found, err
	case len(partitions) == 0:
		return l.Device, found, failure(NotEncrypted, "%s has a partition table and no LUKS partition, and was left untouched; "+
			"remove encrypt to use it as it is, or add -partN to the id to encrypt a blank partition", l.Path)
	case len(partitions) > 1:
		return l.Device, found, failure(Ambiguous, "%s has %d LUKS partitions; add -partN to the id to choose one", l.id, len(partitions))
	}
	found, err = examine(partitions[0])
	return partitions[0], found, err
}

func (s Stack) openLUKS(ctx context.Context, l *locked, d blockdev.Device, found probe.Result, create bool) (mapping blockdev.Device, _ probe.Result, err error) {
	if err := needTool("cryptsetup"); err != nil {
		return mapping, found, failure(OpenFailed, "cannot open %s: %v", d.Path, err)
	}
	key, err := s.Key(ctx)
	if err != nil {
		return mapping, found, err
	}
	if key == "" {
		return mapping, found, failure(KeyRejected, "the key for %s is empty, and nothing was changed; supply the key", d.Path)
	}
	if create {
		if err = s.formatLUKS(ctx, l, d, found, key); err == nil {
			found, err = examine(d)
		}
	} else {
		err = l.dropIntent(d)
	}
	if err = errors.Join(err, context.Cause(ctx)); err != nil {
		return mapping, found, err
	}
	// With the volume key in the kernel's keyring, growing would need the key again.
	argv := []string{"cryptsetup", "open", "--type", "luks", "--key-file", "-", "--disable-keyring", "--serialize-memory-hard-pbkdf"}
	if d.ReadOnly() {
		argv = append(argv, "--readonly")
	}
	err = s.tryKeys(d.Path, key, func(key string) error {
		_, err := runTool(key, []*os.File{l.file}, slices.Concat(argv, []string{d.Path, s.Name})...)
		return err
	})
	if err != nil {
		return mapping, found, err
	}
	mapping, isOpen := mappingOn(d)
	if !isOpen {
		return mapping, found, failure(OpenFailed, "%s was opened, but the kernel shows no mapping on it", d.Path)
	}
	return mapping, found, nil
}

// tryKeys calls open with each form of a key, until cryptsetup does not call one wrong.
func (s Stack) tryKeys(path, key string, open func(key string) error) error {
	const wrongKey = 2
	keys, hint := []string{key}, "it is used byte for byte, so a newline at its end counts"
	if bare := strings.TrimRight(key, "\r\n"); s.AnyLineEnd && bare != "" {
		others := slices.DeleteFunc([]string{bare, bare + "\n", bare + "\r\n"}, func(other string) bool { return other == key })
		keys, hint = append(keys, others...), "supply the one that it was encrypted with"
	}
	for _, key := range keys {
		err := open(key)
		if err == nil {
			return nil
		} else if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != wrongKey {
			return openError(path, err)
		}
	}
	return failure(KeyRejected, "the key is wrong for %s, and nothing was changed; %s", path, hint)
}

func openError(path string, err error) error {
	const noMemory = 3
	switch exit, _ := errors.AsType[*exec.ExitError](err); {
	case exit != nil && (exit.ExitCode() == noMemory || exit.ExitCode() < 0):
		return failure(OpenFailed, "deriving the key of %s may need more memory than this machine has; on a larger one, "+
			"run `cryptsetup luksConvertKey --pbkdf-memory %d`: %v", path, kdfKibibytes, err)
	default:
		return failure(OpenFailed, "cannot open %s: %v", path, err)
	}
}

func insideLUKS(d blockdev.Device) blockdev.Extent {
	return blockdev.Extent{Start: luksHeader, Size: d.Size - luksHeader}
}

func (s Stack) formatLUKS(ctx context.Context, l *locked, d blockdev.Device, found probe.Result, key string) error {
	if d.Size < luksMinimum {
		return failure(FormatFailed, "cannot encrypt %s: it is smaller than %d MiB", d.Path, luksMinimum/mebibyte)
	}
	_, err := l.rewrite(ctx, d, found, s.Consent, []blockdev.Extent{insideLUKS(d)}, func(uuid string) error {
		err := l.run(key, "cryptsetup", "luksFormat", "--batch-mode", "--type", "luks2", "--uuid", uuid, "--key-file", "-",
			"--offset", strconv.Itoa(luksHeader/512), "--pbkdf-memory", strconv.Itoa(kdfKibibytes), "--iter-time", "1000", d.Path)
		if err != nil {
			return err
		}
		// A file that was still being written, or a command that makes a new key each
		// time, would leave data that nothing opens. The header then stays unfinished.
		again, err := s.Key(ctx)
		if err == nil && again != key {
			err = errors.New("the key was different when it was read again; it must be the same each time")
		}
		return err
	})
	return err
}

// isUnwritten reports whether the disk is still blank where a mapping keeps its
// data, but for the intent of a format that was cut short before its first write.
func isUnwritten(d blockdev.Device, header probe.Result, mapping blockdev.Device) bool {
	inside, size, err := open(mapping.Path)
	if err != nil {
		return false
	}
	defer inside.Close()
	var intent probe.Region
	if probe.HasIntent(inside, size) {
		intent = probe.Region{Offset: probe.IntentOffset(size), Size: probe.IntentSize}
	}
	unwritten := false
	err = readUncached(d, func(r io.ReaderAt) { unwritten = probe.Unwritten(r, d.Size, header.DataOffset, intent) })
	return unwritten && err == nil
}

func mappingOn(d blockdev.Device) (blockdev.Device, bool) {
	for _, holder := range d.Holders() {
		if holder.Layer() == blockdev.LUKS {
			return holder, true
		}
	}
	return blockdev.Device{}, false
}

// growLUKS makes a mapping fill the device under it.
func growLUKS(mapping, below blockdev.Device) (bool, error) {
	header, err := read(below.Path, probe.Identify)
	if err != nil || header.DataOffset == 0 || below.CurrentSize()-header.DataOffset-mapping.CurrentSize() < slack {
		return false, err
	}
	// A LUKS2 that the initramfs has opened asks for its key.
	name := mapping.MappingName()
	argv := []string{"cryptsetup", "resize", "--batch-mode"}
	crypttab, _ := os.ReadFile("/etc/crypttab")
	if file := crypttabKey(string(crypttab), name); unix.Access(file, unix.R_OK) == nil {
		argv = append(argv, "--key-file", file)
	}
	if _, err := runTool("", nil, append(argv, "--", name)...); err != nil {
		return false, fmt.Errorf("cannot grow the LUKS on %s until it is next opened, as by a reboot; or run `cryptsetup resize %s`: %w", below.Path, name, err)
	}
	return true, nil
}

func crypttabKey(crypttab, name string) string {
	for line := range strings.Lines(crypttab) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == name && strings.HasPrefix(fields[2], "/") {
			return fields[2]
		}
	}
	return ""
}
