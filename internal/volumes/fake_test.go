package volumes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
	"github.com/landfall-agent/landfall/systemd"
)

// fakeDisk is a disk, or with an id that ends in -partN a partition.
type fakeDisk struct {
	content mount.Content
	size    int64
	// hang blocks every request until it is closed. slow is how long each takes.
	hang chan struct{}
	slow time.Duration
	// health is what Check says of it.
	health error
	// local makes it one of the platform's, with these ids. key is what opens it, if it is encrypted.
	local bool
	ids   []string
	key   string
}

func blank() *fakeDisk { return &fakeDisk{content: mount.Content{Kind: mount.Blank}, size: 1} }

func ext4(uuid string) *fakeDisk {
	return &fakeDisk{content: mount.Content{Kind: mount.Filesystem, Type: "ext4", UUID: uuid, Label: uuid}, size: 1}
}

// fakeMachine keeps the contracts of package mount, whose own tests hold it to them.
// Its files are real, under root, which stands for ROOT in user-data.
type fakeMachine struct {
	t    *testing.T
	root string

	mutex   sync.Mutex
	disks   map[string]*fakeDisk
	mounted map[string]string // from path to id
	guarded map[string]bool
	tools   map[string]bool
	// notes is the journal.
	notes map[string]string
	// log has a line for each change to a disk.
	log []string
	// share is what starting a mount unit does.
	share    func(ctx context.Context) error
	failures map[string]error
	volumes  []status.Volume
	warnings []status.Warning
	wanted   bool
	usage    usage
}

// simulate runs a test on a new machine, in a time of its own.
func simulate(t *testing.T, test func(*testing.T, *fakeMachine)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fakeMachine{
			t: t, root: resolved(t.TempDir()), disks: map[string]*fakeDisk{},
			mounted: map[string]string{}, guarded: map[string]bool{}, failures: map[string]error{}, tools: map[string]bool{}, notes: map[string]string{},
		}
		f.write("/etc/fstab", "")
		test(t, f)
	})
}

func (f *fakeMachine) with(change func()) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	change()
}

func (f *fakeMachine) write(name, text string) {
	f.t.Helper()
	check(f.t, os.MkdirAll(filepath.Dir(f.root+name), 0o755))
	check(f.t, os.WriteFile(f.root+name, []byte(strings.ReplaceAll(text, "ROOT", f.root)), 0o644))
}

func (f *fakeMachine) read(name string) string {
	text, _ := os.ReadFile(f.root + name)
	return f.short(string(text))
}

func (f *fakeMachine) short(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, f.root, "ROOT"), "\t", " ")
}

func (f *fakeMachine) note(format string, args ...any) {
	f.log = append(f.log, f.short(fmt.Sprintf(format, args...)))
}

func (f *fakeMachine) lookUp(id string) (string, *fakeDisk, error) {
	for name, d := range f.disks {
		if name == strings.TrimPrefix(id, "/dev/fake/") || slices.Contains(d.ids, id) || d.content.Label != "" && id == "LABEL="+d.content.Label {
			return name, d, nil
		}
	}
	return "", nil, &mount.Error{Code: mount.NotFound, Message: "no device " + id}
}

