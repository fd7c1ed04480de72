package agent

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/internal/check"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// listChecks shows every check as pending.
func (d *daemon) listChecks(config *userdata.Config) {
	var lines []status.Check
	for _, c := range config.Landfall.Checks {
		lines = append(lines, status.Check{Name: c.Name, Condition: status.Condition{State: status.Pending, Since: time.Now()}})
	}
	d.board.update(func(f *facts) { f.checks = lines })
}

func (b *boot) startChecks(ctx context.Context) *wait {
	for i, c := range b.config.Landfall.Checks {
		last := status.Condition{State: status.Pending}
		try := func(ctx context.Context) error { return check.Try(ctx, c, b.systemd) }
		b.work.Go(func() {
			check.Watch(ctx, try, func(err error) {
				next := last.Become(status.Passing, "", "", time.Now())
				if err != nil {
					next = last.Become(status.Failing, "check_failing", err.Error(), time.Now())
				}
				if next != last {
					last = next
					b.board.update(func(f *facts) { f.checks[i].Condition = next })
					b.nudge()
				}
			})
		})
	}
	return nil
}

func (b *boot) awaitChecks(context.Context) (w *wait) {
	b.board.look(func(f *facts) {
		if line, found := find(f.checks, func(c status.Check) bool { return c.State != status.Passing }); found {
			w = &wait{cause: checkBlocker(line)}
		}
	})
	return w
}
