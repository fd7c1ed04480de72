package volumes

import (
	"context"
	"path/filepath"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/mount"
	"github.com/landfall-agent/landfall/systemd"
)

// system is all that this package does to a machine beyond writing files under
// root, so that a test can stand in for the disks and needs no privilege.
type system struct {
	// root is where /etc and /run are.
	root  string
	units units

	find         func(id string) (mount.Device, error)
	devices      func() ([]mount.Device, error)
	spareDevices func() []mount.Device
	hasTool      func(name string) bool
	identify     func(device string) (mount.Content, error)
	activity     func(device string) mount.Activity
	format       func(ctx context.Context, id string, options mount.FormatOptions) (mount.Content, bool, error)
	partition    func(ctx context.Context, id string, options mount.PartitionOptions) (mount.Content, bool, error)
	open         func(mount.Stack, context.Context) (mount.Opened, error)
	unmountStack func(s mount.Stack, ctx context.Context, force bool) error
	mount        func(ctx context.Context, id, path string, options []string) (*mount.Mounted, error)
	unmount      func(ctx context.Context, id, path string, force bool) error
	check        func(*mount.Mounted) error
	diskSize     func(*mount.Mounted) int64

	guard            func(path string) (files []string, err error)
	release, protect func(path string) error
	cover, uncover   func(path string) error
	usage            func(path string) (usage, error)
	releaseCovered   func(path string) error
	growDevice       func(ctx context.Context, path string, takers []string) (bool, error)
	growFilesystem   func(path string) (bool, error)

	mounts       func(mountinfo.FilterFunc) ([]*mountinfo.Info, error)
	account      func(ctx context.Context, name string) (host.Account, error)
	run          func(ctx context.Context, argv ...string) error
	watchDevices func() deviceEvents
	// settleUdev is nil where no udev runs.
	settleUdev func(context.Context)
}

// units is the part of systemd.Manager that volumes need.
type units interface {
	Unit(ctx context.Context, name string) (systemd.UnitState, error)
	Start(ctx context.Context, name string) error
	Enqueue(ctx context.Context, name string) error
	EnqueueAlone(ctx context.Context, name string) error
	Reload(ctx context.Context) error
}

func thisMachine(manager *systemd.Manager) *system {
	s := &system{
		root: "/", units: manager,
		find: mount.Find, devices: mount.Devices, identify: mount.Identify, activity: mount.ActivityOf,
		spareDevices: mount.SpareDevices, hasTool: host.HasTool,
		format: mount.Format, partition: mount.Partition, mount: mount.Mount, unmount: mount.Unmount,
		open: mount.Stack.Open, unmountStack: mount.Stack.Unmount,
		check: (*mount.Mounted).Check, diskSize: (*mount.Mounted).DiskSize,
		guard: mount.Guard, release: mount.Release, releaseCovered: mount.ReleaseCovered, protect: mount.Protect,
		cover: mount.Cover, uncover: mount.Uncover, usage: usageOf,
		growDevice: mount.GrowDevice, growFilesystem: mount.GrowFilesystem,
		mounts: mountinfo.GetMounts, account: host.LookupAccount, run: host.Run, watchDevices: watchDev,
	}
	if host.UdevRuns() {
		s.settleUdev = func(ctx context.Context) { host.SettleUdev(ctx, manager) }
	}
	return s
}

func (s *system) path(name string) string { return filepath.Join(s.root, name) }

// isMounted resolves symlinks only if it must: a dead server would hang a stat.
func (s *system) isMounted(path string) bool {
	inTable := func(path string) bool {
		mounts, _ := s.mounts(mountinfo.SingleEntryFilter(path))
		return len(mounts) > 0
	}
	return inTable(path) || inTable(resolved(path))
}

func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
