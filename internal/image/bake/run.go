package bake

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/steplog"
)

const reminderEvery = 10 * time.Second

// oven runs a bake's graph, up to its first failure.
type oven struct {
	Options
	plan   *modules.Bake
	runner *bootstrap.Runner
	logDir string
	end    context.CancelCauseFunc

	mu      sync.Mutex
	states  []graph.State
	changed chan struct{}
}

var errAllDone = errors.New("every step is done")

func (o Options) run(ctx context.Context, plan *modules.Bake) error {
	// In memory, since a log may hold anything.
	dir, err := os.MkdirTemp("/run", "landfall-bake-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	b := &oven{Options: o, plan: plan, logDir: dir + "/logs", end: end, states: make([]graph.State, len(plan.Steps)), changed: make(chan struct{})}
	// As another instance each time, for which an earlier bake's failures do not count.
	id := "bake-" + rand.Text()
	b.runner, err = bootstrap.Open(bootstrap.Config{
		StateDir: host.StateDir, RunDir: dir, LogDir: b.logDir, InstanceID: id, BootID: id, NoUnits: true, NoFlush: true, Report: b.report,
	})
	if err != nil {
		return err
	}
	graph.Scheduler{Watch: b.survey, Do: b.do}.Run(ctx)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errAllDone):
		return nil
	case errors.Is(cause, context.Canceled):
		return errInterrupted
	default:
		return cause
	}
}

func (b *oven) survey() (*graph.Survey, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.plan.Survey(func(i int) graph.State { return b.states[i] }), b.changed
}

func (b *oven) report(step string, result bootstrap.Result) {
	switch result.Code {
	case "step_retrying":
		b.say("%s: %s", step, result.Reason)
	case "journal_unwritable": // a boot would wait for someone to make room
		b.end(fmt.Errorf("step %s: %s", step, strings.TrimSuffix(result.Reason, "; this is tried again until it works")))
	}
}

func (b *oven) do(ctx context.Context, node graph.Node) {
	i, _ := b.plan.Index(node.Name)
	step, began := b.plan.Steps[i], time.Now()
	log := steplog.For(b.logDir, step.Name)
	b.say("%s: %s", step.Name, step.Summary)
	var reminding sync.WaitGroup
	running, stop := context.WithCancel(ctx)
	reminding.Go(func() { b.remind(running, step.Name, log, began) })
	result := b.runner.Run(ctx, step.Step)
	stop()
	reminding.Wait()

	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case ctx.Err() != nil:
		b.states[i] = graph.Ended
	case result.State == bootstrap.Done:
		b.states[i] = graph.Done
		for _, warning := range result.Warnings {
			b.say("warning: %s: %s", step.Name, warning.Message)
		}
		b.say("%s: done in %s", step.Name, status.Span(time.Since(began)))
		if !slices.ContainsFunc(b.states, func(state graph.State) bool { return state != graph.Done }) {
			b.end(errAllDone)
		}
	default:
		b.states[i] = graph.Ended
		b.end(failure(step.Name, result, log.Tail()))
	}
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *oven) remind(ctx context.Context, name string, log steplog.File, began time.Time) {
	ticks := time.NewTicker(reminderEvery)
	defer ticks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks.C:
			line := ""
			if tail := log.Tail(); len(tail) > 0 {
				line = " | " + tail[len(tail)-1]
			}
			b.say("%s: running for %s%.120s", name, status.Span(time.Since(began)), line)
		}
	}
}

func failure(name string, result bootstrap.Result, tail []string) error {
	if result.Reboot {
		return fmt.Errorf("step %s asks for a reboot, which a bake cannot do; give it another per than image", name)
	}
	return fmt.Errorf("step %s: %s", name, strings.Join(append([]string{result.Reason}, tail...), "\n  | "))
}
