package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/systemd"
)

// How long a service must have stayed up. systemd calls most services active as soon
// as it has forked, before they have had the chance to fail. The time doubles with
// each restart, so that it soon outlasts the runs of a service that keeps crashing.
const (
	shortestProof = time.Second
	longestProof  = 30 * time.Second
)

// units is the part of systemd.Manager that a check asks.
type units interface {
	Unit(ctx context.Context, name string) (systemd.UnitState, error)
	ServiceRun(ctx context.Context, name string) (systemd.ServiceRun, error)
}

func active(ctx context.Context, manager units, name string) error {
	for {
		unit, err := manager.Unit(ctx, name)
		switch {
		case err != nil:
			return err
		case unit.Active != "active" && unit.Active != "reloading":
			if unit.Load == "not-found" {
				return fmt.Errorf("there is no unit %s", name)
			}
			return fmt.Errorf("%s is %s (%s)", name, unit.Active, unit.Sub)
		case !strings.HasSuffix(name, ".service") || unit.Sub == "exited":
			return nil // it has no process to lose
		}
		run, err := manager.ServiceRun(ctx, name)
		if err != nil {
			return err
		}
		proof := min(shortestProof<<min(run.Restarts, 10), longestProof)
		switch {
		case run.Up >= proof:
			return nil
		case run.Restarts > 0:
			return fmt.Errorf("%s ended and was restarted (%d in all), and has not yet stayed up for %s; see journalctl -u %[1]s", name, run.Restarts, proof)
		}
		// To wait here spares a healthy service both a failure and the pause after one.
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= proof-run.Up || retry.Sleep(ctx, proof-run.Up) != nil {
			return fmt.Errorf("%s has not yet stayed up for %s", name, proof)
		}
	}
}
