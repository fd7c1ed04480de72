package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/version"
)

const maxWarnings = 200

// board holds the one status value, from which the socket, systemd, the console
// and the tunnel are all fed. Its lock is never held across I/O.
type board struct {
	mu      sync.Mutex
	facts   facts
	node    status.Condition
	changed chan struct{}
}

func newBoard() *board {
	b := &board{changed: make(chan struct{})}
	b.update(func(f *facts) {
		f.blocker = cause{"platform_identifying", "identifying the platform"}
		f.controller.Condition = status.Condition{State: status.None, Since: time.Now()}
	})
	return b
}

func (b *board) update(change func(*facts)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.facts)
	state, why := b.facts.verdict()
	b.node = b.node.Become(state, why.Code, why.Reason, time.Now())
	close(b.changed)
	b.changed = make(chan struct{})
}

// look calls see with the facts, which it must not keep, and returns a channel
// that is closed at their next change.
func (b *board) look(see func(*facts)) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	see(&b.facts)
	return b.changed
}

// read returns the facts without their lists, which need look.
func (b *board) read() (copied facts) {
	b.look(func(f *facts) { copied = *f })
	copied.volumes, copied.steps, copied.checks, copied.warnings = nil, nil, nil, nil
	return copied
}

// until waits for a condition on the facts.
func (b *board) until(ctx context.Context, holds func(*facts) bool) error {
	for {
		var met bool
		changed := b.look(func(f *facts) { met = holds(f) })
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

func (b *board) headline() (node status.Condition, changed <-chan struct{}) {
	changed = b.look(func(*facts) { node = b.node })
	return node, changed
}

func (b *board) watch() (current Status, changed <-chan struct{}) {
	changed = b.look(func(f *facts) {
		current = Status{
			Version: status.Version, Condition: b.node, AgentVersion: version.String(),
			Platform: f.platform, InstanceID: f.instanceID, Controller: f.controller,
			// Lists are never null in JSON.
			Volumes:  append([]status.Volume{}, f.volumes...),
			Checks:   append([]status.Check{}, f.checks...),
			Warnings: append([]status.Warning{}, f.warnings...),
			Steps:    make([]status.Step, len(f.steps)),
		}
		for i, step := range f.steps {
			current.Steps[i] = step.Step
			current.Warnings = append(current.Warnings, step.warnings...)
		}
	})
	if extra := len(current.Warnings) - maxWarnings; extra > 0 {
		current.Warnings = append(current.Warnings[:maxWarnings], status.Warning{Code: "too_many_warnings", Message: fmt.Sprintf("%d more warnings are left out", extra)})
	}
	return current, changed
}

func (b *board) block(why cause) {
	if b.read().blocker != why {
		b.update(func(f *facts) { f.blocker = why })
	}
}

func (b *board) warn(warning status.Warning) {
	b.update(func(f *facts) {
		if len(f.warnings) <= 10*maxWarnings && !slices.Contains(f.warnings, warning) {
			f.warnings = append(f.warnings, warning)
		}
	})
}

// awaitNews waits for a change, and then lets others gather for a while, unless the
// node has left the state in which it was seen.
func (b *board) awaitNews(ctx context.Context, changed <-chan struct{}, seen status.State, gather time.Duration) error {
	select {
	case <-changed:
	case <-ctx.Done():
		return ctx.Err()
	}
	calm, cancel := context.WithTimeout(ctx, gather)
	defer cancel()
	_ = b.until(calm, func(*facts) bool { return b.node.State != seen })
	return ctx.Err()
}
