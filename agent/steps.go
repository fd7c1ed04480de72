package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/steplog"
)

const skippedByHand = "accepted as it is with agent skip"

// stepTable owns the steps' states. It runs steps for the boot, and retries or skips
// them for the operator, one or the other at a time for each step.
type stepTable struct {
	tracker *tracker
	logDir  string
	// runner is nil while the journal cannot be read.
	runner atomic.Pointer[bootstrap.Runner]

	// turn is held while a step is being started, ended, retried or skipped, and while
	// the graph is replaced.
	turn    sync.Mutex
	running map[string]*stepRun
}

// stepRun is a step that is running.
type stepRun struct {
	stop context.CancelCauseFunc
	done chan struct{}
	// skip asks for the step to be skipped once it has stopped; err is how that went.
	skip bool
	err  error
}

// open reads the journal, unless that has been done.
func (s *stepTable) open(config bootstrap.Config) error {
	if runner := s.runner.Load(); runner != nil {
		runner.SetOptionalMounts(config.OptionalMounts)
		return nil
	}
	config.Report = s.note
	runner, err := bootstrap.Open(config)
	s.runner.Store(runner)
	return err
}

var errNoJournal = errors.New("the journal cannot be read")

// Note and SetNote lend the journal to the volumes.
func (s *stepTable) Note(name string) (string, error) {
	if runner := s.runner.Load(); runner != nil {
		return runner.Note(name)
	}
	return "", errNoJournal
}

func (s *stepTable) SetNote(name, text string) error {
	if runner := s.runner.Load(); runner != nil {
		return runner.SetNote(name, text)
	}
	return errNoJournal
}

// planned returns the steps in force.
func (s *stepTable) planned() []modules.Step {
	if boot := s.tracker.read().boot; boot != nil {
		return boot.Steps()
	}
	return nil
}

func (s *stepTable) note(name string, result bootstrap.Result) {
	tail := s.tail(name, result)
	s.tracker.update(func(f *facts) {
		if state := f.step(name); state != nil {
			state.take(result, tail)
		}
	})
}

func (s *stepTable) tail(name string, result bootstrap.Result) []string {
	if result.State != bootstrap.Failed && result.State != bootstrap.Interrupted {
		return nil
	}
	return steplog.For(s.logDir, name).Tail()
}

// result returns what is known of a step. That of a PerVolume step needs its volume.
func (s *stepTable) result(step modules.Step) bootstrap.Result {
	var known stepState
	s.tracker.view(func(f *facts) {
		if state := f.step(step.Name); state != nil {
			known = *state
		}
	})
	if known.unread {
		return s.reread(step)
	}
	return known.Result
}

// reread takes a step's state from its journal, unless the step is running.
func (s *stepTable) reread(step modules.Step) bootstrap.Result {
	result := s.runner.Load().Inspect(step.Step)
	tail := s.tail(step.Name, result)
	s.tracker.update(func(f *facts) {
		// Whatever has read or run it meanwhile knows better.
		if n := f.stepNamed(step.Name); n != nil && n.Step.Text == step.Text && (n.step.unread || n.step.Code == "journal_unreadable") {
			n.step.take(result, tail)
		}
	})
	return result
}

// readVolume reads the records on a volume that has come.
func (s *stepTable) readVolume(name string) {
	for _, step := range s.planned() {
		if step.Per == bootstrap.PerVolume && step.Volume == name {
			s.reread(step)
		}
	}
}

// run runs a step to its end. Before others may go on, ended is told whether the
// machine's shutdown refused it.
func (s *stepTable) run(ctx context.Context, node *modules.Node, ended func(refused bool)) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	runner, run, step := s.runner.Load(), &stepRun{stop: stop, done: make(chan struct{})}, node.Step
	defer close(run.done)
	s.turn.Lock()
	s.running[step.Name] = run
	s.tracker.update(func(f *facts) {
		if n := f.current(node.Node); n != nil {
			n.step.active = true
		} else {
			stop(errReplaced)
		}
	})
	s.turn.Unlock()

	ended(runner.Run(ctx, s.tracker.withSecrets(node)).Due && ctx.Err() == nil)

	s.turn.Lock()
	defer s.turn.Unlock()
	delete(s.running, step.Name)
	// A new configuration may have changed or removed it.
	var now *modules.Node
	s.tracker.view(func(f *facts) {
		if n := f.stepNamed(step.Name); n != nil {
			now = n.Node
		}
	})
	switch {
	case now == nil:
		return
	case run.skip:
		run.err = s.accept(now.Step, skippedByHand)
	case now.Digest != node.Digest || now.Step.Per != step.Per:
		s.note(step.Name, s.inspectEdited(now.Step))
	}
	s.tracker.edit(now.Node, func(n *nodeState) { n.step.active = false })
}

