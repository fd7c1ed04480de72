package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/internal/steplog"
)

// watchEvery bounds what a watcher costs while a boot changes quickly.
const watchEvery = 50 * time.Millisecond

// api is what the daemon does on request, over its socket or the tunnel.
type api struct {
	*tracker
	*drainer
	repairer
	logReader
	gateKeeper
	apply func(context.Context, Apply) ([]Change, error)
}

func (a *api) handle(ctx context.Context, asked request, privileged bool, send func(reply) error) error {
	if !privileged && asked.Op != opStatus {
		return errors.New("only root may do this; use sudo")
	}
	switch asked.Op {
	case opPing:
		a.read()
		return nil
	case opStatus:
		return a.sendStatus(ctx, asked.Follow, privileged, send)
	case opLogs:
		if asked.Timestamps {
			return a.copyLogs(ctx, asked.Name, asked.Follow, steplog.File.CopyTimed, outputWriter(send))
		}
		return a.Logs(ctx, asked.Name, asked.Follow, outputWriter(send))
	case opApply:
		changes, err := a.apply(ctx, asked.Apply)
		return cmp.Or(err, send(reply{Changes: changes}))
	case opIdle:
		return a.until(ctx, func(f *facts) bool { return !f.goesOnAfterFailure() })
	case opRetry:
		return a.Retry(ctx, asked.Name)
	case opSkip:
		return a.Skip(ctx, asked.Name)
	case opDrain:
		return a.Drain(ctx, asked.Timeout, asked.Force)
	case opResume:
		return a.Resume(ctx)
	case opHold:
		return a.hold(ctx, asked.Name)
	case opShutdown:
		return a.shutDown(ctx, asked.Timeout)
	default:
		return fmt.Errorf("the running daemon does not know %q; restart landfall.service", asked.Op)
	}
}

func (a *api) sendStatus(ctx context.Context, follow, privileged bool, send func(reply) error) error {
	for {
		current, changed := a.Watch()
		if !privileged {
			current = current.WithoutLogs()
		}
		if err := send(reply{Status: &current}); err != nil || !follow {
			return err
		}
		if err := a.awaitChange(ctx, changed, current.State, watchEvery); err != nil {
			return err
		}
	}
}

type outputWriter func(reply) error

func (send outputWriter) Write(p []byte) (int, error) { return len(p), send(reply{Output: p}) }
