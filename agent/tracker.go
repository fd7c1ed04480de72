package agent

import (
	"context"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/status"
)

// tracker holds the facts, from which the status for the socket, systemd, the console
// and the tunnel is derived. Its lock is never held across I/O.
type tracker struct {
	mu      sync.Mutex
	facts   facts
	changed chan struct{}
	began   time.Time
}

func newTracker() *tracker {
	t := &tracker{changed: make(chan struct{}), began: time.Now()}
	t.update(func(f *facts) {
		f.loading, f.setupWarnings = cause{"platform_identifying", "identifying the platform"}, new(warningList)
		f.controller.Condition = status.Condition{State: status.None, Since: time.Now()}
	})
	return t
}

// clock counts from the daemon's start, and is never zero.
func (t *tracker) clock() time.Duration { return time.Since(t.began) + 1 }

func (t *tracker) update(change func(*facts)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.facts)
	t.facts.resurvey(t.clock())
	state, why := t.facts.verdict()
	t.facts.node = t.facts.node.Become(state, why.Code, why.Reason, time.Now())
	close(t.changed)
	t.changed = make(chan struct{})
}

// view calls see with the facts, which it must not keep, and returns a channel
// that is closed at their next change.
func (t *tracker) view(see func(*facts)) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	see(&t.facts)
	return t.changed
}

// read returns the facts without their lists, which need view.
func (t *tracker) read() (copied summary) {
	t.view(func(f *facts) { copied = f.summary })
	return copied
}

// survey is the scheduler's view of the facts.
func (t *tracker) survey() (survey *graph.Survey, changed <-chan struct{}) {
	changed = t.view(func(f *facts) { survey = f.survey })
	return survey, changed
}

// activity says what the boot is doing, steps in the background included.
func (t *tracker) activity() (reason string) {
	t.view(func(f *facts) {
		if running := f.activeSteps(true); len(running) > 0 {
			reason = "running step " + listed(running)
		} else {
			reason = f.outstanding(f.blockers(), false).Reason
		}
	})
	return reason
}

// until waits for a condition on the facts.
func (t *tracker) until(ctx context.Context, holds func(*facts) bool) error {
	for {
		var met bool
		changed := t.view(func(f *facts) { met = holds(f) })
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Watch returns the status, and a channel that is closed at its next change.
func (t *tracker) Watch() (current Status, changed <-chan struct{}) {
	changed = t.view(func(f *facts) { current = f.status() })
	return current, changed
}

// awaitChange waits for a change, and then lets others gather for a while, unless the
// node has left the state in which it was seen.
func (t *tracker) awaitChange(ctx context.Context, changed <-chan struct{}, seen status.State, gather time.Duration) error {
	select {
	case <-changed:
	case <-ctx.Done():
		return ctx.Err()
	}
	gathering, cancel := context.WithTimeout(ctx, gather)
	defer cancel()
	_ = t.until(gathering, func(f *facts) bool { return f.node.State != seen })
	return ctx.Err()
}
