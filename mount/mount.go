package mount

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// Mount mounts the filesystem on a device at path, with options as in fstab. A disk
// with exactly one partition that holds a filesystem stands for that partition. An
// unclean ext filesystem is checked first, and that is waited for even after ctx ends.
// If the device is already mounted there, the mount is adopted.
func Mount(ctx context.Context, id, path string, options []string) (*Mounted, error) {
	present, err := mountedAt(path)
	if err != nil {
		return nil, failure(MountFailed, "%v", err)
	}
	if present != nil && isVolume(present, id) {
		return adopt(present, id, options)
	}
	l, err := lockID(ctx, id)
	if err != nil {
		return nil, err
	}
	defer l.unlock()
	d, found, err := l.filesystem()
	if err != nil {
		return nil, err
	}
	if err := checkNotRoot(d, found.Type); err != nil {
		return nil, err
	}
	if err := vacate(path); err != nil {
		return nil, err
	}
	parsed := parseOptions(options, found.Type)
	if err := l.checkFilesystem(d, found, parsed); err != nil {
		return nil, err
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	hidden, err := attach(d, path, found.Type, parsed)
	if err != nil {
		return nil, err
	}
	if present, err = mountedAt(path); err != nil || present == nil || deviceOf(present) != d.Number {
		return nil, failure(MountFailed, "%s was mounted, but does not show at %s", d.Path, path)
	}
	m := newMounted(d, found, id, present.Mountpoint, parsed)
	m.Hidden = hidden
	return m, nil
}

// isVolume reports whether a mount is of the device with an id, or of a partition on it.
func isVolume(m *mountinfo.Info, id string) bool {
	d, ok := blockdev.ByNumber(deviceOf(m))
	return ok && (stillAnswers(d.Number, id) || d.Disk != nil && stillAnswers(d.Disk.Number, id))
}

func adopt(present *mountinfo.Info, id string, options []string) (*Mounted, error) {
	d, _ := blockdev.ByNumber(deviceOf(present))
	found, _ := read(d.Path, probe.Identify)
	if found.Doubt != 0 || found.Type == "" { // a superblock in use can be caught in mid-change
		found.Type = present.FSType
	}
	m := newMounted(d, found, id, present.Mountpoint, parseOptions(options, found.Type))
	m.Adopted = true
	return m, nil
}

// filesystem returns the device that is to be mounted.
func (l *locked) filesystem() (blockdev.Device, probe.Result, error) {
	d := l.Device
	found, err := examine(d)
	if err == nil && found.Content == probe.Partitioned {
		d, found, err = l.onlyFilesystem(found.Table)
	}
	switch {
	case err != nil:
	case found.Doubt != 0:
		if err = checkNoWriter(d); err == nil { // mkfs takes no lock
			err = refusal(d.Path, found)
		}
	case found.Content == probe.Blank && d.Number != l.Number:
		err = failure(NoFilesystem, "the partition %s is blank; make a filesystem on it, or configure a format for %s-part%d", d.Path, l.id, d.Partition)
	case found.Content == probe.Blank:
		err = failure(NoFilesystem, "%s (%s) is blank; make a filesystem on it, or configure a format", l.id, d.Path)
	case found.Content != probe.Filesystem:
		err = failure(NoFilesystem, "%s (%s) holds %s, not a filesystem, and was left untouched; %s", l.id, d.Path, found.Type, wayInto(found.Type))
	}
	return d, found, err
}

func wayInto(container string) string {
	const byHand = "open it in an earlier command, and name the device inside"
	switch container {
	case probe.TypeLUKS:
		return "give the volume its key with encrypt, or " + byHand
	case probe.TypeLVM:
		return "name the logical volume, as /dev/GROUP/VOLUME"
	case probe.TypeRAID:
		return "attach all the disks of its array and list them in devices, or " + byHand
	default:
		return byHand
	}
}

func (l *locked) onlyFilesystem(table probe.Table) (blockdev.Device, probe.Result, error) {
	partitions, err := l.partitions(table)
	if err != nil {
		return l.Device, probe.Result{}, err
	}
	var chosen blockdev.Device
	var content probe.Result
	var candidates []string
	for _, p := range partitions {
		found, err := examine(p)
		if err != nil {
			return l.Device, found, err
		}
		// What cannot be read may be the filesystem that is meant, so it counts as one.
		mayBeMeant := slices.Contains([]probe.Doubt{probe.Damaged, probe.Conflicting, probe.Unreadable}, found.Doubt)
		if found.Content == probe.Filesystem || mayBeMeant || len(partitions) == 1 {
			chosen, content, candidates = p, found, append(candidates, p.Path)
		}
	}
	switch len(candidates) {
	case 0:
		err = failure(NoFilesystem, "%s (%s) has a partition table, and no partition with a filesystem; it was left untouched", l.id, l.Path)
	case 1:
	default:
		err = failure(Ambiguous, "%s has filesystems on %s; add -partN to the id to choose one", l.id, strings.Join(candidates, " and "))
	}
	return chosen, content, err
}

// checkNotRoot catches a kernel name that has come to mean the system's own disk.
func checkNotRoot(d blockdev.Device, fsType string) error {
	if root, _ := mountedAt("/"); root != nil && deviceOf(root) == d.Number && fsType != "btrfs" {
		return failure(MountFailed, "%s holds the root filesystem; name the volume by a stable id (see agent disks)", d.Path)
	}
	return nil
}

// vacate clears a mount point of a mount whose disk has been pulled out, and fails
// if anything else is mounted there, but for the tmpfs that many images keep at /tmp.
func vacate(path string) error {
	present, err := mountedAt(path)
	if present == nil || present.Mountpoint == "/tmp" && present.FSType == "tmpfs" {
		return err
	}
	d, exists := blockdev.ByNumber(deviceOf(present))
	if exists && !d.Broken() || !strings.HasPrefix(present.Source, "/dev/") {
		return failure(Busy, "%s (%s) is already mounted at %s; unmount it", present.Source, present.FSType, path)
	}
	// Nothing can be flushed to a disk that is gone, so detaching lazily loses nothing more.
	return errors.Join(Uncover(path), unix.Unmount(present.Mountpoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
}

// checkFilesystem does what must be done to a filesystem before it is mounted.
func (l *locked) checkFilesystem(d blockdev.Device, found probe.Result, options kernelOptions) error {
	if claimed(d) { // mounted elsewhere, or else mounting is about to fail
		return nil
	}
	if err := checkNoWriter(d); err != nil {
		return err
	}
	if options.flags&unix.MS_RDONLY != 0 || d.ReadOnly() {
		return nil
	}
	if err := l.dropIntent(d); err != nil || !found.Unclean {
		return err
	}
	if !host.HasTool("e2fsck") {
		return nil // as at any boot without fsck, the kernel replays the journal
	}
	l.written = true
	findings, err := runTool("", []*os.File{l.file}, "e2fsck", "-p", d.Path)
	const corrected = 1 | 2
	if exit, ok := errors.AsType[*exec.ExitError](err); err == nil || ok && exit.ExitCode()&^corrected == 0 {
		return nil
	}
	return failure(CheckFailed, "%s needs a repair that is not safe to make unasked; take a snapshot, and run `e2fsck %[1]s`. %.300s %v",
		d.Path, strings.Join(strings.Fields(findings), " "), err)
}

func attach(d blockdev.Device, path, fsType string, options kernelOptions) (hidden []string, err error) {
	target, err := locate(path, true)
	if err != nil {
		return nil, failure(MountFailed, "%v", err)
	}
	defer target.close()
	if dir, err := target.open(); err == nil {
		hidden = filesIn(dir)
		dir.Close()
	}
	driver, data := fsType, options.data
	if fsType == "ntfs" {
		driver = "ntfs3"
	}
	try := func() error {
		return unix.Mount(d.Path, target.handle(), driver, options.flags, strings.Join(data, ","))
	}
	if err = try(); err == nil {
		return hidden, nil
	}
	if fsType == "xfs" { // it will not mount a clone beside its original
		data = append(slices.Clip(data), "nouuid")
	}
	// The kernel often says why only in its log, so try again and see what that adds.
	before := kernelLog()
	switch err = try(); {
	case err == nil:
		return hidden, nil
	case errors.Is(err, unix.EBUSY):
		return nil, failure(Busy, "cannot mount %s: it is in use", d.Path)
	case errors.Is(err, unix.ENODEV):
		missing := failure(MountFailed, "cannot mount %s: this kernel has no driver for %s", d.Path, fsType)
		missing.Driver = driver
		return nil, missing
	case d.ReadOnly() && options.flags&unix.MS_RDONLY == 0:
		return nil, failure(MountFailed, "cannot mount %s: it is attached read-only; attach it writable, or add the option ro", d.Path)
	}
	reason := "see dmesg"
	if words := cmp.Or(rejectedOption(driver, options.data), kernelReason(before, kernelLog(), d.Name(), driver)); words != "" {
		reason = "the kernel says: " + words
	}
	return nil, failure(MountFailed, "cannot mount %s (%s) at %s: %v; %s", d.Path, fsType, path, err, reason)
}
