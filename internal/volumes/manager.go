// Package volumes joins the mount engine to the configuration. It owns what is done
// about each volume over a machine's life: the guard on its mount point, the wait
// for its disk, its owner, its place in fstab and systemd, and the watch on its health.
package volumes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	beatEvery = 10 * time.Second
	// stopGrace is how long Run waits for its workers. One that is in fsck or mkfs,
	// or on a hung disk, is left to finish, and mounts nothing afterwards.
	stopGrace = time.Second
)

// Options configures a Manager. The functions are called from any goroutine, and
// must not call the Manager.
type Options struct {
	Config     *userdata.Config
	InstanceID string
	// Instance gives the platform's own disks their names and defaults.
	Instance userdata.Instance
	// ConfigValid says that Config is the whole configuration, without errors. Only
	// then, and if it is not Partial, is anything formatted, partitioned or grown, or
	// a volume that it no longer names left unmounted and its guard lifted.
	ConfigValid bool
	// Provisioned says that cloud-init or another Manager has set this instance up, so
	// that `overwrite: true` has had its chance, for good.
	Provisioned bool
	// StateDir is this package's own folder.
	StateDir string
	// Journal keeps what has been done on this instance. Its methods fail while it
	// cannot be read; see bootstrap.Runner.Note.
	Journal interface {
		Note(name string) (string, error)
		SetNote(name, text string) error
	}
	Secrets secrets.Supply
	Systemd *systemd.Manager
	Report  func([]status.Volume)
	// Warn gets each warning once, and Withdraw gets it again if its cause goes.
	Warn, Withdraw func(status.Warning)
	// Beat is called every ten seconds while Run is alive.
	Beat func()
}

// Manager keeps the volumes of one configuration mounted.
type Manager struct {
	options Options
	system  *system
	// complete is set when no part of the configuration is missing.
	complete   bool
	state      *state
	setups     *setups
	overwrites *overwrites
	newcomers  *newcomers
	coldplug   *coldplug
	volumes    []*volume

	mutex sync.Mutex
	// changed is closed, and replaced, whenever anything under mutex changes.
	changed chan struct{}
	// warnings holds the present warning of each topic.
	warnings               map[string]status.Warning
	accountsExist          bool
	rootGrown, useRecorded bool
}

// volume is a Volume and where it stands.
type volume struct {
	Volume
	above *volume
	// early is set if systemd uses the path before the agent may mount anything.
	early bool
	// busy is held while the volume's disk is being changed or mounted.
	busy chan struct{}

	// The rest is under Manager.mutex.
	status status.Volume
	// mounts counts the times that it has been mounted.
	mounts                   int
	mounted, tried, prepared bool
	// decided is set once a try has ended either way. A slow share counts as tried before that.
	decided bool
	// lacking is set from a try that failed for a lack until it is mounted.
	lacking bool
	// supplied, if set, tells whether what the last try lacked has come.
	supplied func() bool
	// covered holds the homes that are closed. With any, it does not count as mounted.
	covered []string
}

// New returns a Manager. It reads its state, and changes nothing.
func New(options Options) *Manager { return newManager(options, thisMachine(options.Systemd)) }

func newManager(options Options, sys *system) *Manager {
	m := &Manager{
		options: options, system: sys, complete: options.ConfigValid && !options.Config.Partial,
		state: loadState(options.StateDir), coldplug: newColdplug(sys.settleUdev),
		changed: make(chan struct{}), warnings: map[string]status.Warning{},
	}
	m.options.Config = m.withPlatformDisks()
	var known []Volume
	if !m.complete { // or a typo would lock users out of their homes, and their keys there
		known = m.state.lastMounted()
	}
	passwd := m.passwd()
	m.newcomers = newNewcomers(m, passwd)
	for _, planned := range planFor(m.options.Config, passwd, known) {
		v := &volume{Volume: planned, above: m.named(planned.parent), early: sys.isEarly(planned.Path), busy: make(chan struct{}, 1)}
		v.status = status.Volume{Name: v.Name, Path: v.Path, Optional: !v.Required, Home: v.Home}
		v.status.Condition = v.status.Become(status.Waiting, string(mount.NotFound), "looking for "+v.Device, time.Now())
		m.volumes = append(m.volumes, v)
	}
	m.setups = newSetups(m)
	m.overwrites = &overwrites{manager: m, seen: map[string]bool{}}
	return m
}