// use runs a request on a disk.
func (f *fakeMachine) use(id string, request func(name string, d *fakeDisk) error) (err error) {
	var disk fakeDisk
	f.with(func() {
		if _, d, _ := f.lookUp(id); d != nil {
			disk = *d
		}
	})
	if time.Sleep(disk.slow); disk.hang != nil {
		<-disk.hang
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	name, d, err := f.lookUp(id)
	if err != nil {
		return err
	}
	return request(name, d)
}

func (f *fakeMachine) find(id string) (device mount.Device, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	name, d, err := f.lookUp(id)
	if err != nil {
		return device, err
	}
	disk, _, _ := strings.Cut(name, "-part")
	return mount.Device{Path: "/dev/fake/" + name, Disk: "/dev/fake/" + disk, Local: d.local, IDs: d.ids}, nil
}

func (f *fakeMachine) devices() (devices []mount.Device, _ error) {
	var names []string
	f.with(func() { names = slices.Sorted(maps.Keys(f.disks)) })
	for _, name := range names {
		d, _ := f.find(name)
		devices = append(devices, d)
	}
	return devices, nil
}

// open keeps a stripe's content on its first disk.
func (f *fakeMachine) open(s mount.Stack, ctx context.Context) (opened mount.Opened, err error) { //nolint:revive // as Stack.Open
	opened.ID = s.Devices[0]
	if s.Key != nil {
		key, err := s.Key(ctx)
		if err != nil {
			return opened, err
		}
		if err := f.use(opened.ID, func(_ string, d *fakeDisk) error {
			if d.key = cmp.Or(d.key, key); d.key != key {
				return &mount.Error{Code: mount.KeyRejected, Message: "wrong key"}
			}
			return nil
		}); err != nil {
			return opened, err
		}
		opened.LUKS = "luks-" + opened.ID
	}
	if s.Format != "" {
		var made bool
		if _, made, err = f.format(ctx, opened.ID, mount.FormatOptions{Type: s.Format}); made && len(s.Devices) > 1 {
			f.with(func() { f.note("stripe %v scratch=%v", s.Devices, s.Scratch) })
		}
	}
	return opened, err
}

func (f *fakeMachine) activity(device string) (a mount.Activity) {
	f.with(func() {
		if _, d, _ := f.lookUp(device); d != nil && d.hang != nil {
			a.InFlight = 1
		} else if d != nil && d.slow > 0 {
			a = mount.Activity{Completed: uint64(time.Now().Unix()), InFlight: 1}
		}
	})
	return a
}

func (f *fakeMachine) format(_ context.Context, id string, o mount.FormatOptions) (content mount.Content, made bool, err error) {
	err = f.use(id, func(name string, d *fakeDisk) error {
		if only := f.disks[name+"-part1"]; only != nil && o.AnyPartition {
			name, d = name+"-part1", only
		}
		if made = d.content.Kind == mount.Blank || o.Consent.Overwrite; made {
			if err := f.failures["format"]; err != nil {
				f.note("fail to format %s", name)
				return err
			}
			f.note("format %s", name)
			d.content = mount.Content{Kind: mount.Filesystem, Type: o.Type, Label: o.Label, UUID: "new-" + name}
		}
		content = d.content
		return nil
	})
	return content, made, err
}

func (f *fakeMachine) partition(_ context.Context, id string, o mount.PartitionOptions) (content mount.Content, made bool, err error) {
	err = f.use(id, func(name string, d *fakeDisk) error {
		if made = d.content.Kind == mount.Blank || o.Consent.Overwrite || o.Consent.Factory && d.content.Label == "factory"; made {
			if err := f.failures["partition"]; err != nil {
				return err
			}
			f.note("partition %s", name)
			d.content = mount.Content{Kind: mount.Partitioned, Type: o.Type}
			for i := range o.Shares {
				f.disks[fmt.Sprint(name, "-part", i+1)] = blank()
			}
		}
		content = d.content
		return nil
	})
	return content, made, err
}

func (f *fakeMachine) mount(_ context.Context, id, path string, options []string) (m *mount.Mounted, err error) {
	err = f.use(id, func(name string, d *fakeDisk) error {
		if only := f.disks[name+"-part1"]; only != nil {
			name, d = name+"-part1", only
		}
		if d.content.Kind != mount.Filesystem {
			return &mount.Error{Code: mount.NoFilesystem, Message: name + " is " + string(d.content.Kind)}
		}
		m = &mount.Mounted{Device: "/dev/fake/" + name, Path: path, Type: d.content.Type, UUID: d.content.UUID, Adopted: f.mounted[path] == name}
		m.Dropped = slices.DeleteFunc(slices.Clone(options), func(o string) bool { return !strings.Contains(o, "id=") })
		f.mounted[path] = name
		return os.MkdirAll(path, 0o755)
	})
	return m, err
}

func (f *fakeMachine) check(m *mount.Mounted) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	switch _, d, _ := f.lookUp(m.Device); {
	case d == nil:
		delete(f.mounted, m.Path)
		return &mount.Error{Code: mount.Vanished, Message: "gone"}
	case f.mounted[m.Path] == "":
		return &mount.Error{Code: mount.NotMounted, Message: "unmounted"}
	default:
		return d.health
	}
}

