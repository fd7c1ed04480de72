package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
)

// An extent is a part of an image file, in bytes. A size of 0 runs to the end.
type extent struct {
	offset, size uint64
	// number is 0 for a whole image. uuid and name are those of the partition table.
	number     int
	uuid, name string
}

// NewRootFromImage is NewRoot for a raw disk image, with or without partitions. The
// file is only ever opened for reading.
func NewRootFromImage(ctx context.Context, path string) (*Root, error) {
	image, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	magic := make([]byte, 4)
	if _, err := image.ReadAt(magic, 0); err == nil && bytes.Equal(magic, []byte("QFI\xfb")) {
		return nil, fmt.Errorf("%s is a qcow2 image; make a raw one with: qemu-img convert -O raw %[1]s disk.raw", path)
	}
	extents := partitionsOf(ctx, path)
	return newRoot(func() error {
		if err := mountScratch(); err != nil {
			return err
		}
		for _, part := range extents {
			dir, err := mountIfRoot(ctx, image, part)
			if err != nil {
				return err
			}
			if dir != "" {
				return mountOverlay(dir)
			}
		}
		return fmt.Errorf("%s holds no Linux root filesystem that this kernel can mount; mount it yourself and give the directory", path)
	})
}

// partitionsOf returns the partitions of an image, the largest first, or else all of it.
func partitionsOf(ctx context.Context, path string) []extent {
	// partx fails on an image that has no partition table.
	table, _ := host.Output(ctx, "partx", "--noheadings", "--raw", "--output=START,SECTORS,NR,UUID,NAME", "--", path)
	var extents []extent
	for line := range strings.Lines(table) {
		var start, sectors uint64
		var part extent
		if fields, _ := fmt.Sscan(line, &start, &sectors, &part.number, &part.uuid, &part.name); fields >= 3 {
			part.offset, part.size = start*512, sectors*512
			extents = append(extents, part)
		}
	}
	slices.SortStableFunc(extents, func(a, b extent) int { return cmp.Compare(b.size, a.size) })
	return append(extents, extent{})
}

// mountIfRoot returns where it has mounted the root filesystem in a part of an image,
// or "" if there is none.
func mountIfRoot(ctx context.Context, image *os.File, part extent) (string, error) {
	backing, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", image.Fd()))
	if err != nil {
		return "", err
	}
	disk, err := attachLoop(backing, unix.LoopInfo64{Offset: part.offset, Sizelimit: part.size, Flags: unix.LO_FLAGS_READ_ONLY})
	if err != nil {
		return "", err
	}
	defer disk.Close() // a mount keeps the device
	// A journal that was not closed cannot be replayed on a read-only device, and
	// XFS refuses the UUID of a filesystem that the host has mounted.
	mounted := slices.ContainsFunc([]string{"ro", "ro,norecovery", "ro,norecovery,nouuid"}, func(options string) bool {
		return mountImage(ctx, disk.Device(), options) == nil
	})
	if !mounted {
		return "", nil
	}
	for _, subvolume := range []string{".", "root", "@"} {
		dir := filepath.Join(imageDir, subvolume)
		if _, err := os.Lstat(dir + "/etc/os-release"); !errors.Is(err, os.ErrNotExist) {
			return dir, err
		}
	}
	return "", unix.Unmount(imageDir, 0)
}
