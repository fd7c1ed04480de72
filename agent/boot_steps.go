package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	// neverReturnsAfter is how long a script runs before the status says what to do
	// about one that never returns.
	neverReturnsAfter = 10 * time.Second
	// A reboot that is due within rebootNear holds the boot. A machine that is to be switched
	// off is there to be used until powerOffNear before that.
	rebootNear   = 5 * time.Minute
	powerOffNear = 10 * time.Second
)

// runStep does whatever a step is due.
func (b *boot) runStep(ctx context.Context, s *setup, node *modules.Node) {
	defer b.tracker.await(node.Node, cause{})
	step := node.Step
	switch result := b.steps.result(step); {
	case result.Reboot:
		b.rebootFor(ctx, node)
		return
	case !result.Due:
		return
	case s.byCloudInit && !step.Own && step.Per != bootstrap.PerBoot && result.Since.IsZero():
		// cloud-init has done it in its own way, and nobody has since asked for it.
		if err := b.steps.accept(step, "cloud-init had provisioned this machine already"); err != nil {
			b.tracker.await(node.Node, cause{"journal_unwritable", err.Error()})
			_ = retry.Sleep(ctx, reopenEvery)
		}
		return
	case result.State != bootstrap.Running && b.tracker.read().released[loginGate]:
		b.awaitStay(ctx, node)
	}
	if step.Script && step.Timeout == 0 {
		defer time.AfterFunc(neverReturnsAfter, func() {
			b.tracker.await(node.Node, cause{"step_running", fmt.Sprintf("; if it never returns, set landfall.overrides to {%s: {background: true}}", step.Name)})
		}).Stop()
	}
	b.steps.run(ctx, node, func(refused bool) {
		if refused || step.Script && b.shutdownQueued(ctx) {
			b.tracker.update(func(f *facts) { f.goingDown = true })
		}
	})
}

func (b *boot) shutdownQueued(ctx context.Context) bool {
	jobs, _ := b.units.Jobs(ctx) // if it is going down, systemd refuses the next command too
	return hasJob(jobs, "shutdown.target")
}

// awaitStay waits while logind is about to take the machine down. A reboot that someone
// schedules for a node that is ready already changes nothing.
func (b *boot) awaitStay(ctx context.Context, node *modules.Node) {
	defer b.tracker.await(node.Node, cause{})
	for !b.tracker.read().record.Ready {
		planned, found := b.machine.PlannedShutdown(ctx)
		switch left := time.Until(planned.At); {
		case found && planned.Reboot && left <= rebootNear:
			b.tracker.await(node.Node, cause{"reboot_pending", `waiting for a reboot that is scheduled; "shutdown -c" cancels it`})
		case found && left <= powerOffNear:
			b.tracker.await(node.Node, shuttingDown)
		default:
			return
		}
		if retry.Sleep(ctx, jobsEvery) != nil {
			return
		}
	}
}

// rebootFor lets the steps that are running end first. No others start meanwhile.
func (b *boot) rebootFor(ctx context.Context, node *modules.Node) {
	var wanted bool
	err := b.tracker.until(ctx, func(f *facts) bool {
		n := f.current(node.Node)
		wanted = n != nil && n.step.Reboot && f.record.Reboot == ""
		return !wanted || len(f.activeSteps(false)) == 0
	})
	if err != nil || !wanted {
		return
	}
	if err := b.units.Reboot(ctx); err != nil && !errors.Is(err, systemd.ErrShuttingDown) {
		b.tracker.await(node.Node, cause{"reboot_pending", err.Error()})
		_ = retry.Sleep(ctx, jobsEvery)
		return
	}
	b.record.update(func(r *bootRecord) { r.Reboot = "step " + node.Name + " asked for it" })
}
