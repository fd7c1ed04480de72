package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

const (
	// checkEvery bounds how late a dead volume is noticed. The kernel announces
	// neither a filesystem that has shut down nor one that an error made read-only.
	checkEvery = 3 * time.Second
	// scriptGrace is how long a disk that a script has prepared is left to that
	// script, which may go on to tune it, fill it or mount it.
	scriptGrace = 3 * time.Second
)

// worker is one Run's work on one volume.
type worker struct {
	*Manager
	*volume
	// disk is nil for a volume that systemd mounts.
	disk   *mount.Mounted
	opened mount.Opened
	// lost is set once the volume has been mounted and has gone.
	lost bool
	// unprepared is when the disk was last seen without a filesystem, or in use.
	unprepared time.Time
	// fresh holds the directories that were empty and root's when it was mounted.
	fresh map[string]bool
	// beneath holds the homes that are covered, opened before that.
	beneath map[string]*os.Root
	// hadJournal is set if journald kept its files under the mount point before the mount.
	hadJournal bool
	// scarce is what the volume is running out of.
	scarce string
	// keyWanted is set if the last try asked for a key from the controller, and delivered is that for the next.
	keyWanted bool
	delivered *string
	// keyAsked is when the controller was first asked.
	keyAsked time.Time
}

func (m *Manager) keepMounted(ctx context.Context, v *volume) {
	w := &worker{Manager: m, volume: v, beneath: map[string]*os.Root{}}
	defer w.letGo()
	for w.mountWhenReady(ctx) {
		w.watch(ctx)
		w.letGo()
		w.lost = true
	}
}

// mountWhenReady tries until the volume is mounted or ctx ends.
func (w *worker) mountWhenReady(ctx context.Context) bool {
	pace := w.newPacer(w.Required)
	defer pace.close()
	for w.awaitAbove(ctx) && w.acquire(ctx) {
		coldplugged, began := w.coldplug.over.Load(), time.Now()
		err := w.newStallDetector(w.disks).during(ctx, func(err error) { w.failed(err, false, nil) }, func() error {
			err := w.try(ctx)
			if err == nil {
				w.afterMount(ctx)
			}
			return err
		})
		w.release()
		keyWanted := w.keyWanted
		w.keyWanted, w.delivered = false, nil
		took := time.Since(began)
		if ctx.Err() != nil || err == nil {
			return ctx.Err() == nil
		}
		code := codeOf(err)
		if keyWanted && code == codeKeyMissing {
			w.update(func() { w.tried = true })
			w.awaitKey(ctx, false)
			continue
		}
		first := w.holds(func() bool { return !w.tried })
		early := first && (code == mount.NotFound || code == mount.Busy) && !coldplugged
		if early {
			w.coldplug.miss()
		}
		var missing *lack
		if !early {
			missing = w.lackBehind(err)
		}
		lacking := missing != nil || w.holds(func() bool { return w.lacking })
		if w.inFstab && !w.early && w.OnDisk && !early && !w.lost {
			w.list(diskEntry(w.Volume, nil, lacking || !w.Required && isUnprepared(code)))
		}
		w.failed(err, early, missing)
		if lacking && w.holds(func() bool { return w.accountsExist }) {
			w.newcomers.review()
		}
		switch {
		case missing != nil && (missing.supplied != nil || code == mount.MountFailed) || lacking && !w.OnDisk:
			w.awaitSupply(ctx, missing)
		case code == mount.NoFilesystem || code == mount.UnknownContent:
			w.awaitContent(ctx, restAfter(took), func() { pace.pause(ctx, code, early) })
		default:
			pace.pause(ctx, code, early)
		}
		if keyWanted && (code == mount.KeyRejected || code == mount.OpenFailed || code == mount.FormatFailed) {
			w.awaitKey(ctx, true)
		}
	}
	return false
}

