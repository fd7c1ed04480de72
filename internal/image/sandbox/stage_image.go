package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/forks"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
)

const topDir = scratchDir + "/top"

// A diskImage is a raw image whose filesystems are mounted for writing.
type diskImage struct {
	file  *os.File
	parts []*imagePart
}

type imagePart struct {
	extent
	// tags are what fstab may call it, such as LABEL=root, and also its TYPE.
	tags map[string]string
	disk *Disk
}

// StageImage makes a stage of a raw disk image, with each of its Linux filesystems that its
// fstab names. Unless size is 0, the image and its root filesystem first grow to that.
func StageImage(ctx context.Context, file *os.File, size int64) (*Stage, error) {
	s := &Stage{image: &diskImage{file: file}}
	err := s.open(ctx, func() error {
		if err := errors.Join(mountScratch(), os.Mkdir(topDir, 0o755)); err != nil {
			return err
		}
		return s.image.mountAll(ctx, size)
	})
	if err != nil {
		s.image.close()
	}
	return s, err
}

// findRoot also returns the subvolume that the root is in, or "".
func (d *diskImage) findRoot(ctx context.Context) (extent, string, error) {
	for _, part := range partitionsOf(ctx, PathOf(d.file)) {
		if dir, err := mountIfRoot(ctx, d.file, part); err != nil {
			return part, "", err
		} else if dir != "" {
			return part, strings.TrimPrefix(dir, imageDir), unix.Unmount(imageDir, 0)
		}
	}
	return extent{}, "", errors.New("the image holds no Linux root filesystem that this kernel can mount; mount it yourself and give the directory")
}

func (d *diskImage) mountAll(ctx context.Context, size int64) error {
	found, subvolume, err := d.findRoot(ctx)
	if err != nil {
		return err
	}
	if size > 0 {
		if err := d.growPartition(ctx, found, size); err != nil {
			return fmt.Errorf("cannot grow the image: %w", err)
		}
	}
	var root *imagePart
	for _, e := range partitionsOf(ctx, PathOf(d.file)) {
		if part := (&imagePart{extent: e, tags: d.probe(ctx, e)}); e.number == found.number {
			root, d.parts = part, append(d.parts, part)
		} else if e.number != 0 && isLinuxFilesystem(part.tags["TYPE"]) {
			d.parts = append(d.parts, part)
		}
	}
	if err := d.mountRoot(ctx, root, size > 0); err != nil {
		return err
	}
	if err := errors.Join(unix.Mount(topDir+subvolume, imageDir, "", unix.MS_BIND, ""), unix.Unmount(topDir, 0)); err != nil {
		return err
	}
	return d.mountOthers(ctx)
}

func (d *diskImage) probe(ctx context.Context, e extent) map[string]string {
	argv := []string{"blkid", "--probe", "--output", "export", "--offset", fmt.Sprint(e.offset), PathOf(d.file)}
	if e.size > 0 {
		argv = append(argv, "--size", fmt.Sprint(e.size))
	}
	found, _ := host.Output(ctx, argv...) // it fails where there is no filesystem
	tags := map[string]string{"PARTUUID": e.uuid, "PARTLABEL": e.name}
	for line := range strings.Lines(found) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		tags[name] = value
	}
	return tags
}