// Volumes is Plan with the accounts that the machine already has taken into account:
// their homes make a volume required too.
func (m *Manager) Volumes() []Volume {
	volumes := make([]Volume, len(m.volumes))
	for i, v := range m.volumes {
		volumes[i] = v.Volume
	}
	return volumes
}

// Run finds, formats, mounts, grows and watches the volumes until ctx ends. It
// leaves them mounted, and may be called again after Unmount.
func (m *Manager) Run(ctx context.Context) {
	m.listUnmounted()
	var workers sync.WaitGroup
	for _, v := range m.volumes {
		workers.Go(func() { m.keepMounted(ctx, v) })
	}
	for i := range m.setups.all {
		workers.Go(func() { m.setups.carryOut(ctx, i) })
	}
	workers.Go(func() {
		if err := m.overwrites.record(ctx); ctx.Err() == nil {
			m.warnIf(err, "use of the disks", codeNotWritten)
		}
		m.update(func() { m.useRecorded = true })
	})
	workers.Go(func() { m.releaseServices(ctx) })
	firstTries, tried := context.WithCancel(ctx)
	defer tried()
	workers.Go(func() { m.coldplug.wait(firstTries) })
	workers.Go(func() {
		_ = m.Settle(ctx) // either way, nobody waits for udev any more
		tried()
	})
	workers.Go(func() {
		m.growRoot(ctx)
		m.update(func() { m.rootGrown = true })
	})

	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for ctx.Err() == nil {
		m.mutex.Lock() // which shows that no worker is stuck with it
		alive := m.options.Beat
		m.mutex.Unlock()
		if alive != nil {
			alive()
		}
		select {
		case <-beat.C:
		case <-ctx.Done():
		}
	}
	stopped := make(chan struct{})
	go func() {
		m.overwrites.close() // nobody watches for disks from here on
		workers.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(stopGrace):
	}
}

// Settle waits until every volume has had its first try: each disk that is present
// has been mounted or refused.
func (m *Manager) Settle(ctx context.Context) error {
	return m.await(ctx, func() bool {
		return m.rootGrown && (m.useRecorded || len(m.setups.overwriting()) == 0) && m.setups.settled() && !slices.ContainsFunc(m.volumes, func(v *volume) bool { return !v.tried })
	})
}

// Claim says that the accounts now exist. New homes get their owner and skeleton
// before it returns, and those on later volumes as they are mounted.
func (m *Manager) Claim(ctx context.Context) error {
	m.update(func() { m.accountsExist = true })
	m.allowLogins(ctx)
	err := m.await(ctx, func() bool {
		return !slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.status.State == status.Mounted && !v.prepared })
	})
	m.newcomers.review()
	return err
}

// Wait waits until a volume is mounted and claimed.
func (m *Manager) Wait(ctx context.Context, name string) error {
	v := m.named(name)
	if v == nil {
		return fmt.Errorf("there is no volume named %q; add it to landfall.volumes", name)
	}
	return m.await(ctx, func() bool { return v.mounted && v.prepared })
}

// Mounted reports whether a volume is mounted now.
func (m *Manager) Mounted(name string) bool {
	v := m.named(name)
	return v != nil && m.holds(func() bool { return v.mounted })
}

// Unmount flushes and unmounts every volume, once Run has been stopped, or in a
// process that never called it. See mount.Unmount for force and for the time it takes.
func (m *Manager) Unmount(ctx context.Context, force bool) error {
	// Volumes of an earlier configuration may still be mounted.
	former := m.state.except(m.volumes)
	failures := make([]error, len(m.volumes)+len(former))
	var workers sync.WaitGroup
	for i, v := range m.volumes {
		// A tmpfs or the like stands in no disk's way, or goes with the volume that it lies on.
		if v.OnDisk || v.Required {
			workers.Go(func() { failures[i] = m.unmount(ctx, v, force) })
		}
	}
	for i, r := range former {
		if (r.UUID != "" || r.Guarded) && m.system.isMounted(r.Path) {
			workers.Go(func() { failures[len(m.volumes)+i] = m.unmountFormer(ctx, r, force) })
		}
	}
	workers.Wait()
	for i, v := range m.volumes {
		if failures[i] == nil && !m.system.isMounted(v.Path) {
			m.resolve(spaceTopic(v))
			m.update(func() {
				v.covered = nil
				v.mounted, v.tried, v.prepared, v.decided, v.lacking = false, false, false, false, false
				v.become(status.Unmounted, "", "")
			})
		}
	}
	return errors.Join(failures...)
}

