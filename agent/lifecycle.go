package agent

import (
	"context"
	"errors"
	"sync"
)

var errSuperseded = errors.New("a later drain, resume or shutdown took over")

// lifecycle decides who has the machine: the boot, or else one drain, resume or
// shutdown at a time, of which the latest wins.
type lifecycle struct {
	// life is the daemon's own context. Work begun for a client outlasts the client.
	life    context.Context
	tasks   *sync.WaitGroup
	tracker *tracker
	boot    func(context.Context)
	// turn holds a token while no operation is under way.
	turn chan struct{}

	mu        sync.Mutex
	allowed   bool
	supersede context.CancelCauseFunc
	stopBoot  context.CancelCauseFunc
	bootEnded chan struct{}
	hangUp    func(wait context.Context)
}

func newLifecycle(life context.Context, tasks *sync.WaitGroup, t *tracker, boot func(context.Context)) *lifecycle {
	l := &lifecycle{life: life, tasks: tasks, tracker: t, boot: boot, turn: make(chan struct{}, 1)}
	l.turn <- struct{}{}
	return l
}

func (l *lifecycle) spawn(task func(life context.Context)) { l.tasks.Go(func() { task(l.life) }) }

// takeOver ends the operation under way, and waits for its turn. The caller must
// call done, even after an error.
func (l *lifecycle) takeOver(ctx context.Context) (_ context.Context, done func(), err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	l.mu.Lock()
	if l.supersede != nil {
		l.supersede(errSuperseded)
	}
	l.supersede = cancel
	l.mu.Unlock()
	select {
	case <-l.turn:
		return ctx, func() { cancel(nil); l.turn <- struct{}{} }, nil
	case <-ctx.Done():
		return ctx, func() { cancel(nil) }, context.Cause(ctx)
	}
}

// allowBoots says that the setup is known, and starts the first boot.
func (l *lifecycle) allowBoots() {
	l.mu.Lock()
	l.allowed = true
	l.mu.Unlock()
	l.startBoot()
}

// startBoot starts the boot, unless the machine is drained or going down. A boot
// that has been told to stop is waited for first.
func (l *lifecycle) startBoot() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.tracker.read(); l.stopBoot != nil || !l.allowed || known.drained() || known.shuttingDown {
		return
	}
	ctx, stop := context.WithCancelCause(l.life)
	previous, ended := l.bootEnded, make(chan struct{})
	l.stopBoot, l.bootEnded = stop, ended
	l.tasks.Go(func() {
		defer close(ended)
		if previous != nil {
			<-previous // its context has ended
		}
		l.boot(ctx)
	})
}

// endBoot stops the boot with all its steps, and waits for that.
func (l *lifecycle) endBoot(ctx context.Context, why error) error {
	l.mu.Lock()
	if l.stopBoot != nil {
		l.stopBoot(why)
		l.stopBoot = nil
	}
	ended := l.bootEnded
	l.mu.Unlock()
	if ended == nil {
		return nil
	}
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// untilGoodbye runs the tunnel, with a context that sayGoodbye ends.
func (l *lifecycle) untilGoodbye(ctx context.Context, tunnel func(context.Context)) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	done := make(chan struct{})
	defer close(done)
	l.mu.Lock()
	l.hangUp = func(wait context.Context) {
		hangUp()
		select {
		case <-done:
		case <-wait.Done():
		}
	}
	l.mu.Unlock()
	tunnel(ctx)
}

// sayGoodbye closes the tunnel, if there is one, and waits for that.
func (l *lifecycle) sayGoodbye(ctx context.Context) {
	l.mu.Lock()
	hangUp := l.hangUp
	l.mu.Unlock()
	if hangUp != nil {
		hangUp(ctx)
	}
}
