package rig

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/image/sandbox"
)

// Bus is how a disk is connected, which decides its name in /dev/disk/by-id.
type Bus int

const (
	// SCSI disks look like DigitalOcean's volumes: scsi-0DO_Volume_SERIAL.
	SCSI Bus = iota
	// Virtio disks are virtio-SERIAL.
	Virtio
	// NVMe disks are nvme-QEMU_NVMe_Ctrl_SERIAL.
	NVMe
	// CDROM is a read-only SCSI drive: scsi-0QEMU_QEMU_CD-ROM_SERIAL.
	CDROM
)

// A Disk is a loop device held in memory. It outlives the machines that it is given
// to. Set its fields before it is attached.
type Disk struct {
	Serial string
	Bus    Bus
	// Links are more paths under /dev/disk for a container, which has no udev to
	// make them: "by-label/data", for one.
	Links []string
	// QEMU is more options for a VM's -device, such as "logical_block_size=4096".
	QEMU string

	r    *Rig
	loop *sandbox.Disk
}

// Disk makes a blank SCSI disk. XFS needs 300 MiB, and btrfs 128.
func (r *Rig) Disk(serial string, size int64) *Disk {
	r.t.Helper()
	loop, err := sandbox.NewDisk(size)
	r.check(err)
	return r.adopt(serial, loop)
}

// DiskFrom makes a disk of an image file, which machines then change.
func (r *Rig) DiskFrom(serial, path string) *Disk {
	r.t.Helper()
	loop, err := sandbox.OpenDisk(path)
	r.check(err)
	return r.adopt(serial, loop)
}

func (r *Rig) adopt(serial string, loop *sandbox.Disk) *Disk {
	r.t.Cleanup(func() { _ = loop.Close() })
	return &Disk{Serial: serial, r: r, loop: loop}
}

// ISO makes a virtio disk that holds an ISO 9660 filesystem with the given label.
func (r *Rig) ISO(label string, files map[string]string) *Disk {
	r.t.Helper()
	tree, image := r.t.TempDir(), filepath.Join(r.t.TempDir(), "seed.iso")
	r.writeTree(tree, files)
	r.Must("xorrisofs", "-quiet", "-V", label, "-J", "-r", "-o", image, tree)
	d := r.DiskFrom(fmt.Sprint("iso", r.next()), image)
	d.Bus = Virtio
	return d
}

// ID returns the disk's name in /dev/disk/by-id.
func (d *Disk) ID() string {
	prefixes := map[Bus]string{SCSI: "scsi-0DO_Volume_", Virtio: "virtio-", NVMe: "nvme-QEMU_NVMe_Ctrl_", CDROM: "scsi-0QEMU_QEMU_CD-ROM_"}
	return prefixes[d.Bus] + d.Serial
}

// Device returns the disk's path on the host, and in containers.
func (d *Disk) Device() string { return d.loop.Device() }

// Format makes a filesystem with mkfs.TYPE and any more arguments for it, and returns d.
func (d *Disk) Format(filesystem string, arguments ...string) *Disk {
	d.r.t.Helper()
	d.r.check(d.loop.Format(d.r.t.Context(), 0, filesystem, arguments...))
	return d
}

// Partition writes a partition table from an sfdisk script, and returns d. The
// partitions are Device()+"p1" and so on.
func (d *Disk) Partition(script string) *Disk {
	d.r.t.Helper()
	d.r.check(d.loop.Partition(d.r.t.Context(), script))
	return d
}

// Mounted mounts the disk, which no machine may be using, while f runs. Only f sees
// the mount. It returns d.
func (d *Disk) Mounted(f func(dir string) error) *Disk {
	d.r.t.Helper()
	d.r.check(d.loop.Flush())
	d.r.check(sandbox.WithMounted(d.r.t.Context(), d.Device(), f))
	return d
}

// Resize changes the disk's size. A VM learns of it through Machine.Resize.
func (d *Disk) Resize(size int64) {
	d.r.t.Helper()
	d.r.check(d.loop.Resize(size))
}

// Digest returns a hash of every byte, to show that nothing wrote to the disk.
func (d *Disk) Digest() string {
	d.r.t.Helper()
	d.r.check(d.loop.Flush())
	device, err := os.Open(d.Device())
	d.r.check(err)
	defer device.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, device)
	d.r.check(err)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
