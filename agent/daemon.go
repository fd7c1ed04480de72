package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
)

// machine is all that the daemon asks of the system that it runs on, besides systemd.
type machine interface {
	bootMachine
	drainMachine
	// Uptime is the clock of the deadline.
	Uptime() time.Duration
	// Finish tells those who wait for cloud-init that it has ended, and how.
	Finish(failures []string) error
}

// serviceManager is a *systemd.Manager.
type serviceManager interface {
	bootUnits
	drainUnits
}

// daemon joins the parts, and owns their goroutines.
type daemon struct {
	tracker      *tracker
	record       *recorder
	watchdog     *watchdog
	completion   *completion
	lifecycle    *lifecycle
	steps        *stepTable
	configurator *configurator
	// pokes tells the boot of what systemd or the network may have done.
	pokes signal
	api   *api
	log   *slog.Logger

	tasks sync.WaitGroup
}

// daemonFiles is where a daemon keeps what is its own.
type daemonFiles struct{ record, controllerConfig, logDir string }

func newDaemon(ctx context.Context, m machine, units serviceManager, files daemonFiles, log *slog.Logger) *daemon {
	t := newTracker()
	d := &daemon{
		tracker: t, record: openRecord(files.record, m.Uptime, t), watchdog: newWatchdog(),
		completion: &completion{tracker: t, write: m.Finish}, log: log,
		steps: &stepTable{tracker: t, logDir: files.logDir, running: map[string]*stepRun{}},
	}
	d.lifecycle = newLifecycle(ctx, &d.tasks, t, func(ctx context.Context) {
		d.record.update(func(r *bootRecord) { r.Booted = true })
		(&boot{
			steps: d.steps, units: units, machine: m, tracker: t, record: d.record, watchdog: d.watchdog,
			completion: d.completion, configurator: d.configurator, pokes: &d.pokes,
		}).run(ctx)
	})
	d.configurator = &configurator{
		tracker: t, record: d.record, steps: d.steps, lifecycle: d.lifecycle,
		services: &serviceSet{life: ctx, tasks: &d.tasks}, store: configStore(files.controllerConfig),
	}
	d.api = &api{
		tracker:    t,
		drainer:    &drainer{tracker: t, record: d.record, boots: d.lifecycle, steps: d.steps, units: units, machine: m, log: log},
		repairer:   repairer{tracker: t, record: d.record, steps: d.steps},
		logReader:  logReader{tracker: t, dir: files.logDir},
		gateKeeper: gateKeeper{tracker: t, pokes: &d.pokes},
	}
	d.spawn(func(ctx context.Context) { keepDeadline(ctx, t, m.Uptime, d.completion) })
	return d
}

// spawn starts a goroutine that lasts as long as the daemon at most.
func (d *daemon) spawn(task func(context.Context)) { d.lifecycle.spawn(task) }

// run boots the machine as load says, and returns once the daemon has ended. load
// returns nil if it ends first.
func (d *daemon) run(load func(context.Context) *setup) {
	ctx := d.lifecycle.life
	if s := load(ctx); s != nil {
		d.configurator.adopt(ctx, s, false)
		d.spawn(d.configurator.keepReading)
		d.spawn(func(ctx context.Context) { keepOwnersKeys(ctx, d.tracker) })
		d.lifecycle.allowBoots()
	} else {
		d.record.update(func(r *bootRecord) { r.LoadCrashes = 0 })
	}
	<-ctx.Done()
	d.tasks.Wait()
}

// keepOwnersKeys lets the owner of a home log in whenever its volume has gone, be
// it lost or drained. Until logins open, the boot's own steps see to that.
func keepOwnersKeys(ctx context.Context, t *tracker) {
	var seen []bool
	changed := func(f *facts) bool {
		var mounted []bool
		for _, volume := range f.volumes {
			mounted = append(mounted, volume.State == status.Mounted)
		}
		if !f.released[loginGate] && !f.drained() || slices.Equal(mounted, seen) {
			return false
		}
		seen = mounted
		return true
	}
	for t.until(ctx, changed) == nil {
		if err := t.read().setup.syncSpareKeys(ctx); ctx.Err() == nil {
			t.warnWhile(err, "spare_keys_failed", "the owner of a missing home may be unable to log in")
		}
	}
}