func (d *diskImage) growPartition(ctx context.Context, root extent, size int64) error {
	if slices.ContainsFunc(partitionsOf(ctx, PathOf(d.file)), func(other extent) bool { return root.number != 0 && other.offset > root.offset }) {
		return errors.New("another partition lies behind that of the root filesystem; leave out --size")
	}
	if err := d.file.Truncate(size); err != nil || root.number == 0 {
		return err
	}
	// sfdisk also moves a GPT's second copy to the new end.
	sfdisk := host.Tool{Argv: []string{"sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "-N", strconv.Itoa(root.number), PathOf(d.file)}, Input: ", +\n"}
	_, err := sfdisk.Output(ctx)
	return err
}

func (d *diskImage) attach(part *imagePart) error {
	if part.disk != nil {
		return nil
	}
	backing, err := os.OpenFile(PathOf(d.file), os.O_RDWR, 0)
	if err == nil {
		part.disk, err = attachLoop(backing, unix.LoopInfo64{Offset: part.offset, Sizelimit: part.size})
	}
	return err
}

func (d *diskImage) mount(part *imagePart, at string, options ...string) error {
	if err := d.attach(part); err != nil {
		return err
	}
	switch part.tags["TYPE"] {
	case "xfs": // the host may have mounted another copy of the image
		options = append(options, "nouuid")
	case "ext4":
		options = append(options, "noinit_itable")
	}
	if err := unix.Mount(part.disk.Device(), at, part.tags["TYPE"], unix.MS_NOATIME, strings.Join(options, ",")); err != nil {
		return fmt.Errorf("cannot mount the %s filesystem of partition %d: %w", part.tags["TYPE"], part.number, err)
	}
	return nil
}

func (d *diskImage) mountRoot(ctx context.Context, root *imagePart, grow bool) error {
	kind := root.tags["TYPE"]
	// Not every kernel grows a mounted ext4.
	if grow && strings.HasPrefix(kind, "ext") {
		if err := d.attach(root); err != nil {
			return err
		}
		const repaired = 1
		err := host.Run(ctx, "e2fsck", "-f", "-p", root.disk.Device())
		if exit, ran := errors.AsType[*exec.ExitError](err); err == nil || ran && exit.ExitCode() == repaired {
			err = host.Run(ctx, "resize2fs", root.disk.Device())
		}
		if err != nil {
			return fmt.Errorf("cannot grow the root filesystem: %w", err)
		}
	}
	err := d.mount(root, topDir)
	switch {
	case err != nil || !grow || strings.HasPrefix(kind, "ext"):
		return err
	case kind == "xfs":
		return host.Run(ctx, "xfs_growfs", topDir)
	case kind == "btrfs":
		return host.Run(ctx, "btrfs", "filesystem", "resize", "max", topDir)
	}
	return fmt.Errorf("cannot grow a root filesystem of type %s; leave out --size", kind)
}

// mountOthers mounts what the image's fstab has of the image itself, such as /boot.
func (d *diskImage) mountOthers(ctx context.Context) error {
	root, err := os.OpenRoot(imageDir)
	if err != nil {
		return err
	}
	defer root.Close()
	fstab, _ := root.ReadFile("etc/fstab") // there may be none
	var entries [][]string
	for line := range strings.Lines(string(fstab)) {
		if fields := strings.Fields(line); len(fields) >= 4 && strings.HasPrefix(fields[1], "/") && fields[1] != "/" {
			entries = append(entries, fields)
		}
	}
	slices.SortStableFunc(entries, func(a, b []string) int { return strings.Compare(a[1], b[1]) })
	for _, entry := range entries {
		tag, value, _ := strings.Cut(entry[0], "=")
		if link, found := strings.CutPrefix(entry[0], "/dev/disk/by-"); found {
			tag, value, _ = strings.Cut(link, "/")
		}
		i := slices.IndexFunc(d.parts, func(part *imagePart) bool {
			return value != "" && strings.EqualFold(part.tags[strings.ToUpper(tag)], strings.Trim(value, `"`))
		})
		// A symlink on the way could lead to the host's files.
		at := filepath.Join(imageDir, filepath.Clean(entry[1]))
		if resolved, _ := filepath.EvalSymlinks(at); i < 0 || resolved != at {
			continue
		}
		subvolume := slices.DeleteFunc(strings.Split(entry[3], ","), func(option string) bool { return !strings.HasPrefix(option, "subvol") })
		if err := d.mount(d.parts[i], at, subvolume...); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// finish unmounts the filesystems, and makes holes of their free blocks, which may hold
// what has been removed. Only a new mount is sure to count all of those as free.
func (d *diskImage) finish(ctx context.Context) error {
	if err := unix.Unmount(imageDir, unix.MNT_DETACH); err != nil {
		return err
	}
	for _, part := range d.parts {
		if part.disk == nil {
			continue
		}
		if err := awaitUnused(ctx, part.disk); err != nil {
			return err
		}
		if err := d.mount(part, topDir); err != nil {
			return err
		}
		if err := errors.Join(host.Run(ctx, "fstrim", topDir), unix.Unmount(topDir, 0), awaitUnused(ctx, part.disk), part.disk.device.Sync()); err != nil {
			return fmt.Errorf("cannot clear the free blocks: %w", err)
		}
	}
	return nil
}

// awaitUnused waits for the last mount of a disk to go, which the kernel may put off.
func awaitUnused(ctx context.Context, disk *Disk) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if err := tryClaim(disk); err == nil {
			return nil
		} else if !errors.Is(err, unix.EBUSY) || retry.Sleep(ctx, 20*time.Millisecond) != nil {
			return fmt.Errorf("the image's filesystem stays mounted: %w", err)
		}
	}
}

func tryClaim(disk *Disk) error {
	defer forks.Hold()()
	device, err := os.OpenFile(disk.Device(), os.O_RDONLY|unix.O_EXCL, 0)
	if err != nil {
		return err
	}
	return device.Close()
}

func (d *diskImage) close() {
	if d == nil {
		return
	}
	for _, part := range d.parts {
		if part.disk != nil {
			_ = part.disk.Close() // finish has reported on what was written
		}
	}
}
