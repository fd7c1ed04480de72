package host

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// PowerOn returns the Uptime at which this machine started. That is zero, except in a
// container, whose clock is its host's.
func PowerOn() time.Duration {
	if _, err := os.Stat("/run/systemd/container"); err != nil {
		return 0
	}
	// The 22nd field is when PID 1 began, in hundredths of a second that count suspension too.
	const startField = 21
	stat, _ := os.ReadFile("/proc/1/stat")
	fields := strings.Fields(string(stat))
	var now unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) != nil {
		return 0
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	return Uptime() - (time.Duration(now.Nano()) - time.Duration(ticks)*10*time.Millisecond)
}