// awaitContent pauses for at least rest, unless the volume's devices get a signature.
func (w *worker) awaitContent(ctx context.Context, rest time.Duration, pause func()) {
	stack, _ := w.stack(w.Volume)
	until := time.Now().Add(rest)
	pause()
	_ = retry.Poll(ctx, time.Second, time.Until(until), func() bool {
		return slices.ContainsFunc(append([]string{w.opened.ID}, stack.Devices...), func(id string) bool {
			device, err := w.system.find(id)
			if err != nil {
				return id != ""
			}
			content, _ := w.system.identify(device.Path)
			only, _ := w.system.find(partitionID(id, "1"))
			inside, _ := w.system.identify(only.Path)
			return content.Kind == mount.Filesystem || inside.Kind == mount.Filesystem
		})
	})
}

// failed reports a try that has not mounted the volume. An early one does not count.
func (w *worker) failed(err error, early bool, missing *lack) {
	code := codeOf(err)
	if missing != nil && missing.reason != "" {
		err = errors.New(missing.reason)
	}
	if !early && !w.Required && !w.holds(func() bool { return w.decided }) {
		w.warnAbout("absence of "+w.Path, codeOptional, "volume %s, which is not required, was not mounted at boot: %v", w.Name, err)
	}
	w.update(func() {
		w.tried, w.decided, w.lacking = !early, !early, w.lacking || missing != nil
		if w.supplied = nil; missing != nil {
			w.supplied = missing.supplied
		}
		state := w.stateAfter(code)
		// What a script is in the middle of writing reads as damage.
		if missing != nil || w.lacking && code == mount.UnknownContent {
			state = status.Waiting
		}
		w.become(state, string(code), err.Error())
	})
}

func isUnprepared(code mount.Code) bool {
	return code == mount.NotFound || code == mount.NoFilesystem || code == mount.Busy
}

// disks returns the disks that a try works on, as far as they are there.
func (w *worker) disks() []string {
	if !w.OnDisk {
		return nil
	}
	var disks []string
	stack, _ := w.stack(w.Volume)
	for _, id := range stack.Devices {
		disks = append(disks, w.setups.disksFor(id)...)
	}
	return disks
}

func (w *worker) stateAfter(code mount.Code) status.State {
	transient := code == mount.NotFound || code == mount.Busy || code == mount.Vanished || code == codeKeyMissing ||
		code == mount.NoFilesystem && !w.Required || !w.OnDisk
	if transient && !w.lost {
		return status.Waiting
	}
	return status.Failed
}

// awaitAbove waits for the volume that this one lies on.
func (w *worker) awaitAbove(ctx context.Context) bool {
	if w.above == nil {
		return ctx.Err() == nil
	}
	if w.await(ctx, func() bool { return w.above.tried || w.above.mounted }) != nil {
		return false
	}
	w.update(func() {
		if !w.above.mounted {
			w.tried = true
			w.become(w.stateAfter(mount.NotFound), codeParent, "waiting for volume "+w.above.Name+", which holds its mount point")
		}
	})
	return w.await(ctx, func() bool { return w.above.mounted }) == nil && ctx.Err() == nil
}

func (w *worker) try(ctx context.Context) error {
	w.guard(w.volume)
	if _, err := os.Stat(w.system.path(journalDir)); w.early && err == nil {
		w.hadJournal = true
	}
	if !w.OnDisk {
		return w.mountBySystemd(ctx)
	}
	err := w.mountDisk(ctx)
	switch code := codeOf(err); {
	case code == mount.NotFound && w.lost:
		return &mount.Error{Code: mount.Vanished, Message: "its disk has gone: " + err.Error()}
	case code == mount.NotFound:
		return w.setups.explain(w.Device, err)
	case code == mount.NoFilesystem, code == mount.UnknownContent:
		w.unprepared = time.Now()
	}
	if codeOf(err) == mount.NoFilesystem && !w.complete {
		return fmt.Errorf("nothing is formatted, because %s: %w", w.incomplete(), err)
	}
	return err
}

