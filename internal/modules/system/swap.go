package system

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Swap makes and uses a swap file.
var Swap = module.Module{Name: "swap", Plan: planSwap}

func planSwap(p *module.Planner) []module.Job {
	swap := p.Swap
	if swap == nil || swap.Size == 0 || swap.Filename == "" {
		return nil
	}
	file := filepath.Join("/", swap.Filename)
	j := module.Job{Volume: p.Env.VolumeOf(file).Name, Summary: "swap to " + file, Input: swap}
	if j.Volume != "" {
		// A line in fstab would have systemd wait for the volume.
		j.Per = userdata.PerBoot
	}
	j.Run = func(ctx context.Context, m *module.Machine) error {
		made, err := makeSwapFile(ctx, m, file, *swap)
		if err != nil || !made {
			return err
		}
		field := strings.NewReplacer(" ", `\040`, "\t", `\011`, `\`, `\134`).Replace(file)
		if j.Volume == "" {
			if err := m.EditFstab(func(lines []string) []string { return withSwapLine(lines, field) }); err != nil {
				return err
			}
		}
		if module.HoldsLines(m.ReadFile("/proc/swaps"), field+" ") {
			return nil
		}
		return m.Run(ctx, "swapon", "--", m.Path(file))
	}
	return []module.Job{j}
}

func withSwapLine(lines []string, field string) []string {
	if slices.ContainsFunc(lines, func(line string) bool { return module.FirstWord(line) == field }) {
		return lines
	}
	return append(lines, field+"\tnone\tswap\tsw\t0\t0")
}

// makeSwapFile reports whether there is a swap file. One that exists is kept, and
// any other file at its path is never overwritten.
func makeSwapFile(ctx context.Context, m *module.Machine, path string, swap userdata.Swap) (bool, error) {
	place, err := m.Locate(path)
	if err != nil {
		return false, err
	}
	defer place.Close()
	if info, err := place.Root.Lstat(place.Name); err == nil {
		if !info.Mode().IsRegular() || !module.IsOurs(info) || info.Size() > 0 && !hasSwapSignature(place) {
			return false, fmt.Errorf("%s exists and is not root's swap file: remove it, or choose another swap.filename", path)
		}
		if info.Size() > 0 {
			return true, nil
		}
	}
	if err := place.MakeDirs(0o755, nil); err != nil {
		return false, err
	}

	draft := place.Name + ".landfall-new"
	_ = place.Root.Remove(draft) // left by a crash; O_EXCL reports one that stays
	file, err := place.Root.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, err
	}
	defer file.Close()
	defer func() { _ = place.Root.Remove(draft) }()
	size, err := allocateSwap(ctx, file, swap)
	if err != nil {
		return false, fmt.Errorf("cannot make %s of %d MiB: %w", path, size>>20, err)
	}
	if size == 0 {
		return false, nil
	}
	// By descriptor, since a user may control the names around it.
	if err := m.Run(ctx, "mkswap", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd())); err != nil {
		return false, err
	}
	return true, errors.Join(file.Sync(), place.Root.Rename(draft, place.Name))
}

func hasSwapSignature(place *module.Place) bool {
	const signature = "SWAPSPACE2"
	file, err := place.Root.OpenFile(place.Name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	found := make([]byte, len(signature))
	_, err = file.ReadAt(found, int64(os.Getpagesize()-len(signature)))
	return err == nil && string(found) == signature
}

func allocateSwap(ctx context.Context, file *os.File, swap userdata.Swap) (size int64, err error) {
	fd := int(file.Fd())
	var filesystem unix.Statfs_t
	var info unix.Sysinfo_t
	if err := errors.Join(unix.Fstatfs(fd, &filesystem), unix.Sysinfo(&info)); err != nil {
		return 0, err
	}
	size = swapSize(swap, int64(info.Totalram)*int64(info.Unit), int64(filesystem.Bfree)*filesystem.Bsize)
	if size == 0 {
		return 0, nil
	}
	if filesystem.Type == unix.BTRFS_SUPER_MAGIC {
		const noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
		if err := unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, noCopyOnWrite); err != nil {
			return size, err
		}
	}
	if err := unix.Fallocate(fd, 0, 0, size); !errors.Is(err, unix.EOPNOTSUPP) {
		return size, err
	}
	zeros := make([]byte, 1<<20)
	for range size >> 20 {
		if _, err := file.Write(zeros); err != nil || ctx.Err() != nil {
			return size, errors.Join(err, ctx.Err())
		}
	}
	return size, nil
}

// swapSize is in whole MiB. "auto" follows cloud-init: as much as memory up to
// 4 GiB, then the square root of it, within maxsize or a quarter of the free space.
func swapSize(swap userdata.Swap, memory, free int64) int64 {
	const gib = 1 << 30
	size := int64(swap.Size)
	if swap.Size == userdata.SizeAuto {
		size = min(memory, max(4, int64(math.Round(math.Sqrt(float64(memory)/gib))))*gib)
		if swap.MaxSize > 0 {
			size = min(size, int64(swap.MaxSize), free/10*9)
		} else {
			size = min(size, free/4)
		}
	}
	return size >> 20 << 20
}
