package forks

import (
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func mayFork() bool {
	if !syscall.ForkLock.TryLock() {
		return false
	}
	syscall.ForkLock.Unlock()
	return true
}

func TestNothingForksUntilTheLastHoldIsReleased(t *testing.T) {
	first, second := holdAtMost(time.Hour), holdAtMost(time.Hour)
	first()
	if mayFork() {
		t.Error("a program may start during a hold")
	}
	second()
	if !mayFork() {
		t.Error("no program may start after the holds")
	}
}

func TestAHoldThatIsNotReleasedEndsByItself(t *testing.T) {
	release := holdAtMost(10 * time.Millisecond)
	if err := exec.Command("/bin/true").Run(); err != nil {
		t.Fatal(err)
	}
	release()
	if !mayFork() {
		t.Error("no program may start after the hold")
	}
}
