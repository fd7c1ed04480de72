package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/steplog"
)

const skippedByHand = "accepted as it is with agent skip"

// stepTable owns the steps' states. It runs steps for the boot, and retries or skips
// them for the operator, one or the other at a time for each step.
type stepTable struct {
	tracker *tracker
	// wake is called when a background step has ended.
	wake   func()
	config bootstrap.Config
	// planFor is told whether the journal shows that this instance has been provisioned.
	planFor func(provisioned bool) []modules.Step
	// opened is nil while the journal cannot be read.
	opened atomic.Pointer[openPlan]

	// turn is held while a step is being started, retried or skipped.
	turn    sync.Mutex
	running map[string]*stepRun
}

type openPlan struct {
	runner                    *bootstrap.Runner
	steps                     []modules.Step
	provisioned, scriptsKnown bool
}

// stepRun is a step that is running.
type stepRun struct {
	stop context.CancelCauseFunc
	done chan struct{}
	// skip asks for the step to be skipped once it has stopped; err is how that went.
	skip bool
	err  error
}

func newStepTable(t *tracker, wake func(), config bootstrap.Config, planFor func(provisioned bool) []modules.Step) *stepTable {
	s := &stepTable{tracker: t, wake: wake, config: config, planFor: planFor, running: map[string]*stepRun{}}
	s.config.Report = s.note
	return s
}

// open reads the journal, unless that has been done. Until it has, there are no steps.
func (s *stepTable) open() (ok bool) {
	if s.opened.Load() != nil {
		return true
	}
	runner, err := bootstrap.Open(s.config)
	if err != nil {
		s.tracker.update(func(f *facts) { f.journalProblem = cause{"journal_unreadable", err.Error()} })
		return false
	}
	opened := &openPlan{runner: runner, provisioned: runner.Provisioned()}
	opened.steps = s.planFor(opened.provisioned)
	states := s.inspect(runner, opened.steps)
	s.tracker.update(func(f *facts) { f.steps, f.journalProblem = states, cause{} })
	s.opened.Store(opened)
	return true
}

// findScripts plans the scripts again, once, for those that earlier steps have left.
func (s *stepTable) findScripts() {
	opened := *s.opened.Load()
	if opened.scriptsKnown {
		return
	}
	from, to := stageSpan(opened.steps, modules.StageScripts)
	fresh := s.planFor(opened.provisioned)
	first, end := stageSpan(fresh, modules.StageScripts)
	scripts := fresh[first:end]
	opened.steps, opened.scriptsKnown = slices.Concat(opened.steps[:from], scripts, opened.steps[to:]), true

	s.turn.Lock()
	defer s.turn.Unlock()
	states := s.inspect(opened.runner, scripts)
	s.tracker.update(func(f *facts) { f.steps = slices.Replace(f.steps, from, to, states...) })
	s.opened.Store(&opened)
}

// stageSpan returns where a stage's steps are, or would be, in a plan.
func stageSpan(steps []modules.Step, stage modules.Stage) (from, to int) {
	before := func(step modules.Step, stage modules.Stage) int { return cmp.Compare(step.Stage, stage) }
	from, _ = slices.BinarySearchFunc(steps, stage, before)
	to, _ = slices.BinarySearchFunc(steps, stage+1, before)
	return from, to
}

func (s *stepTable) inspect(runner *bootstrap.Runner, steps []modules.Step) []stepState {
	states := make([]stepState, len(steps))
	for i, step := range steps {
		states[i] = pendingStep(step.Name)
		states[i].builtIn, states[i].background = step.Stage != modules.StageOwn, step.Background
		if states[i].unread = step.Per == bootstrap.PerVolume; !states[i].unread {
			result := runner.Inspect(step.Step)
			states[i].take(result, s.tail(step.Name, result))
		}
	}
	return states
}

func (s *stepTable) plan() []modules.Step {
	if opened := s.opened.Load(); opened != nil {
		return opened.steps
	}
	return nil
}

// runner may be used by whoever has a step of the plan.
func (s *stepTable) runner() *bootstrap.Runner { return s.opened.Load().runner }

func pendingStep(name string) stepState {
	return stepState{name: name, Result: bootstrap.Result{State: bootstrap.Pending}, since: time.Now()}
}

func (s *stepState) take(result bootstrap.Result, tail []string) {
	if result.State != s.State {
		s.since = time.Now()
	}
	s.Result, s.since, s.tail, s.unread, s.absentVolume = result, cmp.Or(result.Since, s.since), tail, false, ""
}

func (s *stepTable) edit(name string, change func(*stepState)) {
	s.tracker.update(func(f *facts) {
		if state := f.step(name); state != nil {
			change(state)
		}
	})
}

func (s *stepTable) note(name string, result bootstrap.Result) {
	tail := s.tail(name, result)
	s.edit(name, func(state *stepState) { state.take(result, tail) })
}

func (s *stepTable) tail(name string, result bootstrap.Result) []string {
	if result.State != bootstrap.Failed && result.State != bootstrap.Interrupted {
		return nil
	}
	return steplog.For(s.config.LogDir, name).Tail()
}

// result returns what is known of a step. That of a PerVolume step needs its volume.
func (s *stepTable) result(step modules.Step) bootstrap.Result {
	var known stepState
	s.tracker.view(func(f *facts) { known = *f.step(step.Name) })
	if known.unread || known.Code == "journal_unreadable" {
		if fresh := s.runner().Inspect(step.Step); known.unread || fresh.Reason != known.Reason {
			s.note(step.Name, fresh)
			return fresh
		}
	}
	return known.Result
}

