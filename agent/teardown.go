package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/landfall-agent/landfall/bootstrap"
)

// tearDown runs every teardown step, whatever became of the one before, and returns
// the first failure. They have no records, and so run without the machine's journal too.
func (s *stepTable) tearDown(ctx context.Context, progress func(doing string)) (first error) {
	known := s.tracker.read()
	config, steps := known.setup.runner, known.boot.Teardown
	config.StateDir, config.Report = config.RunDir, s.note
	runner, err := bootstrap.Open(config)
	if err != nil && len(steps) > 0 {
		return err
	}
	s.tracker.update(func(f *facts) {
		f.teardown = nil
		for _, step := range steps {
			f.teardown = append(f.teardown, pendingStep(step.Name))
		}
	})
	for i, step := range steps {
		step = withTeardownSecrets(ctx, step, known.setup.secrets, known.boot.TeardownVariables(i), func(reason string) {
			progress("step " + step.Name + " is " + reason)
			s.note(step.Name, bootstrap.Result{State: bootstrap.Pending, Code: "secret_waiting", Reason: reason})
		})
		progress("running step " + step.Name)
		limited, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		end := func(why string) {
			if errors.Is(context.Cause(ctx), errSuperseded) {
				why = errSuperseded.Error()
			}
			cancel(fmt.Errorf("%w, as %s", bootstrap.ErrStopped, why))
		}
		if ctx.Err() != nil {
			end("no time was left for it")
		}
		stop := context.AfterFunc(ctx, func() { end("the time was up") })
		result := runner.RunUnrecorded(limited, step)
		stop()
		cancel(nil)
		if result.State != bootstrap.Done && first == nil {
			first = fmt.Errorf("step %s did not succeed: %s", step.Name, result.Reason)
		}
	}
	return first
}
