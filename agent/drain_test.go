package agent

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/platform"
	"github.com/landfall-agent/landfall/systemd"
)

var (
	drain       = request{Op: opDrain, Timeout: time.Minute}
	forcedDrain = request{Op: opDrain, Timeout: time.Minute, Force: true}
	resume      = request{Op: opResume}
	drainEvents = []string{"teardown/save", "stop " + readyTarget, "stop " + volumesTarget, "unmount"}
)

func TestDrainAtEveryPhase(t *testing.T) {
	atEveryPhase(t, func(w *world, phase string) {
		w.must(drain)
		events := see(w, func() []string {
			return slices.DeleteFunc(slices.Clone(w.events), func(e string) bool { return !slices.Contains(stepsOfABoot, e) })
		})
		w.let(phase)
		w.start()
		w.want(Drained, "drained", "safe to detach")
		w.wantGate("final", true)
		w.wantEvents(stepsOfABoot, events...)
		w.refused(request{Op: opRetry, Name: "tools"}, "agent resume")
		if w.IsMounted("/home") {
			w.t.Fatal("the home is mounted")
		}

		time.Sleep(time.Hour) // past the first deadline
		w.must(resume)
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
	})
}

func TestDrainTearsDownOnceAndBeforeItUnmounts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		before := w.want(Ready, "").Steps
		w.must(drain)
		w.wantEvents(drainEvents, drainEvents...)
		w.must(drain)
		w.wantEvents(drainEvents[:1], drainEvents[0])
		w.must(resume)
		if steps := w.want(Ready, "").Steps; len(steps) != len(before) {
			t.Errorf("got %+v", steps)
		}
		if log, err := w.ask(request{Op: opLogs, Name: "teardown/save"}); log != "output of teardown/save\n" || err != nil {
			t.Errorf("got %q, %v", log, err)
		}
	})
}

func TestDrainNamesABackgroundStepThatWillNotStop(t *testing.T) {
	inWorld(t, func(w *world) {
		w.edit("name: tools,", "name: tools, background: true,")
		w.own["tools"] = func(ctx context.Context, _ *bootstrap.Task) error { return w.pass(context.WithoutCancel(ctx), "tools") }
		w.hold("tools")
		defer w.let("tools")
		w.start()
		w.want(Ready, "")
		w.refused(drain, "the boot has not stopped: it is running step tools")
	})
}

func TestOnlyForceGoesPastAFailedOrHungTeardown(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"exit status 1":   func(w *world) { w.fail("teardown/save", errBroken) },
		"the time was up": func(w *world) { w.hold("teardown/save") },
	} {
		inWorld(t, func(w *world) {
			spoil(w)
			w.start()
			w.refused(drain, name)
			w.want(Failed, "teardown_failed", "nothing was unmounted")
			w.wantEvents(drainEvents)
			w.must(forcedDrain)
			w.want(Drained, "drained")
			w.wantWarnings("teardown_failed")
		})
	}
}

func TestBusyVolumeFailsTheDrain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail("unmount", errors.New("held by pid 7"))
		w.start()
		w.refused(drain, "held by pid 7")
		w.want(Failed, "volume_busy", "held by pid 7")
	})
}

func TestRestartDuringADrainIsNeverTakenForItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		w.d.api.progress("unmounting the volumes")
		w.start()
		w.want(Failed, "drain_interrupted")
		w.must(drain)
		w.wantEvents(drainEvents, drainEvents...)
	})
}

func TestResumeTakesOverFromADrain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("teardown/save")
		w.start()
		outcome := make(chan error)
		go func() { _, err := w.ask(drain); outcome <- err }()
		w.settle()
		w.want(Draining, "draining", "running step teardown/save")
		w.must(resume)
		w.want(Ready, "")
		if err := <-outcome; err == nil {
			t.Error("the drain said that the volumes are safe")
		}
	})
}

func TestDrainWithoutTheWholeConfigurationDistrustsEveryDataDisk(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"unread":      func(w *world) { w.hold("platform") },
		"partly read": func(w *world) { w.alter = func(s *setup) { s.config.Partial = true } },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				spoil(w)
				w.foreign = []string{"/srv"}
				w.hold("data.mount")
				w.hold("boot-efi.mount")
				w.start()
				w.refused(drain, "about to be: /srv, data.mount;")
				w.want(Failed, "drain_blocked")
				w.must(forcedDrain)
				if w.want(Drained, "drained"); len(w.DataMounts()) > 0 || w.isHeld("data.mount") || !w.isHeld("boot-efi.mount") {
					t.Errorf("mounted: %v", w.DataMounts())
				}
			})
		})
	}
}

func TestDrainNamesADiskThatIsNoVolumeAndLeavesIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.foreign = []string{"/srv"}
		w.start()
		w.must(forcedDrain)
		w.want(Drained, "drained", "still mounted: /srv")
	})
}

func TestDrainAfterARestartWaitsToLearnTheVolumes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		w.hold("platform")
		w.start()
		w.refused(drain, "the volumes are not known yet")
		defer time.AfterFunc(time.Second, func() { w.do(func() { clear(w.held) }) }).Stop()
		w.must(drain)
		w.wantEvents(drainEvents, drainEvents...)
	})
}

func TestOnlyARealShutdownTearsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		shutDown := request{Op: opShutdown, Timeout: time.Minute}
		w.hold("tools")
		w.start()
		w.must(shutDown)
		w.want(Starting, "step_running")
		w.do(func() { w.jobs = []systemd.Job{{Unit: "shutdown.target"}} })
		w.must(shutDown)
		if step := stepOf(w.want(Draining, "shutting_down"), "tools"); step.Reason != "interrupted by a shutdown" {
			t.Errorf("got %+v", step)
		}
		w.wantEvents(drainEvents, "teardown/save")
	})
}

func TestPreemptionWarnsAndDrainsOnlyIfWanted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("teardown/save")
		w.start()
		notice := &platform.Notice{Action: "terminate", At: time.Now().Add(time.Minute)}
		w.d.api.onPreemption(w.t.Context(), notice, false)
		w.d.api.onPreemption(w.t.Context(), &platform.Notice{Action: "hibernate"}, true)
		w.want(Ready, "")
		w.wantWarnings("preemption_notice")
		w.d.api.onPreemption(w.t.Context(), nil, true)
		w.wantWarnings()

		w.d.api.onPreemption(w.t.Context(), notice, true)
		if w.want(Drained, "drained"); !time.Now().Before(notice.At) {
			t.Error("a teardown that hangs kept the volumes mounted to the end")
		}
	})
}

func TestDrainThatAResumeEndsSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("teardown/save")
		w.start()
		w.want(Ready, "")
		resumed := make(chan error)
		time.AfterFunc(time.Second, func() {
			_, err := w.ask(resume)
			resumed <- err
		})
		w.refused(drain, "a later drain, resume or shutdown took over")
		if err := <-resumed; err != nil {
			t.Error(err)
		}
		w.settle()
		w.want(Ready, "")
	})
}