// postpone lets the boot go on without a pending step whose optional volume is missing.
func (s *stepTable) postpone(step modules.Step) {
	s.edit(step.Name, func(state *stepState) {
		if state.State == bootstrap.Pending {
			state.absentVolume = step.Volume
		}
	})
}

// reset drops the teardown, and what was read from volumes, since others may take their place.
func (s *stepTable) reset() {
	s.tracker.update((*facts).dropTeardown)
	for _, step := range s.plan() {
		if step.Per == bootstrap.PerVolume {
			s.edit(step.Name, func(state *stepState) {
				state.take(bootstrap.Result{State: bootstrap.Pending}, nil)
				state.unread = true
			})
		}
	}
}

// start runs a step in a goroutine of owner's, unless it is running. The channel is
// closed when it has ended. If the machine's shutdown refused it, refused is called.
func (s *stepTable) start(ctx context.Context, owner *sync.WaitGroup, step modules.Step, refused func()) <-chan struct{} {
	s.turn.Lock()
	defer s.turn.Unlock()
	if run, found := s.running[step.Name]; found {
		return run.done
	}
	ctx, stop := context.WithCancelCause(ctx)
	run := &stepRun{stop: stop, done: make(chan struct{})}
	s.running[step.Name] = run
	if step.Prepare != nil {
		step.Prepare(ctx)
	}
	owner.Go(func() {
		defer stop(nil)
		if s.runner().Run(ctx, step.Step).Due && ctx.Err() == nil {
			refused()
		}
		s.turn.Lock()
		defer s.turn.Unlock()
		if run.skip {
			run.err = s.accept(step, skippedByHand)
		}
		delete(s.running, step.Name)
		close(run.done)
		if step.Background {
			s.wake()
		}
	})
	return run.done
}

// accept records a step that is not running as skipped.
func (s *stepTable) accept(step modules.Step, reason string) error {
	return s.runner().Skip(step.Step, reason)
}

func (s *stepTable) retry(_ context.Context, step modules.Step) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	if _, found := s.running[step.Name]; found || s.runner().Inspect(step.Step).State == bootstrap.Running {
		return fmt.Errorf(`step %s is running; wait for it, or end it with "agent skip %[1]s"`, step.Name)
	}
	return s.runner().Retry(step.Step)
}

// skip ends the step first if it is running.
func (s *stepTable) skip(ctx context.Context, step modules.Step) error {
	s.turn.Lock()
	run, found := s.running[step.Name]
	if !found {
		defer s.turn.Unlock()
		s.runner().Stop(ctx, step.Step)
		if s.runner().Inspect(step.Step).State == bootstrap.Done {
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
	for _, step := range s.plan() {
		s.runner().Stop(ctx, step.Step)
	}
}

// closeDamage ends the matter of a damaged journal, once every step within reach has a record again.
func (s *stepTable) closeDamage(mounted func(volume string) bool) {
	var reachable []bootstrap.Step
	for _, step := range s.plan() {
		if step.Volume == "" || mounted(step.Volume) {
			reachable = append(reachable, step.Step)
		}
	}
	repaired, err := s.runner().Mend(reachable)
	if err != nil {
		s.tracker.warnf("journal_unwritable", "%v", err)
	}
	for _, path := range repaired {
		s.tracker.warnf("journal_damaged", "the journal %s was damaged, and is whole again; what was found is kept beside it", path)
	}
}

// tearDown runs every teardown step, whatever became of the one before, and returns
// the first failure. They have no records, and so run without the machine's journal too.
func (s *stepTable) tearDown(ctx context.Context, steps []bootstrap.Step, begin func(name string)) (first error) {
	config := s.config
	config.StateDir = config.RunDir
	runner, err := bootstrap.Open(config)
	if err != nil && len(steps) > 0 {
		return err
	}
	s.tracker.update(func(f *facts) {
		f.dropTeardown()
		for _, step := range steps {
			state := pendingStep(step.Name)
			state.teardown = true
			f.steps = append(f.steps, state)
		}
	})
	for _, step := range steps {
		begin(step.Name)
		limited, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		if ctx.Err() != nil {
			cancel(fmt.Errorf("%w, as no time was left for it", bootstrap.ErrStopped))
		}
		stop := context.AfterFunc(ctx, func() { cancel(fmt.Errorf("%w, as the time was up", bootstrap.ErrStopped)) })
		result := runner.RunUnrecorded(limited, step)
		stop()
		cancel(nil)
		if result.State != bootstrap.Done && first == nil {
			first = fmt.Errorf("step %s did not succeed: %s", step.Name, result.Reason)
		}
	}
	return first
}

func noSuchStep(name string, names []string) error {
	const shown = 30
	if len(names) == 0 {
		return errors.New("this machine has no steps")
	} else if len(names) > shown {
		names = append(names[:shown:shown], "...")
	}
	return fmt.Errorf("there is no step %q; the steps are: %s", name, strings.Join(names, ", "))
}

// notes lends the journal to the volumes, once it can be read.
type notes struct{ steps **stepTable }

var errNoJournal = errors.New("the journal cannot be read")

func (n notes) Note(name string) (string, error) {
	if opened := (*n.steps).opened.Load(); opened != nil {
		return opened.runner.Note(name)
	}
	return "", errNoJournal
}

func (n notes) SetNote(name, text string) error {
	if opened := (*n.steps).opened.Load(); opened != nil {
		return opened.runner.SetNote(name, text)
	}
	return errNoJournal
}
