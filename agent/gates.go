package agent

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
)

// gate is a point of the boot that a oneshot unit waits for, and so holds back
// the units that are ordered after it.
type gate int

const (
	networkGate gate = iota
	guardGate
	loginGate
	finalGate
	gateCount
)

// release opens a gate and those before it.
func (t *tracker) release(last gate) {
	t.update(func(f *facts) {
		for g := range last + 1 {
			f.released[g] = true
		}
	})
}

const (
	// networkWrittenFile makes systemd skip landfall-network.service, and so saves a process.
	networkWrittenFile = host.RunDir + "/network-written"
	// maxNotifyDelay is how long the daemon's own start holds the network in that unit's place.
	maxNotifyDelay = time.Second
)

// networkWrittenSoon reports whether the network's gate opens within maxNotifyDelay.
func networkWrittenSoon(ctx context.Context, t *tracker) bool {
	ctx, cancel := context.WithTimeout(ctx, maxNotifyDelay)
	defer cancel()
	return t.until(ctx, func(f *facts) bool { return f.released[networkGate] }) == nil
}

// gateKeeper answers the units that wait at gates.
type gateKeeper struct {
	tracker *tracker
	pokes   *signal
}

func (k gateKeeper) hold(ctx context.Context, name string) error {
	g := slices.Index([]string{"network", "guard", "login", "final"}, name)
	if g < 0 {
		return fmt.Errorf("there is no gate %q", name)
	}
	k.pokes.send() // the units that this one is ordered after have started
	return k.tracker.until(ctx, func(f *facts) bool { return f.released[g] || f.drained() })
}

// keepDeadline fails a node that is not ready in time, and lets go of whatever
// waits for cloud-config's end. It stops nothing.
func keepDeadline(ctx context.Context, t *tracker, uptime func() time.Duration, c *completion) {
	for ctx.Err() == nil {
		seen := t.read()
		began := seen.record.Began
		wait, cancel := ctx, context.CancelFunc(func() {})
		if seen.deadline > 0 && !seen.overdue {
			wait, cancel = context.WithTimeout(ctx, began+seen.deadline-uptime())
		}
		err := t.until(wait, func(f *facts) bool { return f.record.Began != began || f.deadline != seen.deadline })
		cancel()
		if err == nil || ctx.Err() != nil {
			continue
		}
		t.update(func(f *facts) { f.overdue = f.record.Began == began })
		if now := t.read(); !now.released[finalGate] {
			c.announce([]string{now.node.Reason})
		}
	}
}

// completion tells those who wait for cloud-init.
type completion struct {
	tracker *tracker
	write   func(failures []string) error

	mu sync.Mutex
}

// announce says that cloud-config has ended, or brings its result up to date.
func (c *completion) announce(failures []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tracker.warnOfCloudInitFiles(c.write(failures))
	// The earlier gates keep their own limits: past a short deadline, sshd still needs its keys.
	c.tracker.update(func(f *facts) { f.announced, f.released[finalGate] = failures, true })
}

func (t *tracker) warnOfCloudInitFiles(err error) {
	if err != nil {
		t.warnf("cloud_init_files", "cannot write the files that cloud-init's users read: %v", err)
	}
}
