package agent

import (
	"context"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// reopenEvery is how often a journal that cannot be used is tried again.
const reopenEvery = 2 * time.Second

// bootMachine is what the boot asks of the machine.
type bootMachine interface {
	// Reached reports whether a gate's unit has left its mark.
	Reached(mark string) bool
	// NetworkUnits returns the units that will say when the network is up, or none if it plainly is.
	NetworkUnits() []string
	RebootScheduled() bool
	TryCheck(context.Context, userdata.Check) error
	HostKeys() []string
}

// boot is stages 3 to 5, and the watching that follows. A drain ends it, and
// "agent resume" makes a new one.
//
// It goes through its phases from the top whenever something has happened, and
// stops at the first that has to wait. What is done is skipped, so a late volume,
// a retried step and a restart of the agent need no path of their own.
type boot struct {
	goal
	steps   bootSteps
	volumes *volumeWaiter
	units   *unitWaiter
	machine bootMachine

	tracker    *tracker
	record     *recorder
	watchdog   *watchdog
	completion *completion
	wakeUps    chan struct{}

	// work owns the steps, the volumes' loop and the checks.
	work sync.WaitGroup
	// goingDown is set when systemd has refused a job because of a shutdown.
	goingDown atomic.Bool
}

// wait is why a phase cannot be passed yet.
type wait struct {
	cause
	// poll is how soon to look again, where no event will say.
	poll time.Duration
}

// phase returns nil when the boot may go on.
type phase func(ctx context.Context) *wait

// once skips a phase that has been passed before.
func once(p phase) phase {
	passed := false
	return func(ctx context.Context) *wait {
		if passed {
			return nil
		}
		w := p(ctx)
		passed = w == nil
		return w
	}
}

// do is a phase that acts once, and holds nothing up.
func do(act func(context.Context)) phase {
	return once(func(ctx context.Context) *wait { act(ctx); return nil })
}

func (b *boot) phases() []phase {
	mountVolumes, openLogins := do(b.mountVolumes), do(b.openLogins)
	early := []phase{
		// Or files would be written under a /tmp or /var that is yet to be mounted or emptied.
		b.units.milestone("local-fs", "local-fs.target", "systemd-tmpfiles-setup.service"),
		do(func(ctx context.Context) { b.volumes.Guard(ctx); b.tracker.release(guardGate) }),
		b.awaitJournal(mountVolumes, openLogins),
		b.stage(modules.StageBoot),
		mountVolumes,
		b.stage(modules.StageAccounts),
		do(b.claimHomes),
		b.stage(modules.StageVolume),
		openLogins,
	}
	if b.unconfigured {
		return append(early, do(func(context.Context) { b.tracker.release(finalGate) }))
	}
	return append(early,
		once(b.reachVolumesTarget),
		b.units.milestone("multi-user", "multi-user.target", teardownUnit),
		once(b.units.awaitNetwork),
		b.stage(modules.StageFinal),
		do(func(context.Context) { b.steps.findScripts() }),
		b.stage(modules.StageScripts),
		b.stage(modules.StageFinish),
		b.finishCloudConfig,
		once(b.units.awaitTeardownArmed),
		b.runOwnSteps,
		b.stage(modules.StagePower),
		b.awaitReboot,
		once(func(context.Context) *wait { return b.awaitStepsBefore("") }),
		do(b.startChecks),
		once(b.awaitChecks),
		once(b.becomeReady),
	)
}

func (b *boot) run(ctx context.Context) {
	defer b.work.Wait()
	defer b.watchdog.idle(bootLoop)
	phases := b.phases()
	for {
		var blocked wait
		for _, p := range phases {
			b.watchdog.heartbeat(bootLoop)
			if ctx.Err() != nil {
				return
			}
			if w := p(ctx); w != nil {
				blocked = *w
				break
			}
		}
		if ctx.Err() != nil {
			return
		}
		b.noteHostKeys()
		b.tracker.block(blocked.cause)
		b.watchdog.idle(bootLoop)
		if !blocked.isSet() {
			debug.FreeOSMemory() // from here on the daemon mostly sleeps
		}
		var poll <-chan time.Time
		if blocked.poll > 0 {
			poll = time.After(blocked.poll)
		}
		select {
		case <-b.wakeUps:
		case <-poll:
		case <-ctx.Done():
			return
		}
	}
}

// blockOn runs something that may rightly take any time, and says so meanwhile.
func (b *boot) blockOn(why cause, work func()) {
	b.tracker.block(why)
	b.watchdog.idle(bootLoop)
	work()
	b.watchdog.heartbeat(bootLoop)
}

// awaitJournal holds back the steps, none of which can safely run without it, but
// not the phases that need none.
func (b *boot) awaitJournal(regardless ...phase) phase {
	return func(ctx context.Context) *wait {
		if b.steps.open() {
			return nil
		}
		for _, p := range regardless {
			p(ctx)
		}
		return &wait{cause{"booting", "reading the journal"}, reopenEvery}
	}
}

func (b *boot) mountVolumes(ctx context.Context) {
	b.work.Go(func() {
		defer b.watchdog.idle(volumesLoop)
		b.volumes.Run(ctx)
	})
	b.blockOn(cause{"volume_waiting", "looking for the volumes"}, func() {
		_ = b.volumes.Settle(ctx) // each volume's trouble is in its own line
	})
	b.tracker.update(func(f *facts) { f.wasReady = f.record.Ready })
}

func (b *boot) claimHomes(ctx context.Context) {
	b.blockOn(cause{"volume_waiting", "giving new volumes to their owners"}, func() {
		_ = b.volumes.Claim(ctx) // it fails only when ctx ends
	})
}

func (b *boot) openLogins(context.Context) {
	b.tracker.release(loginGate)
	b.noteHostKeys()
}

func (b *boot) noteHostKeys() {
	if !b.tracker.read().released[loginGate] {
		return // they may still be the image's
	}
	keys, known := b.machine.HostKeys(), false
	b.tracker.view(func(f *facts) { known = slices.Equal(f.hostKeys, keys) })
	if !known {
		b.tracker.update(func(f *facts) { f.hostKeys = keys })
	}
}

func (b *boot) reachVolumesTarget(ctx context.Context) *wait {
	if w := b.volumes.awaitRequired(ctx); w != nil {
		return w
	}
	// A volume may have come since its files were skipped.
	if w := b.stage(modules.StageVolume)(ctx); w != nil {
		return w
	}
	if b.problem.isSet() {
		return nil // the volumes that the user-data asks for are unknown
	}
	return b.reach(ctx, volumesTarget)
}

// finishCloudConfig is passed again after a retry, so that the result stays true.
func (b *boot) finishCloudConfig(context.Context) *wait {
	var failures []string
	if b.problem.isSet() {
		failures = append(failures, b.problem.Reason)
	}
	b.tracker.view(func(f *facts) {
		for _, step := range f.steps {
			if step.builtIn && step.holdsReadiness() && step.broken() {
				failures = append(failures, step.name+": "+step.Reason)
			}
		}
	})
	b.completion.announce(failures)
	return nil
}

func (b *boot) startChecks(ctx context.Context) {
	for i, c := range b.checks {
		try := func(ctx context.Context) error { return b.machine.TryCheck(ctx, c) }
		b.work.Go(func() { watchCheck(ctx, b.tracker, i, try, func() { retry.Wake(b.wakeUps) }) })
	}
}

func (b *boot) awaitChecks(context.Context) (w *wait) {
	b.tracker.view(func(f *facts) {
		if why := f.checkBlocker(); why.isSet() {
			w = &wait{cause: why}
		}
	})
	return w
}

func (b *boot) becomeReady(ctx context.Context) *wait {
	b.steps.closeDamage(b.volumes.Mounted)
	b.noteHostKeys() // whoever waits for ready takes them from the same status
	if w := b.reach(ctx, readyTarget); w != nil {
		return w
	}
	b.record.update(func(r *bootRecord) { r.Ready = true })
	b.tracker.update(func(f *facts) { f.wasReady, f.blocker = true, cause{} })
	return nil
}
