package agent

import (
	"context"
	"errors"
	"sync"
)

var errSuperseded = errors.New("a later drain, resume or shutdown took over")

// control decides who has the machine: the boot, or else one drain, resume or
// shutdown at a time, of which the latest wins.
type control struct {
	// life is the daemon's own context. Work begun for a client outlasts the client.
	life context.Context
	// turn holds a token while no operation is under way.
	turn chan struct{}

	mu        sync.Mutex
	supersede context.CancelCauseFunc
	stopBoot  context.CancelCauseFunc
	bootEnded chan struct{}
	hangUp    func(wait context.Context)
}

func (c *control) init(life context.Context) {
	c.life, c.turn = life, make(chan struct{}, 1)
	c.turn <- struct{}{}
}

// takeOver ends the operation under way, and waits for its turn. The caller must
// call done, even after an error.
func (c *control) takeOver(ctx context.Context) (_ context.Context, done func(), err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	if c.supersede != nil {
		c.supersede(errSuperseded)
	}
	c.supersede = cancel
	c.mu.Unlock()
	select {
	case <-c.turn:
		return ctx, func() { cancel(nil); c.turn <- struct{}{} }, nil
	case <-ctx.Done():
		return ctx, func() { cancel(nil) }, context.Cause(ctx)
	}
}

func (c *control) setHangUp(hangUp func(wait context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hangUp = hangUp
}

// sayGoodbye closes the tunnel, if there is one, and waits for that.
func (c *control) sayGoodbye(ctx context.Context) {
	c.mu.Lock()
	hangUp := c.hangUp
	c.mu.Unlock()
	if hangUp != nil {
		hangUp(ctx)
	}
}

// startBoot starts the boot, unless the machine is drained or going down. A boot
// that has been told to stop is waited for first.
func (d *daemon) startBoot() {
	c := &d.control
	c.mu.Lock()
	defer c.mu.Unlock()
	known := d.board.read()
	if c.stopBoot != nil || d.current() == nil || known.drain.State != "" || known.shuttingDown {
		return
	}
	ctx, stop := context.WithCancelCause(c.life)
	previous, ended := c.bootEnded, make(chan struct{})
	c.stopBoot, c.bootEnded = stop, ended
	d.remember(func(r *remembered) { r.Booted = true })
	d.tasks.Go(func() {
		defer close(ended)
		if previous != nil {
			<-previous // its context has ended
		}
		(&boot{daemon: d, setup: d.setup, started: map[string]bool{}}).run(ctx)
	})
}

// endBoot stops the boot with all its steps, and waits for that.
func (c *control) endBoot(ctx context.Context, why error) error {
	c.mu.Lock()
	if c.stopBoot != nil {
		c.stopBoot(why)
		c.stopBoot = nil
	}
	ended := c.bootEnded
	c.mu.Unlock()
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
