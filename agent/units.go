package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	volumesTarget = "landfall-volumes.target"
	readyTarget   = "landfall-ready.target"
	localFSTarget = "local-fs.target"
	teardownUnit  = "landfall-teardown.service"
)

const (
	// jobsEvery is how often systemd's jobs are looked at.
	jobsEvery = time.Second
	// askAfter is how long a mark is waited for before that begins.
	askAfter = 2 * time.Second
)

// bootUnits is what the boot asks of systemd.
type bootUnits interface {
	Jobs(context.Context) ([]systemd.Job, error)
	Enqueue(ctx context.Context, unit string) error
	Reboot(context.Context) error
}

// awaitMark waits for units that a gate's unit is ordered after. That unit leaves a mark
// with the milestone's name and pokes the boot, so systemd, for which each question is
// expensive, is asked only when the wait drags on: for the reason, or in case the gate is masked.
func (b *boot) awaitMark(ctx context.Context, node *modules.Node, units ...string) {
	why, askAt := cause{"systemd_waiting", "waiting for " + units[0]}, time.Now().Add(askAfter)
	b.poll(ctx, node, func() (cause, time.Duration) {
		if b.machine.Reached(node.Label) {
			return cause{}, 0
		}
		if !time.Now().Before(askAt) {
			why, askAt = b.jobsFor(ctx, units), time.Now().Add(jobsEvery)
		}
		return why, time.Until(askAt)
	})
}

// awaitUnits waits until systemd has no job left for any of the units, which is so too
// when one has failed or is absent.
func (b *boot) awaitUnits(ctx context.Context, node *modules.Node, units func() []string) {
	b.poll(ctx, node, func() (cause, time.Duration) { return b.jobsFor(ctx, units()), jobsEvery })
}

// poll looks until there is no cause to wait, and sooner than it is told to if it is poked.
func (b *boot) poll(ctx context.Context, node *modules.Node, look func() (why cause, again time.Duration)) {
	for ctx.Err() == nil {
		poked := b.pokes.wait()
		why, again := look()
		if !why.isSet() {
			return
		}
		b.tracker.await(node.Node, why)
		select {
		case <-poked:
		case <-time.After(again):
		case <-ctx.Done():
		}
	}
}

// jobsFor names a unit that has yet to start, and the jobs in its way.
func (b *boot) jobsFor(ctx context.Context, units []string) cause {
	if len(units) == 0 {
		return cause{}
	}
	jobs, err := b.units.Jobs(ctx)
	if err != nil {
		return cause{"systemd_unreachable", err.Error()}
	}
	for _, unit := range units {
		if unit == localFSTarget && waitsOnlyForUs(jobs) {
			return cause{}
		} else if hasJob(jobs, unit) {
			return cause{"systemd_waiting", withDetail("waiting for "+unit, stillStarting(jobs, unit))}
		}
	}
	return cause{}
}

// waitsOnlyForUs reports whether all that systemd is doing is to wait for one of our volumes,
// as it does before local-fs.target for a line of fstab that binds a folder on it.
func waitsOnlyForUs(jobs []systemd.Job) bool {
	return stillStarting(jobs, "") == "" &&
		slices.ContainsFunc(jobs, func(job systemd.Job) bool { return job.Running && strings.HasPrefix(job.Unit, "landfall-mount-wait@") })
}

func hasJob(jobs []systemd.Job, unit string) bool {
	return slices.ContainsFunc(jobs, func(job systemd.Job) bool { return job.Unit == unit })
}

func stillStarting(jobs []systemd.Job, awaited string) string {
	var units []string
	for _, job := range jobs {
		ours := strings.HasPrefix(job.Unit, "landfall") || job.Unit == "cloud-final.service"
		if job.Running && !ours && job.Unit != awaited {
			units = append(units, job.Unit)
		}
	}
	if len(units) == 0 {
		return ""
	}
	slices.Sort(units)
	return "systemd is still starting " + strings.Join(units[:min(len(units), 5)], ", ")
}
