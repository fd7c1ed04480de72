package agent

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/systemd"
)

const (
	volumesTarget = "landfall-volumes.target"
	readyTarget   = "landfall-ready.target"
	teardownUnit  = "landfall-teardown.service"
)

const (
	// jobsEvery is how often systemd's jobs are looked at.
	jobsEvery = time.Second
	// askAfter is how long a milestone is waited for before that begins.
	askAfter = 2 * time.Second
)

// bootUnits is what the boot asks of systemd.
type bootUnits interface {
	Jobs(context.Context) ([]systemd.Job, error)
	Enqueue(ctx context.Context, unit string) error
	Reboot(context.Context) error
}

// unitWaiter has the phases of one boot that wait for other units.
type unitWaiter struct {
	bootUnits
	machine      bootMachine
	wantsNetwork *atomic.Bool
	// started holds the units that are known to have no job left.
	started map[string]bool
}

func newUnitWaiter(units bootUnits, m bootMachine, l *lifecycle) *unitWaiter {
	return &unitWaiter{bootUnits: units, machine: m, wantsNetwork: &l.wantsNetwork, started: map[string]bool{}}
}

// milestone waits for units that a gate's unit is ordered after. That unit leaves a
// mark and wakes the boot, so systemd, for which each question is expensive, is asked
// only when the wait drags on: for the reason, or in case the gate is masked.
func (u *unitWaiter) milestone(mark string, units ...string) phase {
	var askAt time.Time
	why := cause{"systemd_waiting", "waiting for " + units[0]}
	return once(func(ctx context.Context) *wait {
		if u.machine.Reached(mark) {
			return nil
		}
		if askAt.IsZero() {
			askAt = time.Now().Add(askAfter)
		} else if !time.Now().Before(askAt) {
			w := u.await(ctx, units...)
			if w == nil {
				return nil
			}
			why, askAt = w.cause, time.Now().Add(jobsEvery)
		}
		return &wait{why, max(time.Until(askAt), time.Millisecond)}
	})
}

// awaitTeardownArmed matters in the rpm, whose scripts run before multi-user.target.
func (u *unitWaiter) awaitTeardownArmed(ctx context.Context) *wait {
	return u.await(ctx, "multi-user.target", teardownUnit)
}

func (u *unitWaiter) awaitNetwork(ctx context.Context) *wait {
	u.wantsNetwork.Store(true)
	w := u.await(ctx, u.machine.NetworkUnits()...)
	u.wantsNetwork.Store(w != nil)
	return w
}

// await waits until systemd has no job left for any of the units, which is so
// too when one has failed or is absent. Meanwhile it names the jobs in the way.
func (u *unitWaiter) await(ctx context.Context, units ...string) *wait {
	if !slices.ContainsFunc(units, func(unit string) bool { return !u.started[unit] }) {
		return nil
	}
	jobs, err := u.Jobs(ctx)
	if err != nil {
		return &wait{cause{"systemd_unreachable", err.Error()}, jobsEvery}
	}
	for _, unit := range units {
		if hasJob(jobs, unit) {
			return &wait{cause{"systemd_waiting", withDetail("waiting for "+unit, stillStarting(jobs, unit))}, jobsEvery}
		}
		u.started[unit] = true
	}
	return nil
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
