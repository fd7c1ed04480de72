package agent

import (
	"context"
	"errors"
	"fmt"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
)

// repairer retries and skips steps for an operator.
type repairer struct {
	tracker *tracker
	record  *recorder
	steps   *stepTable
}

// Retry makes a step run again, when its turn comes.
func (r repairer) Retry(ctx context.Context, name string) error {
	return r.repair(ctx, name, r.steps.retry)
}

// Skip accepts a step as it is.
func (r repairer) Skip(ctx context.Context, name string) error {
	return r.repair(ctx, name, r.steps.skip)
}

func (r repairer) repair(ctx context.Context, name string, act func(context.Context, modules.Step, func()) error) error {
	known := r.tracker.read()
	if known.setup == nil || known.journalProblem.isSet() {
		return fmt.Errorf("the steps are not known yet: %s", known.node.Reason)
	}
	if known.drained() {
		return errDrained
	}
	step, err := stepNamed(known.boot.Steps(), name)
	if err != nil {
		return err
	}
	if step.Per == bootstrap.PerVolume && !known.setup.mounts.Mounted(step.Volume) {
		return fmt.Errorf("step %s keeps its record on volume %s, which is not mounted", name, step.Volume)
	}
	// The boot goes on as soon as the step changes, so the deadline must restart before that.
	if err := act(ctx, step, func() { r.record.update(r.record.restartDeadline) }); err != nil {
		return err
	}
	// A reboot that never came is forgotten only now, or the step would ask for it again.
	r.record.update(func(record *bootRecord) { record.Reboot = "" })
	return nil
}

var errDrained = errors.New(`the node is drained; use "agent resume" first`)

func stepNamed(steps []modules.Step, name string) (modules.Step, error) {
	var names []string
	for _, step := range steps {
		if step.Name == name {
			return step, nil
		}
		names = append(names, step.Name)
	}
	return modules.Step{}, noSuchStep(name, names)
}
