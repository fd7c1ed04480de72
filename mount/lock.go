package mount

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/forks"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/holders"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// lockWait is how long another holder of a disk's lock is waited for. udev holds
// it for moments; for anyone else the caller gets Busy, and can say so.
const lockWait = 5 * time.Second

// locked is a device whose whole disk is under flock, the lock that udev and
// systemd's tools respect. The open file also keeps the kernel from giving the
// device's name to another disk, so that a path can be handed to mkfs.
type locked struct {
	blockdev.Device
	id      string
	file    *os.File
	written bool
}

func lockID(ctx context.Context, id string) (*locked, error) {
	d, err := find(id)
	if err != nil {
		return nil, err
	}
	return lock(ctx, d, id)
}

func lock(ctx context.Context, d blockdev.Device, id string) (*locked, error) {
	disk := d.Whole()
	if !disk.HasNode() {
		disk = d
	}
	file, err := openDevice(disk, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	l := &locked{Device: d, id: id, file: file}
	if err = flock(ctx, file); err == nil {
		err = l.checkIdentity()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return l, nil
}

func flock(ctx context.Context, file *os.File) error {
	giveUp := time.Now().Add(lockWait)
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		switch {
		case !errors.Is(err, unix.EWOULDBLOCK):
			return errors.Join(err, context.Cause(ctx))
		case time.Now().After(giveUp):
			return failure(Busy, "%s is locked by another program; lslocks names it", file.Name())
		}
		if retry.Sleep(ctx, 20*time.Millisecond) != nil {
			return context.Cause(ctx)
		}
	}
}

func (l *locked) unlock() {
	_ = unix.Flock(int(l.file.Fd()), unix.LOCK_UN) // a daemon that mkfs left behind may share the file
	if l.written {
		// udev skipped the disk while it was locked. A writer's close makes it look again.
		defer forks.Hold()()
		if file, err := os.OpenFile(l.file.Name(), os.O_WRONLY, 0); err == nil {
			file.Close()
		}
	}
	l.file.Close()
}

func (l *locked) checkIdentity() error {
	if !stillAnswers(l.Number, l.id) || l.CurrentSize() != l.Size {
		return failure(Busy, "%s changed while it was being examined", l.id)
	}
	return nil
}

// openDevice opens a device's node, and proves that the node is that device.
func openDevice(d blockdev.Device, flags int) (*os.File, error) {
	file, err := os.OpenFile(d.Path, flags, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, failure(Busy, "%s is in use: mounted, or held by another program or by the kernel", d.Path)
	}
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil || stat.Rdev != d.Number {
		file.Close()
		return nil, failure(Busy, "%s changed while it was being examined", d.Path)
	}
	return file, nil
}

// openToWrite is openDevice for a writer, which is wholly gone once done has returned.
func openToWrite(d blockdev.Device, flags int) (file *os.File, done func(), err error) {
	release := forks.Hold()
	if file, err = openDevice(d, flags); err != nil {
		release()
		return nil, nil, err
	}
	return file, func() {
		file.Close()
		release()
	}, nil
}

// claimed reports whether a device is mounted, or has any other exclusive user.
func claimed(d blockdev.Device) bool {
	defer forks.Hold()()
	file, err := os.OpenFile(d.Path, os.O_RDONLY|unix.O_EXCL, 0)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, unix.EBUSY)
}

// checkNoWriter fails while a program such as dd, which claims nothing, is writing to a device.
func checkNoWriter(d blockdev.Device) error {
	paths := []string{d.Path, d.Whole().Path}
	for _, p := range d.Partitions() {
		paths = append(paths, p.Path)
	}
	if writers := holders.Writing(paths); len(writers) > 0 {
		return failure(Busy, "%s is being written by %s", d.Path, writers[0])
	}
	return nil
}

// examine probes a device, having dropped what can be dropped of its cache. Only
// sound content is taken from what is left there.
func examine(d blockdev.Device) (probe.Result, error) {
	file, size, err := open(d.Path)
	if err != nil {
		return probe.Result{}, err
	}
	defer file.Close()
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	if found := probe.Identify(file, size); found.Doubt == 0 && found.Type != probe.TypeLUKS {
		return found, nil
	}
	return examineUncached(d, probe.Probe)
}

// partitions returns the partitions in a disk's table, which the kernel then has too.
func (l *locked) partitions(table probe.Table) ([]blockdev.Device, error) {
	if l.Disk != nil {
		return nil, failure(NoFilesystem, "%s is a partition that holds a partition table of its own", l.Path)
	}
	var devices []blockdev.Device
	for _, p := range table.Partitions {
		if p.Extended {
			continue
		}
		d, err := l.ShowPartition(l.file, extent(l.Device, table, p))
		if err != nil {
			return nil, failure(Busy, "%v", err)
		}
		devices = append(devices, d)
	}
	for _, d := range l.Partitions() {
		if logical := table.SectorSize == 0 && d.Partition > 4; logical && d.HasNode() {
			devices = append(devices, d)
		}
	}
	return devices, nil
}

func extent(disk blockdev.Device, table probe.Table, p probe.Partition) blockdev.Extent {
	unit := table.SectorSize
	if unit == 0 {
		unit = disk.SectorSize()
	}
	return blockdev.Extent{Number: p.Number, Start: p.Start * unit, Size: p.Sectors * unit}
}

// run runs a tool that writes to the disk. It takes no context, because killing
// fsck or sfdisk does more harm than waiting. The tool shares the lock, and so
// keeps it if this process dies first.
func (l *locked) run(input string, argv ...string) error {
	l.written = true
	_, err := runTool(input, []*os.File{l.file}, argv...)
	return err
}

func runTool(input string, locks []*os.File, argv ...string) (string, error) {
	return host.Tool{Argv: argv, Input: input, Files: locks, Env: []string{"LC_ALL=C", "LOCK_BLOCK_DEVICE=0"}}.Output(context.Background())
}

// needTool fails, before anything has been written, if a program is missing.
func needTool(name string) error {
	if !host.HasTool(name) {
		return notInstalled(name)
	}
	return nil
}
