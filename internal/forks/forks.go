// Package forks owns keeping a short-lived descriptor out of the programs that this
// process starts.
//
// A child has a copy of every descriptor from its fork to its exec, so a file can stay open
// after it was closed here. A disk is then still claimed, a mount is busy, and a script that
// was just written cannot be run.
package forks

import (
	"os"
	"sync"
	"syscall"
	"time"
)

// longestHold keeps a disk that hangs from stopping all else.
const longestHold = 5 * time.Second

// Hold makes the start of any program wait until release is called, or for a few seconds.
// Until then, the caller must neither start one nor call Hold again.
func Hold() (release func()) { return holdAtMost(longestHold) }

// probePidfds has package os do its one test of the kernel, which forks without the lock.
var probePidfds = sync.OnceFunc(func() {
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Release()
	}
})

func holdAtMost(longest time.Duration) (release func()) {
	probePidfds()
	syscall.ForkLock.RLock()
	unlock := sync.OnceFunc(syscall.ForkLock.RUnlock)
	limit := time.AfterFunc(longest, unlock)
	return func() {
		limit.Stop()
		unlock()
	}
}
