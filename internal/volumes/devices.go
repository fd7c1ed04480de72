package volumes

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount"
)

const (
	// An arrival is several events, which gather lets pass before the next try.
	gather = 30 * time.Millisecond
	// A disk that is absent at boot gets up to coldplugLimit to show while udev is at
	// work, and coldplugGrace more for a SCSI scan that udev only started.
	coldplugLimit = 15 * time.Second
	coldplugGrace = 500 * time.Millisecond
	coldplugEvery = 100 * time.Millisecond
)

// pacer spaces out the tries at a disk: at once when a device or link appears, and
// slowly without that. It watches only between the first failure and close, since
// writes to /dev/null and to terminals are events too.
type pacer struct {
	manager *Manager
	// slowest is the longest time between rescans.
	slowest time.Duration

	watcher           *fsnotify.Watcher
	started, udevBusy time.Time
	rescan, backoff   time.Duration
}

func (p *pacer) close() {
	if p.watcher != nil {
		_ = p.watcher.Close()
		p.watcher = nil
	}
}

// coldplugging reports whether a disk that is attached may yet have to show up.
func (p *pacer) coldplugging(ctx context.Context) bool {
	if p.started.IsZero() {
		p.started = time.Now()
	}
	if time.Since(p.started) > coldplugLimit {
		return false
	}
	if p.manager.udevAtWork(ctx) {
		p.udevBusy = time.Now()
	}
	return time.Since(p.udevBusy) < coldplugGrace
}

func (m *Manager) udevAtWork(ctx context.Context) bool {
	if inContainer := unix.Access("/sys", unix.W_OK) != nil; inContainer {
		return false
	}
	if _, err := os.Stat("/run/udev/queue"); err == nil {
		return true
	}
	unit, err := m.options.Systemd.Unit(ctx, "systemd-udev-trigger.service")
	return err == nil && unit.Load == "loaded" && (unit.Active == "inactive" || unit.Active == "activating")
}

// pause waits until a try that failed with code is worth repeating.
func (p *pacer) pause(ctx context.Context, code mount.Code, early bool) {
	switch code {
	case mount.MountFailed, mount.CheckFailed, mount.FormatFailed:
		// These tries run tools, whose writes are events: heeding those would never rest.
		p.backoff = min(max(2*p.backoff, time.Second), time.Minute)
		sleep(ctx, p.backoff)
		return
	default:
	}
	if p.watcher == nil {
		if p.watcher, _ = fsnotify.NewWatcher(); p.watcher != nil {
			p.watch()
			return // the disk may have come since the last look
		}
	}
	limit := coldplugEvery
	if !early {
		p.rescan = min(max(2*p.rescan, 250*time.Millisecond), p.slowest)
		limit = p.rescan
	}
	if p.event(ctx, limit) {
		for until := time.Now().Add(10 * gather); time.Now().Before(until) && p.event(ctx, gather); {
			continue
		}
		p.watch()
		p.rescan = 0
	}
}

func (p *pacer) watch() {
	dirs, _ := filepath.Glob("/dev/disk/*")
	for _, dir := range append(dirs, "/dev", "/dev/disk", "/dev/mapper") {
		_ = p.watcher.Add(dir) // one that is missing will be an event in its parent
	}
}

// event reports whether a name appears or goes within a time.
func (p *pacer) event(ctx context.Context, within time.Duration) bool {
	if p.watcher == nil {
		sleep(ctx, within)
		return false
	}
	timeout := time.After(within)
	for {
		select {
		case event := <-p.watcher.Events:
			if event.Has(fsnotify.Create | fsnotify.Remove | fsnotify.Rename) {
				return true
			}
		case <-p.watcher.Errors: // events were lost
			return true
		case <-timeout:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
