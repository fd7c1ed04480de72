package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/host"
)

const changesDir = scratchDir + "/changes"

// A Stage is a Root whose changes can be written to what it was made from. Until then they
// are on a scratch disk, so what is made and removed again never reaches the original.
type Stage struct {
	*Root
	// mounts are the mount points of the original's filesystems, the outermost first.
	mounts []string
	// image is nil for a directory.
	image *diskImage
}

// StageDirectory makes a stage of a root filesystem, with any others that are mounted in it.
func StageDirectory(ctx context.Context, dir string) (*Stage, error) {
	s := &Stage{}
	return s, s.open(ctx, func() error {
		// Opened before /run is covered.
		original, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer original.Close()
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("cannot write to %s: %w", dir, err)
		}
		tree, err := unix.OpenTree(int(original.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
		if err != nil {
			return fmt.Errorf("cannot mount %s: %w", dir, err)
		}
		defer unix.Close(tree)
		if err := mountScratch(); err != nil {
			return err
		}
		return unix.MoveMount(tree, "", unix.AT_FDCWD, imageDir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// open calls mount, which mounts the scratch directory and the original at imageDir.
func (s *Stage) open(ctx context.Context, mount func() error) error {
	scratch, err := newScratchDisk(ctx)
	if err != nil {
		return fmt.Errorf("cannot make a scratch disk: %w", err)
	}
	defer scratch.Close() // a mount keeps the device
	s.Root, err = newRoot(func() error {
		if err := mount(); err != nil {
			return err
		}
		if err := errors.Join(os.Mkdir(changesDir, 0o700), unix.Mount(scratch.Device(), changesDir, "ext4", 0, "noinit_itable,nobarrier")); err != nil {
			return fmt.Errorf("cannot mount the scratch disk: %w", err)
		}
		if s.mounts, err = originalMounts(); err != nil {
			return err
		}
		for i, point := range s.mounts {
			var info unix.Stat_t
			top := layerDir(i)
			err := errors.Join(unix.Stat(imageDir+point, &info), os.MkdirAll(top+"/upper", 0o755), os.Mkdir(top+"/work", 0o755),
				unix.Chown(top+"/upper", int(info.Uid), int(info.Gid)), unix.Chmod(top+"/upper", info.Mode&0o7777))
			if err != nil {
				return err
			}
			// So that the upper layer holds whole files, which can be copied.
			options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work,redirect_dir=off,metacopy=off,index=off", imageDir+point, top)
			if err := mountOverlayAt(mergedDir+point, options); err != nil {
				return err
			}
		}
		return errors.Join(os.Mkdir(changesDir+"/tmp", 0o777), unix.Chmod(changesDir+"/tmp", 0o1777))
	})
	if err == nil {
		s.tmp = changesDir + "/tmp"
	}
	return err
}

func layerDir(i int) string { return filepath.Join(changesDir, strconv.Itoa(i)) }

// newScratchDisk makes a filesystem in a file without a name, as large as there is room for.
func newScratchDisk(ctx context.Context) (*Disk, error) {
	dir := cmp.Or(os.Getenv("TMPDIR"), "/var/tmp")
	backing, err := os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory on a local disk", err)
	}
	var room unix.Statfs_t
	if err := errors.Join(unix.Statfs(dir, &room), backing.Truncate(min(int64(room.Bavail)*room.Bsize, 256<<30)&^(1<<20-1))); err != nil {
		return nil, errors.Join(err, backing.Close())
	}
	disk, err := attachLoop(backing, unix.LoopInfo64{})
	if err != nil {
		return nil, err
	}
	// On the file, since a flush of the device would be one of the host's disk.
	err = host.Run(ctx, "mkfs.ext4", "-q", "-F", "-m0", "-O", "^has_journal,^resize_inode,sparse_super2", "-E", "lazy_itable_init=1,nodiscard", PathOf(backing))
	if err != nil {
		return nil, errors.Join(err, disk.Close())
	}
	return disk, nil
}

// PathOf returns a path by which other programs can open a file that has no name.
func PathOf(file *os.File) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()) }

// originalMounts leaves out what a chroot has of its host, and what cannot bear an overlay.
func originalMounts() ([]string, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(imageDir))
	points := []string{""}
	for _, m := range mounts {
		point := strings.TrimPrefix(m.Mountpoint, imageDir)
		top, _, _ := strings.Cut(strings.TrimPrefix(point, "/"), "/")
		info, err := os.Stat(m.Mountpoint)
		if err == nil && info.IsDir() && isLinuxFilesystem(m.FSType) && !slices.Contains([]string{"dev", "proc", "run", "sys"}, top) {
			points = append(points, point)
		}
	}
	slices.Sort(points)
	return slices.Compact(points), err
}

func isLinuxFilesystem(kind string) bool {
	return slices.Contains([]string{"ext2", "ext3", "ext4", "xfs", "btrfs"}, kind)
}

// Commit writes the changes to the original, and last those under the directory last, which
// may so vouch for the others. No container may be running, and only Close may follow.
func (s *Stage) Commit(ctx context.Context, last string) error {
	return s.thread.do(func() error {
		for _, point := range slices.Backward(s.mounts) {
			if err := unix.Unmount(mergedDir+point, unix.MNT_DETACH); err != nil {
				return err
			}
		}
		// That of the host, put there by Start.
		if info, err := os.Lstat(layerDir(0) + "/upper/etc/resolv.conf"); err == nil && info.Mode().IsRegular() {
			if err := os.Remove(layerDir(0) + "/upper/etc/resolv.conf"); err != nil {
				return err
			}
		}
		var held [][2]string
		for i, point := range s.mounts {
			upper, aside := layerDir(i)+"/upper", layerDir(i)+"/last"
			// Not in a directory, which a failure would leave with files of zeros.
			if s.image != nil {
				if err := wipeReplaced(upper, imageDir+point); err != nil {
					return err
				}
			}
			if err := applyRemovals(upper, imageDir+point); err != nil {
				return err
			}
			if inner, found := strings.CutPrefix(last, point+"/"); found && moveAside(upper, inner, aside) {
				held = append(held, [2]string{aside, imageDir + last})
			}
			if err := copyTree(ctx, upper, imageDir+point); err != nil {
				return err
			}
		}
		for _, trees := range held {
			if err := copyTree(ctx, trees[0], trees[1]); err != nil {
				return err
			}
		}
		if s.image == nil {
			return nil
		}
		return s.image.finish(ctx)
	})
}

// Close throws away whatever has not been committed.
func (s *Stage) Close() {
	s.Root.Close()
	s.image.close()
}
