package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	// drainOverrun is how long past its timeout a drain may be, killing things,
	// before its caller is answered regardless.
	drainOverrun = 4 * time.Second
	// shutdownGrace is how long a step that is running at shutdown has to end by itself,
	// as one does whose last act was to ask for that shutdown.
	shutdownGrace = 2 * time.Second
)

// drainVolumes is what a drain needs of a *volumes.Manager.
type drainVolumes interface {
	Volumes() []volumes.Volume
	Unmount(ctx context.Context, force bool) error
}

// drainUnits is what a drain asks of systemd.
type drainUnits interface {
	Jobs(context.Context) ([]systemd.Job, error)
	Stop(ctx context.Context, unit string) error
}

// drainMachine is what a drain asks of the machine.
type drainMachine interface {
	IsMounted(path string) bool
	// DataMounts returns where disks other than the system's are mounted.
	DataMounts() []string
	Unmount(ctx context.Context, path string, force bool) error
}

// drainer takes the machine from the boot, for a drain or a shutdown, and gives it back.
type drainer struct {
	tracker *tracker
	record  *recorder
	boots   *lifecycle
	steps   *stepTable
	units   drainUnits
	machine drainMachine
	log     *slog.Logger
}

// Drain stops the boot, runs the teardown and unmounts. It returns within timeout
// and drainOverrun, even if the kernel holds the work for ever.
func (d *drainer) Drain(ctx context.Context, timeout time.Duration, force bool) error {
	outcome := make(chan error, 1)
	d.boots.spawn(func(life context.Context) {
		ctx, cancel := context.WithTimeout(life, timeout)
		defer cancel()
		ctx, done, err := d.boots.takeOver(ctx)
		defer done()
		if err != nil {
			outcome <- fmt.Errorf("an earlier drain has not ended, so the volumes are not safe to detach: %w", err)
			return
		}
		outcome <- d.drain(ctx, timeout, force)
	})
	select {
	case err := <-outcome:
		return err
	case <-time.After(timeout + drainOverrun):
		return fmt.Errorf("the drain has not ended after %s, so the volumes are not safe to detach: %s", timeout, d.tracker.read().node.Reason)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *drainer) drain(ctx context.Context, timeout time.Duration, force bool) error {
	again := d.tracker.read().record.Drain.State == status.Drained
	d.progress("stopping the steps")
	// When forced, the unmount keeps a share of the time whatever hangs before it.
	early := ctx
	if force {
		var cancel context.CancelFunc
		early, cancel = context.WithTimeout(ctx, timeout-min(timeout/3, 10*time.Second))
		defer cancel()
	}
	if code, err := d.release(ctx, early, force, again); err != nil {
		if errors.Is(context.Cause(ctx), errSuperseded) {
			return fmt.Errorf("%w, so the volumes may not be safe to detach", errSuperseded)
		}
		d.become(status.Failed, code, "cannot drain: "+err.Error())
		return err
	}
	reason := `the volumes are safe to detach; "agent resume" undoes this`
	if others := d.machine.DataMounts(); len(others) > 0 {
		reason += "; not a volume, and still mounted: " + strings.Join(others, ", ")
	}
	d.become(status.Drained, "drained", reason)
	return nil
}

func (d *drainer) become(state status.State, code, reason string) {
	d.record.update(func(r *bootRecord) { r.Drain = drainState{state, cause{code, reason}} })
}

func (d *drainer) progress(reason string) { d.become(status.Draining, "draining", reason) }

// release does the work of a drain. All but the unmounting must end with early.
func (d *drainer) release(ctx, early context.Context, force, again bool) (code string, err error) {
	if err := d.boots.endBoot(early, fmt.Errorf("%w, by a drain", bootstrap.ErrStopped)); err != nil && !force {
		return "drain_blocked", fmt.Errorf("the boot has not stopped: it is %s", d.tracker.activity())
	}
	booted, s := d.tracker.read().record.Booted, d.tracker.read().setup
	if s == nil && (booted || len(d.machine.DataMounts()) > 0 || len(d.queuedMounts(early)) > 0) {
		d.progress("waiting to learn the volumes: the agent is " + d.tracker.read().loading.Reason)
		if s = d.tracker.awaitSetup(early); s == nil && booted && !force {
			return "drain_blocked", fmt.Errorf("the volumes are not known yet: the agent is %s", d.tracker.read().loading.Reason)
		}
	}
	if s != nil && booted {
		d.steps.stopLeftovers(early)
		d.steps.stopOthers(early, nil)
	}
	if s != nil && booted && !again {
		err := d.steps.tearDown(early, d.progress)
		if err != nil && !force && d.allMounted(s.mounts) {
			return "teardown_failed", fmt.Errorf("%w; nothing was unmounted; fix that and drain again, or use --force", err)
		}
		d.tracker.warnWhile(err, "teardown_failed", "the drain went on despite this")
	}
	if s != nil {
		if err := d.unmount(ctx, early, s.mounts, force); err != nil {
			return "volume_busy", err
		}
	}
	if s == nil || s.partial() {
		return d.unmountUnknown(ctx, force)
	}
	return "", nil
}

// allMounted reports whether the teardown had the volumes to work on. Without
// them its failure is to be expected, and leaves nothing unsaved.
func (d *drainer) allMounted(mounts drainVolumes) bool {
	return !slices.ContainsFunc(mounts.Volumes(), func(v volumes.Volume) bool { return v.Required && !d.machine.IsMounted(v.Path) })
}

func (d *drainer) unmount(ctx, early context.Context, mounts drainVolumes, force bool) error {
	d.progress("unmounting the volumes")
	for _, target := range []string{readyTarget, volumesTarget} {
		// Units that are PartOf a target go with it. One that stays is named as a holder.
		if err := d.units.Stop(early, target); err != nil {
			d.log.Warn("a target has not stopped", "error", err)
		}
	}
	return mounts.Unmount(ctx, force)
}

// unmountUnknown deals with a machine whose configuration is not wholly known. Any
// disk that fstab has mounted, or is about to, may then be a volume.
func (d *drainer) unmountUnknown(ctx context.Context, force bool) (code string, err error) {
	const unknown = "without the whole configuration it is not known which disks are volumes"
	// The time may have gone in the wait for the configuration.
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	queued, mounted := d.queuedMounts(asking), d.machine.DataMounts()
	if all := slices.Concat(mounted, queued); len(all) > 0 && !force {
		return "drain_blocked", fmt.Errorf("%s, and these are mounted or about to be: %s; unmount them, or use --force to have that done", unknown, strings.Join(all, ", "))
	}
	for _, name := range queued {
		err = errors.Join(err, d.units.Stop(asking, name))
	}
	for _, path := range slices.Backward(d.machine.DataMounts()) {
		err = errors.Join(err, d.machine.Unmount(ctx, path, true))
	}
	return "volume_busy", err
}

// queuedMounts returns the units of the data disks that systemd has yet to mount.
func (d *drainer) queuedMounts(ctx context.Context) (units []string) {
	jobs, _ := d.units.Jobs(ctx) // a systemd that does not answer mounts nothing
	for _, job := range jobs {
		if name, ok := strings.CutSuffix(job.Unit, ".mount"); ok && !isSystemMount(unit.UnitNamePathUnescape(name)) {
			units = append(units, job.Unit)
		}
	}
	return units
}

// Resume undoes a drain: the boot is gone through again, and mounts the volumes.
func (d *drainer) Resume(ctx context.Context) error {
	_, done, err := d.boots.takeOver(ctx)
	defer done()
	if err != nil {
		return err
	}
	drained := d.tracker.read().drained()
	if drained {
		d.tracker.update((*facts).rewind)
	}
	// In one change, or the node would be seen to fail by its old deadline.
	d.record.update(func(r *bootRecord) {
		d.record.restartDeadline(r)
		r.Reboot = "" // one that never came is no longer waited for
		if drained {
			r.Drain, r.Ready = drainState{}, false
		}
	})
	d.boots.startBoot()
	return nil
}

// shutDown runs the teardown if the machine is going down, and leaves the
// unmounting to systemd. It does nothing when its unit is merely stopped.
func (d *drainer) shutDown(ctx context.Context, timeout time.Duration) error {
	jobs, err := d.units.Jobs(ctx)
	if err != nil || !hasJob(jobs, "shutdown.target") {
		return err
	}
	defer d.boots.sayGoodbye(ctx)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	limited, done, err := d.boots.takeOver(limited)
	defer done()
	if err != nil {
		return err
	}
	if known := d.tracker.read().record; !known.Ready && known.Reboot == "" && hasJob(jobs, "reboot.target") {
		d.record.update(func(r *bootRecord) { r.Reboot = "the boot goes on afterwards" })
	}
	d.tracker.update(func(f *facts) { f.shuttingDown = true })

	grace, cancel := context.WithTimeout(limited, shutdownGrace)
	defer cancel()
	_ = d.tracker.until(grace, func(f *facts) bool { return len(f.activeSteps(false)) == 0 })
	// It counts as an interruption, or a step that reboots in its middle would do so for ever.
	if err := d.boots.endBoot(limited, shutdownError{}); err != nil {
		return err
	}
	if known := d.tracker.read(); known.setup == nil || known.record.Drain.State == status.Drained {
		return nil
	}
	return d.steps.tearDown(limited, func(string) {})
}

type shutdownError struct{}

func (shutdownError) Error() string { return "interrupted by a shutdown" }
func (shutdownError) Unwrap() []error {
	return []error{bootstrap.ErrStopped, bootstrap.ErrInterrupted}
}
