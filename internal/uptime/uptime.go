// Package uptime owns the identity and the clock of the current boot, which hold
// across restarts of the agent and across jumps of the wall clock.
package uptime

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// BootIDFile holds what BootID returns.
const BootIDFile = "/proc/sys/kernel/random/boot_id"

// BootID returns the kernel's name for this boot.
func BootID() (string, error) {
	id, err := os.ReadFile(BootIDFile)
	if err != nil {
		return "", fmt.Errorf("cannot identify this boot: %w", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Now returns how long the machine has been running, not counting suspension.
func Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