func (f *fakeMachine) mounts(filter mountinfo.FilterFunc) (found []*mountinfo.Info, _ error) {
	f.with(func() {
		for path, name := range f.mounted {
			m := &mountinfo.Info{Mountpoint: path, Source: "/dev/fake/" + name}
			if skip, _ := filter(m); !skip {
				found = append(found, m)
			}
		}
	})
	return found, nil
}

// act logs a change, unless it is set to fail.
func (f *fakeMachine) act(verb, object string, change func()) (err error) {
	f.with(func() {
		if err = f.failures[verb]; err == nil {
			f.note("%s %s", verb, object)
			change()
		}
	})
	return err
}

func (f *fakeMachine) system() *system {
	release := func(path string) error { return f.act("release", path, func() { delete(f.guarded, path) }) }
	return &system{
		root: f.root, units: f, find: f.find, activity: f.activity, format: f.format, partition: f.partition,
		mount: f.mount, check: f.check, mounts: f.mounts, release: release, releaseCovered: release,
		devices: f.devices, open: f.open,
		hasTool: func(name string) (has bool) {
			f.with(func() { has = f.tools[name] })
			return has
		},
		spareDevices: func() []mount.Device {
			devices, _ := f.devices()
			return slices.DeleteFunc(devices, func(d mount.Device) (used bool) {
				f.with(func() { _, disk, _ := f.lookUp(d.Path); used = disk.content.Kind != mount.Blank })
				return used
			})
		},
		unmountStack: func(s mount.Stack, _ context.Context, _ bool) error {
			return f.act("unmount", fmt.Sprint(s.Path, " ", s.Devices, " encrypted=", s.Key != nil), func() { delete(f.mounted, s.Path) })
		},
		identify: func(device string) (content mount.Content, err error) {
			err = f.use(device, func(_ string, d *fakeDisk) error { content = d.content; return nil })
			return content, err
		},
		unmount: func(_ context.Context, _, path string, _ bool) error {
			return f.act("unmount", path, func() { delete(f.mounted, path) })
		},
		diskSize: func(m *mount.Mounted) (size int64) {
			f.with(func() { size = cmp.Or(f.disks[strings.TrimPrefix(m.Device, "/dev/fake/")], blank()).size })
			return size
		},
		guard: func(path string) ([]string, error) {
			f.with(func() { f.guarded[path] = true })
			return nil, nil
		},
		cover:   func(path string) error { return f.act("cover", path, func() {}) },
		uncover: func(string) error { return nil },
		usage: func(string) (u usage, _ error) {
			f.with(func() { u = f.usage })
			return u, nil
		},
		protect: func(path string) error { return f.act("protect", path, func() {}) },
		growDevice: func(_ context.Context, path string, _ []string) (bool, error) {
			return true, f.act("grow-device", path, func() {})
		},
		growFilesystem: func(path string) (bool, error) { return true, f.act("grow", path, func() {}) },
		run:            func(_ context.Context, argv ...string) error { return f.act(argv[0], argv[1], func() {}) },
		account: func(_ context.Context, name string) (host.Account, error) {
			switch {
			case name == "other":
				return host.Account{UID: os.Geteuid() + 1}, nil
			case name != "dev" && !strings.Contains(f.read("/etc/passwd"), name+":"):
				return host.Account{}, fmt.Errorf("there is no user %s", name)
			}
			return host.Account{UID: os.Geteuid(), GID: os.Getegid()}, nil
		},
		watchDevices: func() deviceEvents { return noEvents{} },
	}
}

type noEvents struct{}

func (noEvents) close() {}
func (noEvents) next(ctx context.Context, within time.Duration) bool {
	_ = retry.Sleep(ctx, within)
	return false
}

func (f *fakeMachine) Unit(context.Context, string) (unit systemd.UnitState, _ error) {
	unit.Load = "loaded"
	f.with(func() {
		if f.wanted {
			unit.Active = "activating"
		}
	})
	return unit, nil
}

func (f *fakeMachine) Start(ctx context.Context, _ string) error  { return f.share(ctx) }
func (f *fakeMachine) Enqueue(context.Context, string) error      { return nil }
func (f *fakeMachine) EnqueueAlone(context.Context, string) error { return nil }
func (f *fakeMachine) Reload(context.Context) error               { return nil }
