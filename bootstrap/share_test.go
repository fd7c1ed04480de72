package bootstrap

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func invited(t *testing.T) (job, *sharedUnit) {
	t.Helper()
	j := job{dir: t.TempDir()}
	unit := j.invite("generation")
	if unit == nil {
		t.Fatal("no invitation was made")
	}
	t.Cleanup(unit.dismiss)
	return j, unit
}

func TestWhoMayStayForAnotherJob(t *testing.T) {
	stays := func(j job, took time.Duration) bool {
		invitation := j.invitation(took)
		return invitation != nil && invitation.Close() == nil
	}
	j, _ := invited(t)
	if !stays(j, quickCommand) {
		t.Error("the supervisor of a quick command may not")
	}
	if stays(j, quickCommand+1) {
		t.Error("that of a slow one may")
	}
	if other := (job{dir: t.TempDir()}); other.invite("") != nil || stays(other, 0) {
		t.Error("one may although systemd's settings are unknown")
	}
	daemon := exec.CommandContext(t.Context(), "sleep", "600")
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	if stays(j, 0) {
		t.Error("one whose command has left a process may")
	}
	_ = daemon.Process.Kill()
	_ = daemon.Wait()
}

func TestHowASupervisorsWaitEnds(t *testing.T) {
	for name, test := range map[string]struct {
		happen func(*sharedUnit, chan<- os.Signal)
		want   string
	}{
		"another job": {func(u *sharedUnit, _ chan<- os.Signal) {
			_, _ = u.next.WriteString("/the/job")
			u.dismiss()
		}, "/the/job"},
		"the runner's death": {func(u *sharedUnit, _ chan<- os.Signal) { u.dismiss() }, ""},
		"no job in time":     {func(u *sharedUnit, _ chan<- os.Signal) { new(Runner).keepSpare(u) }, ""},
		"a stop":             {func(_ *sharedUnit, signals chan<- os.Signal) { signals <- syscall.SIGTERM }, ""},
	} {
		j, unit := invited(t)
		invitation, signals := j.invitation(0), make(chan os.Signal, 1)
		test.happen(unit, signals)
		if got := awaitNext(invitation, signals); got != test.want {
			t.Errorf("after %s it takes %q", name, got)
		}
	}
}

func TestAUnitOfOtherSettingsIsDismissed(t *testing.T) {
	first, spare := invited(t)
	invitation := first.invitation(0)
	r := &Runner{}
	r.keepSpare(spare)
	second, offer := invited(t)
	offer.generation = "later"
	if r.newTask(Step{}, record{}).handOver(t.Context(), second, offer) || awaitNext(invitation, nil) != "" {
		t.Error("it was given the job")
	}
}