// inspectEdited makes a step due that had failed with another text.
func (s *stepTable) inspectEdited(step modules.Step) bootstrap.Result {
	runner := s.runner.Load()
	if runner.Inspect(step.Step).Mended {
		_ = runner.Retry(step.Step) // if this fails, so does the step, and says why
	}
	return runner.Inspect(step.Step)
}

// accept records a step that is not running as skipped.
func (s *stepTable) accept(step modules.Step, reason string) error {
	return s.runner.Load().Skip(step.Step, reason)
}

// retry makes a step due. Unless it refuses, it calls accepted first.
func (s *stepTable) retry(ctx context.Context, step modules.Step, accepted func()) error {
	// The status shows how a step has ended a moment before it is let go of.
	_ = s.tracker.until(ctx, func(f *facts) bool {
		state := f.step(step.Name)
		return state == nil || !state.active || state.Due
	})
	s.turn.Lock()
	defer s.turn.Unlock()
	runner := s.runner.Load()
	if _, found := s.running[step.Name]; found || runner.Inspect(step.Step).State == bootstrap.Running {
		return fmt.Errorf(`step %s is running; wait for it, or end it with "agent skip %[1]s"`, step.Name)
	}
	accepted()
	return runner.Retry(step.Step)
}

// skip calls accepted, and ends the step first if it is running.
func (s *stepTable) skip(ctx context.Context, step modules.Step, accepted func()) error {
	accepted()
	s.turn.Lock()
	run, found := s.running[step.Name]
	if runner := s.runner.Load(); !found {
		defer s.turn.Unlock()
		runner.Stop(ctx, step.Step)
		if runner.Inspect(step.Step).State == bootstrap.Done {
			return nil
		}
		return s.accept(step, skippedByHand)
	}
	run.skip = true
	run.stop(bootstrap.ErrStopped)
	s.turn.Unlock()
	select {
	case <-run.done:
		return run.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// stopLeftovers ends the steps that an earlier daemon started and this one has not
// picked up.
func (s *stepTable) stopLeftovers(ctx context.Context) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for _, step := range s.planned() {
		stopping.Go(func() { s.runner.Load().Stop(ctx, step.Step) })
	}
}

// stopOthers ends what an earlier daemon started for any step but these.
func (s *stepTable) stopOthers(ctx context.Context, steps []bootstrap.Step) {
	if runner := s.runner.Load(); runner != nil {
		if err := runner.StopOthers(ctx, steps); err != nil {
			s.tracker.warnf("step_not_stopped", "a step that the configuration no longer has: %v", err)
		}
	}
}

// closeDamage ends the matter of a damaged journal, once every step within reach has a record again.
func (s *stepTable) closeDamage(mounted func(volume string) bool) {
	var reachable []bootstrap.Step
	for _, step := range s.planned() {
		if step.Volume == "" || mounted(step.Volume) {
			reachable = append(reachable, step.Step)
		}
	}
	repaired, err := s.runner.Load().Mend(reachable)
	if err != nil {
		s.tracker.warnf("journal_unwritable", "%v", err)
	}
	for _, path := range repaired {
		s.tracker.warnf("journal_damaged", "the journal %s was damaged, and is whole again; what was found is kept beside it", path)
	}
}

func noSuchStep(name string, names []string) error {
	const shown = 30
	if builtIn := "cloud-config/" + name; slices.Contains(names, builtIn) {
		return fmt.Errorf("there is no step %q; did you mean %s?", name, builtIn)
	}
	if len(names) == 0 {
		return errors.New("this machine has no steps")
	} else if len(names) > shown {
		names = append(names[:shown:shown], "...")
	}
	return fmt.Errorf("there is no step %q; the steps are: %s", name, strings.Join(names, ", "))
}