func (m *Manager) unmount(ctx context.Context, v *volume, force bool) error {
	if !v.acquire(ctx) {
		return fmt.Errorf("volume %s is still being checked or formatted, and is not safe to detach", v.Name)
	}
	defer v.release()
	if m.leaveJournal(ctx, v) {
		defer func() { _ = m.system.run(context.WithoutCancel(ctx), "journalctl", "--flush") }() // or else it stays in memory
	}
	var err error
	if v.isLayered() || v.OnDisk && (m.state.volume(v.Path).UUID != "" || m.system.isMounted(v.Path)) {
		err = m.unmountStack(ctx, v.Volume, force)
	} else { // a disk that was never this volume may be in use as something else
		err = m.system.unmount(ctx, "", v.Path, force)
	}
	if err != nil {
		m.mutex.Lock()
		covered := v.covered
		m.mutex.Unlock()
		for _, path := range covered {
			err = errors.Join(err, m.system.cover(path))
		}
		return fmt.Errorf("volume %s: %w", v.Name, err)
	}
	if v.isOutermost() {
		m.guard(v)
	}
	return nil
}

func (m *Manager) unmountFormer(ctx context.Context, r record, force bool) (err error) {
	if r.UUID != "" {
		err = m.unmountStack(ctx, r.volume(), force)
	} else {
		err = m.system.unmount(ctx, "", r.Path, force)
	}
	if err != nil {
		return fmt.Errorf("volume %s: %w", r.Name, err)
	}
	// One that was found mounted has had no guard. One that lay on another volume has no mount point now.
	if _, err := os.Stat(r.Path); err == nil && r.Guarded {
		if _, err := m.system.guard(r.Path); err != nil {
			m.warn(codeUnguarded, "volume %s: %v", r.Name, err)
		}
	}
	return nil
}

func (m *Manager) unmountStack(ctx context.Context, v Volume, force bool) error {
	stack, _ := m.stack(v) // with no disk left, there may still be a mount and layers
	return m.system.unmountStack(stack, ctx, force)
}

// acquire takes v.busy. It succeeds on a free volume even after ctx has ended.
func (v *volume) acquire(ctx context.Context) bool {
	select {
	case v.busy <- struct{}{}:
		return true
	default:
	}
	select {
	case v.busy <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

// isOutermost reports whether no other volume's guard keeps writers off the mount point.
func (v *volume) isOutermost() bool { return v.above == nil || v.above.early && v.above.isOutermost() }

func (v *volume) release() { <-v.busy }

func (v *volume) become(state status.State, code, reason string) {
	v.status.Condition = v.status.Become(state, code, status.Printable(reason), time.Now())
}

func (m *Manager) named(name string) *volume {
	if i := slices.IndexFunc(m.volumes, func(v *volume) bool { return v.Name == name }); i >= 0 {
		return m.volumes[i]
	}
	return nil
}

// update makes a change, and tells whoever waits or watches.
func (m *Manager) update(change func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	before, needed := m.statuses(), m.needs()
	change()
	if after := m.statuses(); !slices.Equal(before, after) || !slices.Equal(needed, m.needs()) {
		m.publish(after)
	}
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *Manager) publish(volumes []status.Volume) {
	m.showAtLogin(volumes)
	if m.options.Report != nil {
		m.options.Report(volumes)
	}
}

func (m *Manager) statuses() []status.Volume {
	volumes := make([]status.Volume, len(m.volumes))
	for i, v := range m.volumes {
		volumes[i] = v.status
	}
	return volumes
}

func (m *Manager) needs() []bool {
	needs := make([]bool, len(m.volumes))
	for i, v := range m.volumes {
		needs[i] = v.needsCloudConfig()
	}
	return needs
}

func (m *Manager) holds(condition func() bool) bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return condition()
}

// await waits for a condition on what is under m.mutex.
func (m *Manager) await(ctx context.Context, condition func() bool) error {
	for {
		m.mutex.Lock()
		met, changed := condition(), m.changed
		m.mutex.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// incomplete says why the configuration is not trusted to change a disk.
func (m *Manager) incomplete() string {
	reason := "the configuration was not wholly read"
	if cause := m.options.Config.PartialCause; cause != "" {
		reason += " (" + cause + ")"
	}
	return reason
}
