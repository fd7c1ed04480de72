package systemd

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	godbus "github.com/godbus/dbus/v5"
)

// Shutdown is one that logind has yet to hand to systemd.
type Shutdown struct {
	At time.Time
	// Reboot is set if the machine is known to come back.
	Reboot bool
}

// PlannedShutdown returns a shutdown that is scheduled, or that an inhibitor delays.
func PlannedShutdown(ctx context.Context) (planned Shutdown, found bool) {
	// Only an inhibitor can delay one, so most machines need no connection to the bus.
	if inhibitors, _ := os.ReadDir("/run/systemd/inhibit"); len(inhibitors) > 0 && preparingForShutdown(ctx) {
		return Shutdown{At: time.Now()}, true
	}
	text, _ := os.ReadFile("/run/systemd/shutdown/scheduled")
	return parseSchedule(string(text))
}

func parseSchedule(text string) (planned Shutdown, found bool) {
	for line := range strings.Lines(text) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), "="); {
		case key == "USEC":
			micros, err := strconv.ParseInt(value, 10, 64)
			planned.At, found = time.UnixMicro(micros), err == nil
		case key == "MODE" && strings.HasPrefix(value, "dry-"): // shutdown -k only warns
			return Shutdown{}, false
		case key == "MODE":
			planned.Reboot = strings.HasSuffix(value, "reboot") || value == "kexec"
		}
	}
	return planned, found
}

// preparingForShutdown takes a logind that does not answer for one that shuts nothing down.
func preparingForShutdown(ctx context.Context) (preparing bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := godbus.ConnectSystemBus(godbus.WithContext(ctx))
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.Object("org.freedesktop.login1", "/org/freedesktop/login1").CallWithContext(ctx,
		"org.freedesktop.DBus.Properties.Get", godbus.FlagNoAutoStart, "org.freedesktop.login1.Manager", "PreparingForShutdown").Store(&preparing)
	return preparing
}
