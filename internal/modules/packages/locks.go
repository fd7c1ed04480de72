package packages

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/retry"
)

const lockTimeout = 20 * time.Minute

// waitForLocks waits until nobody holds any of the files, and names the holder in the status.
func waitForLocks(ctx context.Context, m *module.Machine, locks []string, deadline time.Time) error {
	for last := ""; ; {
		holder := lockHolder(m, locks)
		switch {
		case holder == "" && last != "":
			m.Progress("")
			return nil
		case holder == "":
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("gave up waiting for %s: end it and retry", holder)
		case holder != last:
			m.Progress("waiting for " + holder)
			last = holder
		}
		if err := retry.Sleep(ctx, 250*time.Millisecond); err != nil {
			return err
		}
	}
}

func lockHolder(m *module.Machine, locks []string) string {
	for _, path := range locks {
		file, err := os.Open(m.Path(path))
		if err != nil {
			continue
		}
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		err = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
		file.Close()
		if err == nil && lock.Type != unix.F_UNLCK {
			name := strings.TrimSpace(m.ReadFile(fmt.Sprintf("/proc/%d/comm", lock.Pid)))
			return fmt.Sprintf("%s (pid %d), which holds %s", name, lock.Pid, path)
		}
	}
	return ""
}
