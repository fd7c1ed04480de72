package bootstrap

import (
	"context"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// quickCommand is about what a new unit costs. After a longer command that cost
	// matters little, and the next one has a unit with its own name.
	quickCommand = 25 * time.Millisecond
	// spareFor is how long a unit waits for another command.
	spareFor = 100 * time.Millisecond
)

// sharedUnit is a unit whose supervisor may take another job; see Step.SharesUnit.
// That supervisor leaves as soon as the Runner lets go of it, or dies.
type sharedUnit struct {
	name string
	// generation is systemd's from before the unit began.
	generation string
	// next is the FIFO of the unit's latest job.
	next   *os.File
	expiry *time.Timer
}

// offerToShare returns nil unless the job's unit may be passed on.
func (t *Task) offerToShare(ctx context.Context, j job) *sharedUnit {
	if !t.step.SharesUnit || t.resumed {
		return nil
	}
	generation, _ := t.runner.config.Systemd.Generation(ctx) // without it, nothing is shared
	return j.invite(generation)
}

// invite lets the supervisor of a job, which must not have begun, stay for another.
// It returns nil if it cannot.
func (j job) invite(generation string) *sharedUnit {
	if generation == "" || syscall.Mkfifo(j.file(nextFile), 0o600) != nil {
		return nil
	}
	next, err := os.OpenFile(j.file(nextFile), os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	return &sharedUnit{name: unitOf(j.dir), generation: generation, next: next}
}

func (u *sharedUnit) dismiss() {
	if u != nil {
		_ = u.next.Close()
	}
}

// keepSpare holds a unit whose command has ended for the next that comes soon.
func (r *Runner) keepSpare(u *sharedUnit) {
	u.expiry = time.AfterFunc(spareFor, u.dismiss)
	r.spare.Swap(u).dismiss()
}

// handOver gives a job to the spare unit, if that is as good as a new one. The offer is
// then one of that unit.
func (t *Task) handOver(ctx context.Context, j job, offer *sharedUnit) bool {
	spare := t.runner.spare.Swap(nil)
	defer spare.dismiss()
	if spare == nil || !spare.expiry.Stop() || offer == nil || spare.generation != offer.generation {
		return false
	}
	// This fails once a shutdown is under way, as the start of a new unit then will.
	if t.runner.config.Systemd.Redescribe(ctx, spare.name, t.description()) != nil {
		return false
	}
	if os.WriteFile(j.file(unitFile), []byte(spare.name), 0o600) != nil {
		return false
	}
	if _, err := spare.next.WriteString(j.dir); err != nil {
		return false
	}
	offer.name = spare.name
	return true
}

// invitation is the supervisor's end of the FIFO. It is nil unless there is one, and
// nothing is left of the command that could be taken for the next one's.
func (j job) invitation(took time.Duration) *os.File {
	if took > quickCommand || hasChildren() {
		return nil
	}
	next, _ := os.OpenFile(j.file(nextFile), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return next
}

// awaitNext returns the directory of the next job, or "" after a dismissal or a signal.
func awaitNext(invitation *os.File, signals <-chan os.Signal) string {
	var reading sync.WaitGroup
	defer reading.Wait()
	defer invitation.Close()
	dir := make(chan string, 1)
	reading.Go(func() {
		text, _ := io.ReadAll(invitation)
		dir <- string(text)
	})
	select {
	case next := <-dir:
		return next
	case <-signals:
		return ""
	}
}