func (w *worker) mountDisk(ctx context.Context) error {
	// Until udev is done, more local disks may show, and belong in the stripe.
	allShown := !w.isEphemeral() || w.coldplug.over.Load() || w.holds(func() bool { return w.tried })
	stack, err := w.stack(w.Volume)
	if err != nil {
		return err
	}
	if stack.Key != nil {
		stack.Key = w.key
	}
	for _, id := range stack.Devices {
		if err := w.setups.before(ctx, id); err != nil {
			return err
		}
	}
	if err := w.overwrites.record(ctx); err != nil {
		return err
	}
	if w.complete && allShown && !w.lost && !w.isOccupied() {
		stack.Format = w.Format
	}
	if w.opened, err = w.system.open(stack, ctx); err == nil && !w.isLayered() {
		err = w.checkFree(ctx)
	}
	if err == nil {
		w.disk, err = w.system.mount(ctx, w.opened.ID, w.Path, w.Options)
	}
	if code := codeOf(err); !allShown && (code == mount.NoFilesystem || code == mount.BadSet) {
		return &mount.Error{Code: mount.Busy, Message: "waiting for all the local disks to show"}
	} else if err != nil {
		return err
	}
	if err := w.system.check(w.disk); codeOf(err) == mount.Vanished { // adopted, but its disk is dead
		return err
	}
	return nil
}

// checkFree keeps a volume off a disk that another volume has, as when two long
// ids are cut to the same serial, and off one that a script is still working on.
func (w *worker) checkFree(ctx context.Context) error {
	scripted := !w.Required && !w.unprepared.IsZero() || w.Format == "" && w.holds(func() bool { return w.lacking })
	if w.isOccupied() || len(w.volumes) == 1 && !scripted {
		return nil
	}
	device, err := w.system.find(w.Device)
	if err != nil {
		return err
	}
	for _, other := range w.volumes {
		if !other.OnDisk || other.Device == w.Device || len(w.Device) <= 20 || len(other.Device) <= 20 {
			continue
		}
		if same, err := w.system.find(other.Device); err == nil && same.Path == device.Path && !slices.Contains(device.IDs, idName(w.Device)) {
			return &mount.Error{Code: mount.Ambiguous, Message: fmt.Sprintf(
				"%s answers to both %s and %s, the id of volume %s; use ids that differ in their first 20 characters", device.Path, w.Device, other.Device, other.Name)}
		}
	}
	if !scripted {
		return nil
	}
	if content, _ := w.system.identify(device.Path); content.Kind == mount.Filesystem || content.Kind == mount.Partitioned {
		_ = retry.Poll(ctx, supplyEvery, scriptGrace, w.isOccupied)
	}
	elsewhere, _ := w.system.mounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Source != device.Path || m.Mountpoint == resolved(w.Path), false
	})
	if len(elsewhere) > 0 {
		return &mount.Error{Code: mount.Busy, Message: fmt.Sprintf("%s has been prepared, and is mounted at %s", device.Path, elsewhere[0].Mountpoint)}
	}
	return nil
}

func idName(id string) string { return strings.TrimPrefix(id, "/dev/disk/by-id/") }

// afterMount does all that must follow a mount before anything else uses the volume.
func (w *worker) afterMount(ctx context.Context) {
	for _, h := range w.homes {
		w.warnIf(w.system.uncover(h.path), "cover of "+h.path, codeHome) // an earlier run's
	}
	if w.OnDisk && w.Home && !slices.Contains(w.Options, "ro") {
		if err := w.system.protect(w.Path); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			w.warn(codeHome, "volume %s: %v", w.Name, err)
		}
	}
	w.findFresh()
	w.shieldHomes()
	if w.early && (w.disk == nil || !w.disk.Adopted) {
		w.moveIn(ctx)
	}
	if w.OnDisk {
		w.holdUntilShutdown(ctx, w.volume, w.disk.Path)
		w.recordMount()
		if len(w.setups.overwriting()) > 0 {
			w.overwrites.see(w.overwrites.namesOf(w.disk.Device))
		}
	}
	w.resolve("absence of " + w.Path)
	w.update(func() {
		w.covered = slices.Sorted(maps.Keys(w.beneath))
		w.mounted, w.decided, w.prepared, w.lacking = len(w.covered) == 0, true, false, false
		w.mounts++
		if w.disk != nil {
			w.status.Device, w.status.FS, w.status.UUID = w.disk.Device, w.disk.Type, w.disk.UUID
		} else {
			w.status.Device, w.status.FS = w.Device, w.Type
		}
		w.become(status.Mounted, "", "")
	})
}

// isScratch reports whether the volume is expected to come back new after a stop.
func (w *worker) isScratch() bool {
	return w.isEphemeral() || strings.HasPrefix(w.Device, firstEphemeral)
}

