package blockdev

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Extent is where a partition lies, in bytes.
type Extent struct {
	Number      int
	Start, Size int64
}

// ShowPartition brings one partition in the kernel into line with the table on
// the disk, and returns it. Unlike rereading the table, this works while other
// partitions are in use, and can enlarge one that is.
func (d Device) ShowPartition(disk *os.File, want Extent) (Device, error) {
	find := func() (Device, bool) {
		partitions := d.Partitions()
		i := slices.IndexFunc(partitions, func(p Device) bool { return p.Partition == want.Number })
		if i < 0 {
			return Device{}, false
		}
		return partitions[i], true
	}
	var err error
	switch p, known := find(); {
	case !known:
		err = changePartition(disk, unix.BLKPG_ADD_PARTITION, want)
	case p.Start != want.Start || p.Size > want.Size:
		if err = changePartition(disk, unix.BLKPG_DEL_PARTITION, want); err == nil {
			err = changePartition(disk, unix.BLKPG_ADD_PARTITION, want)
		}
	case p.Size < want.Size:
		err = changePartition(disk, unix.BLKPG_RESIZE_PARTITION, want)
	}
	p, known := find()
	if err == nil && !known {
		err = os.ErrNotExist
	}
	if err == nil && !p.HasNode() {
		// Where /dev is not the kernel's own, as in a container, nobody else makes the node.
		_ = os.Remove(p.Path)
		err = unix.Mknod(p.Path, unix.S_IFBLK|0o600, int(p.Number))
	}
	if err != nil {
		return Device{}, fmt.Errorf("the kernel does not take partition %d of %s: %w", want.Number, d.Path, err)
	}
	return p, nil
}

// DropPartitions makes the kernel forget the partitions of a disk whose table is gone.
func (d Device) DropPartitions(disk *os.File) error {
	for _, p := range d.Partitions() {
		if err := changePartition(disk, unix.BLKPG_DEL_PARTITION, Extent{Number: p.Partition}); err != nil {
			return fmt.Errorf("the kernel does not let go of %s: %w", p.Path, err)
		}
	}
	return nil
}

func changePartition(disk *os.File, operation int32, e Extent) error {
	partition := unix.BlkpgPartition{Start: e.Start, Length: e.Size, Pno: int32(e.Number)}
	request := unix.BlkpgIoctlArg{Op: operation, Datalen: int32(unsafe.Sizeof(partition)), Data: (*byte)(unsafe.Pointer(&partition))}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, disk.Fd(), unix.BLKPG, uintptr(unsafe.Pointer(&request)))
	runtime.KeepAlive(disk)
	if errno != 0 {
		return errno
	}
	return nil
}

// Rescan asks a SCSI disk for its size, which most controllers do not announce.
func (d Device) Rescan() {
	if file, err := os.OpenFile(filepath.Join(d.Whole().Sys, "device/rescan"), os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteString("1")
		_ = file.Close()
	}
}
