package agent

import (
	"context"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/systemd"
)

// stuckAfter is how long a work loop may go without a beat.
const stuckAfter = time.Minute

// pulse knows which work loops respond. A loop beats as it works, and rests while
// it waits for something that may rightly take any time, such as a step.
type pulse struct {
	mu    sync.Mutex
	beats map[string]time.Time
}

func newPulse() *pulse { return &pulse{beats: map[string]time.Time{}} }

func (p *pulse) beat(loop string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.beats[loop] = time.Now()
}

func (p *pulse) rest(loop string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.beats, loop)
}

// stuck returns a loop that has stopped responding.
func (p *pulse) stuck() (loop string, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for loop, last := range p.beats {
		if time.Since(last) > stuckAfter {
			return loop, true
		}
	}
	return "", false
}

func (d *daemon) feedWatchdog(ctx context.Context) {
	err := systemd.FeedWatchdog(ctx, func() bool {
		if loop, found := d.pulse.stuck(); found {
			d.Log.Error("a work loop does not respond; systemd will restart the agent", "loop", loop)
			return false
		}
		// Asking as a user would proves both the socket and the status.
		ctx, cancel := context.WithTimeout(ctx, stuckAfter/4)
		defer cancel()
		return NewClient(SocketPath).call(ctx, request{Op: opPing}, nil) == nil
	})
	if err != nil {
		d.Log.Warn("cannot feed the watchdog", "error", err)
	}
}
