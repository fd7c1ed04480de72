package volumes

import (
	"context"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/mount"
)

const (
	// An arrival is several events, which debounce lets pass before the next try.
	debounce = 30 * time.Millisecond
	// A disk that is absent at boot gets up to coldplugLimit to show while udev is at
	// work, and coldplugGrace more for a SCSI scan that udev only started.
	coldplugLimit = time.Minute
	coldplugGrace = 500 * time.Millisecond
	coldplugEvery = 200 * time.Millisecond
)

// coldplug is the wait for the disks that were attached at boot to show. It is made
// only if one is missed.
type coldplug struct {
	settleUdev func(context.Context)
	once       sync.Once
	missed     chan struct{}
	over       atomic.Bool
}

func newColdplug(settleUdev func(context.Context)) *coldplug {
	c := &coldplug{settleUdev: settleUdev, missed: make(chan struct{})}
	c.over.Store(settleUdev == nil)
	return c
}

func (c *coldplug) miss() { c.once.Do(func() { close(c.missed) }) }

func (c *coldplug) wait(ctx context.Context) {
	if c.over.Load() {
		return
	}
	select {
	case <-c.missed:
	case <-ctx.Done():
		return
	}
	limited, cancel := context.WithTimeout(ctx, coldplugLimit)
	defer cancel()
	c.settleUdev(limited)
	_ = retry.Sleep(ctx, coldplugGrace)
	c.over.Store(ctx.Err() == nil)
}

// restAfter returns the pause that keeps a search for data, which is as much as a disk
// can do for a second, to a small share of its time.
func restAfter(search time.Duration) time.Duration { return min(30*search, time.Minute) }

// pacer spaces out the tries at a disk: at once when a device or link appears, and
// slowly without that. It watches only between the first failure and close, since
// writes to /dev/null and to terminals are events too.
type pacer struct {
	watch func() deviceEvents
	// urgent is set when the boot waits for the disk.
	urgent bool

	events       deviceEvents
	rescan, tool retry.Backoff
}

func (m *Manager) newPacer(urgent bool) *pacer {
	return &pacer{
		watch: m.system.watchDevices, urgent: urgent,
		rescan: retry.Backoff{First: 250 * time.Millisecond, Max: 30 * time.Second},
		tool:   retry.Backoff{First: time.Second, Max: time.Minute},
	}
}

func (p *pacer) close() {
	if p.events != nil {
		p.events.close()
	}
}

// pause waits until a try that failed with code is worth repeating.
func (p *pacer) pause(ctx context.Context, code mount.Code, early bool) {
	switch code {
	case mount.MountFailed, mount.CheckFailed, mount.FormatFailed, mount.OpenFailed, mount.KeyRejected:
		// These tries run tools, whose writes are events: heeding those would never rest.
		_ = p.tool.Sleep(ctx)
		return
	default:
	}
	if p.events == nil {
		p.events = p.watch()
		return // the disk may have come since the last look
	}
	limit := coldplugEvery
	if !early {
		limit = min(p.rescan.Next(), p.slowest(code))
	}
	if p.events.next(ctx, limit) {
		for until := time.Now().Add(10 * debounce); time.Now().Before(until) && p.events.next(ctx, debounce); {
			continue
		}
		p.rescan.Reset()
	}
}

// slowest returns the longest time between rescans.
func (p *pacer) slowest(code mount.Code) time.Duration {
	switch {
	case p.urgent:
		return 2 * time.Second
	case code == mount.NotFound: // it may never come, and would be an event
		return p.rescan.Max
	default:
		return 5 * time.Second
	}
}

type deviceEvents interface {
	// next reports whether a device's name appears or goes within a time.
	next(ctx context.Context, within time.Duration) bool
	close()
}

// devWatcher watches /dev. Without a watcher, as when inotify is used up, it sees nothing.
type devWatcher struct{ watcher *fsnotify.Watcher }

func watchDev() deviceEvents {
	var w devWatcher
	if w.watcher, _ = fsnotify.NewWatcher(); w.watcher != nil {
		w.addFolders()
	}
	return w
}

func (w devWatcher) addFolders() {
	dirs, _ := filepath.Glob("/dev/disk/*")
	for _, dir := range append(dirs, "/dev", "/dev/disk", "/dev/mapper") {
		_ = w.watcher.Add(dir) // one that is missing will be an event in its parent
	}
}

func (w devWatcher) close() {
	if w.watcher != nil {
		_ = w.watcher.Close()
	}
}

func (w devWatcher) next(ctx context.Context, within time.Duration) bool {
	if w.watcher == nil {
		_ = retry.Sleep(ctx, within)
		return false
	}
	timeout := time.After(within)
	for {
		select {
		case event := <-w.watcher.Events:
			if event.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename) {
				w.addFolders()
				return true
			}
		case <-w.watcher.Errors: //nolint:errcheck // whatever it is, events may have been lost
			return true
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}
