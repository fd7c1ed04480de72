// Package mount owns block devices: it finds one by a stable id, reads what is on
// it, formats it if it is provably blank, and mounts, grows and unmounts it. A Stack
// adds LUKS, LVM and striping.
//
// Every call that may write takes the id and not a device, since it looks the id
// up again once it holds the disk's lock. Each is safe to repeat, and to interrupt.
package mount

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// Device is a disk or a partition.
type Device struct {
	// Path is the device node, and Disk that of the whole disk. Both may differ
	// at the next boot.
	Path, Disk string
	// IDs are stable names that Find accepts.
	IDs  []string
	Size int64
	// Local is set on a disk that the platform provides for scratch data, and wipes at a stop.
	Local bool
	// Layer says how it is made of the devices in On: "luks", "lvm", "raid0" and so on.
	Layer string
	On    []string
}

// Devices lists the disks and partitions that have a medium, and reads none of them.
func Devices() ([]Device, error) {
	found, err := blockdev.List()
	var devices []Device
	for _, d := range found {
		devices = append(devices, exported(d))
	}
	return devices, err
}

// SpareDevices lists those that nothing is built on, and that have no signature or
// that of LUKS, LVM, RAID or ZFS. It reads little, and so proves nothing blank.
func SpareDevices() []Device {
	const smallest = 16 << 20 // less is a boot loader's partition
	found, _ := blockdev.List()
	var spare []Device
	for _, d := range found {
		if d.Size < smallest || d.ReadOnly() || len(d.Holders()) > 0 || len(d.Partitions()) > 0 {
			continue
		}
		if content := glance(d); content.Doubt == probe.Unproved || content.Content == probe.Partitioned || content.Content == probe.Other && content.Type != "swap" {
			spare = append(spare, exported(d))
		}
	}
	return spare
}

func exported(d blockdev.Device) Device {
	device := Device{Path: d.Path, Disk: d.Whole().Path, IDs: d.IDs, Size: d.Size, Local: d.Local, Layer: d.Layer()}
	if device.Layer != "" {
		for _, below := range d.Beneath() {
			device.On = append(device.On, below.Path)
		}
	}
	return device
}

// Activity is the kernel's count of a disk's requests.
type Activity struct{ Completed, InFlight uint64 }

// ActivityOf returns that of the disk that a device node is on. It sends the disk
// nothing, and so returns even if that hangs.
func ActivityOf(device string) Activity {
	var a Activity
	if number, ok := blockdev.NumberOf(device); ok {
		if d, ok := blockdev.ByNumber(number); ok {
			a.Completed, a.InFlight = d.Whole().Requests()
		}
	}
	return a
}

// Kind is the kind of content on a device.
type Kind string

// The kinds of content.
const (
	// Blank means that every place where a format keeps its records was read, and is zero.
	Blank       Kind = "blank"
	Filesystem  Kind = "filesystem"
	Partitioned Kind = "partitioned"
	// Other is a known format that cannot be mounted: LUKS, LVM, RAID, ZFS, swap.
	Other Kind = "other"
	// Unknown is all the rest, read errors included.
	Unknown Kind = "unknown"
)

// Content is what a device holds.
type Content struct {
	Kind Kind
	// Type is spelled as blkid spells it.
	Type, Label, UUID string
	// Reason says why the Kind is Unknown.
	Reason string
}

// Probe reads a block device or an image file. It fails only if that cannot be opened.
func Probe(path string) (Content, error) {
	result, err := read(path, probe.Probe)
	return contentOf(result), err
}

// Identify is Probe for callers that look for a label or a type. It reads far
// less, and so says Unknown of a blank device.
func Identify(path string) (Content, error) {
	result, err := read(path, probe.Identify)
	return contentOf(result), err
}

func contentOf(r probe.Result) Content {
	if r.Doubt != 0 || r.Content == "" {
		return Content{Kind: Unknown, Reason: r.Detail}
	}
	return Content{Kind: Kind(r.Content), Type: r.Type, Label: r.Label, UUID: r.UUID}
}

type prober func(io.ReaderAt, int64) probe.Result

func read(path string, look prober) (probe.Result, error) {
	file, size, err := open(path)
	if err != nil {
		return probe.Result{}, err
	}
	defer file.Close()
	return look(file, size), nil
}

// glance identifies a device that is only a candidate, and that may hang.
func glance(d blockdev.Device) probe.Result {
	found, answered := blockdev.Ask(d, func() probe.Result {
		found, _ := read(d.Path, probe.Identify)
		return found
	})
	if !answered {
		return probe.Result{Doubt: probe.Unreadable, Detail: "no answer"}
	}
	return found
}

func open(path string) (*os.File, int64, error) {
	// Without O_NONBLOCK, opening would close a drive's tray, or wait on a FIFO.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && info.Mode().Type() != os.ModeDevice {
		err = fmt.Errorf("%s is neither a block device nor an image file", path)
	}
	var size int64
	if err == nil {
		size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		file.Close()
		return nil, 0, err
	}
	// Reading ahead would multiply the cost of a probe, and meet errors that it did not ask for.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_RANDOM)
	return file, size, nil
}