func (w *worker) recordMount() {
	last := w.state.volume(w.Path)
	if w.disk.Adopted {
		w.disk.Hidden = last.Hidden
	}
	w.warnHidden(w.volume, w.disk.Hidden)
	if last.Device == w.Device && last.UUID != "" && last.UUID != w.disk.UUID && !w.isScratch() {
		w.warn(codeReplaced, "volume %s now holds the filesystem %s, not %s as before; if that is a surprise, the disk has been replaced", w.Name, w.disk.UUID, last.UUID)
	}
	if w.Type != "" && w.Type != "auto" && w.Type != w.disk.Type {
		w.warn(codeKept, "volume %s holds %s, not %s, and was mounted as it is", w.Name, w.disk.Type, w.Type)
	}
	if len(w.disk.Dropped) > 0 {
		w.warn(codeDropped, "volume %s: %s does not take %s, so it was mounted without; a new filesystem gets that owner, and a home its user",
			w.Name, w.disk.Type, strings.Join(w.disk.Dropped, ","))
	}
	w.save(func(s *stored) {
		r := s.record(w.Path)
		r.Name, r.Device, r.UUID, r.Hidden = w.Name, w.Device, w.disk.UUID, w.disk.Hidden
		r.Type, r.Options = w.disk.Type, w.Options
		from := w.keySource(w.Encrypt)
		r.Devices, r.LUKS, r.KeyFile, r.KeySecret = w.Devices, w.opened.LUKS, from.File, ""
		if isRemote(from) {
			r.KeySecret = from.Name
		}
	})
	if w.inFstab && !w.early {
		w.list(diskEntry(w.Volume, w.disk, !w.Required))
	}
}

// watch keeps a mounted volume claimed, grown and its status true. It returns when
// the volume is to be mounted afresh, or ctx ends.
func (w *worker) watch(ctx context.Context) {
	var size int64
	generation := w.aboveMounts()
	stalls := w.newStallDetector(func() []string {
		if w.disk == nil {
			return nil
		}
		return []string{w.disk.Device}
	})
	for ctx.Err() == nil {
		due := w.holds(func() bool { return w.accountsExist && !w.prepared })
		err := stalls.during(ctx, func(err error) { w.report(err, false) }, func() error {
			err := w.check()
			if err == nil && w.disk != nil && len(w.beneath) == 0 {
				if now := w.system.diskSize(w.disk); now != size {
					size = now
					w.grow(ctx, w.disk.Path)
				}
				w.watchSpace()
			}
			if due && (err == nil || codeOf(err) == mount.ReadOnly) {
				err = errors.Join(err, w.claim(ctx))
			}
			return err
		})
		err = cmp.Or(err, stalls.check(0))
		if ctx.Err() != nil {
			return
		}
		code := w.report(err, due)
		if due && err == nil {
			w.newcomers.review()
		}
		// What someone has unmounted stays so, since they may be repairing it.
		if code == mount.Vanished || code == mount.NotMounted && (!w.OnDisk || w.aboveMounts() != generation || w.wantedBack(ctx, w.volume)) {
			return
		}
		tick, cancel := context.WithTimeout(ctx, checkEvery)
		_ = w.await(tick, func() bool { return !due && w.accountsExist && !w.prepared })
		cancel()
	}
}

func (w *worker) report(err error, claimed bool) mount.Code {
	code := codeOf(err)
	w.update(func() {
		w.tried = true
		w.mounted = code != mount.Vanished && code != mount.NotMounted && code != codeUnresponsive && len(w.covered) == 0
		if code == codeOwnerBusy {
			w.become(status.Waiting, string(code), err.Error())
			return
		} else if err != nil {
			w.become(status.Failed, string(code), err.Error())
			return
		}
		w.prepared = w.prepared || claimed
		w.become(status.Mounted, "", "")
	})
	return code
}

func (w *worker) check() error {
	switch {
	case w.disk != nil:
		return w.system.check(w.disk)
	case !w.isOccupied():
		return &mount.Error{Code: mount.NotMounted, Message: w.Path + " is no longer mounted"}
	default:
		return nil
	}
}

func (w *worker) aboveMounts() int {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.above == nil {
		return 0
	}
	return w.above.mounts
}
