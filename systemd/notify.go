package systemd

import (
	"context"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// NotifyReady tells systemd that this service has started. Like the other
// notifications, it does nothing in a process that systemd does not listen to.
func NotifyReady() error { return notify(daemon.SdNotifyReady) }

// NotifyStatus sets the line that "systemctl status" shows for this service.
func NotifyStatus(line string) error {
	return notify("STATUS=" + strings.ReplaceAll(line, "\n", " "))
}

// FeedWatchdog feeds this service's watchdog whenever healthy returns true, until
// ctx ends. If healthy fails or hangs for long enough, systemd ends the service.
func FeedWatchdog(ctx context.Context, healthy func() bool) error {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return err
	}
	tick := time.NewTicker(limit / 3)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			if healthy() {
				_ = notify(daemon.SdNotifyWatchdog) // two more tries fit in the limit
			}
		}
	}
}

func notify(state string) error {
	_, err := daemon.SdNotify(false, state)
	return err
}
