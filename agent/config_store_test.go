package agent

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/systemd"
)

const givenStep = "landfall: {steps: [{name: given, run: a}]}\n"

func (w *world) wantDigestOf(text string) {
	w.t.Helper()
	want := ""
	if text != "" {
		want = fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	}
	current, _ := w.d.tracker.Watch()
	if has := find(current.Steps, func(s *Step) bool { return s.Name == "given" }) != nil; current.ConfigDigest != want || has != (text != "") {
		w.t.Fatalf("the digest is %q, want %q:\n%s", current.ConfigDigest, want, current.Text(time.Now()))
	}
}

func TestControllersConfigurationIsKeptForItsInstanceWhileAllowed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		if err := w.d.configurator.Configure(t.Context(), []byte(strings.Replace(givenStep, "given", "tools", 1))); err == nil || !strings.Contains(err.Error(), "tools") {
			t.Errorf("a name that is taken: %v", err)
		}
		w.configure(givenStep)
		w.configure(givenStep)
		w.reboot()
		w.wantDigestOf(givenStep)
		w.wantEvents([]string{"given"}, "given")

		w.edit("allow: [config]", "allow: [logs]")
		w.reboot()
		w.wantDigestOf("")
		w.userData, w.alter = worldUserData, func(s *setup) { s.runner.InstanceID = "i-2" }
		w.reboot()
		w.wantDigestOf("")

		w.alter = func(*setup) {}
		w.reboot()
		w.wantDigestOf(givenStep)
		w.configure("")
		w.wantDigestOf("")
		w.reboot()
		w.wantDigestOf("")
	})
}

func TestControllersConfigurationDisturbsNoPhase(t *testing.T) {
	atEveryPhase(t, func(w *world, phase string) {
		if phase == "platform" {
			return // there is no tunnel yet
		}
		w.configure(givenStep)
		w.let(phase)
		w.wantDigestOf(givenStep)
		for _, step := range w.want(Ready, "").Steps {
			if step.Attempts != 1 {
				w.t.Errorf("got %+v", step)
			}
		}
	})
}

func TestNodeIsNeverReadyForAConfigurationThatItHasYetToRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		time.Sleep(time.Hour)
		w.hold("given")
		if err := w.d.configurator.Configure(t.Context(), []byte(givenStep)); err != nil {
			t.Fatal(err)
		}
		if current, _ := w.d.tracker.Watch(); current.State != Starting {
			t.Errorf("the node is %s", current.Headline(time.Now()))
		}
		w.settle()
		w.want(Starting, "step_running", "given")
		w.configure("")
		w.want(Ready, "")
		w.let("given")
		w.wantEvents([]string{"given"})
	})
}

func TestControllersConfigurationCutsNoTeardownShort(t *testing.T) {
	for _, asked := range []request{drain, {Op: opShutdown, Timeout: time.Minute}} {
		inWorld(t, func(w *world) {
			w.start()
			w.hold("teardown/save")
			w.do(func() { w.jobs = []systemd.Job{{Unit: "shutdown.target"}} })
			outcome := make(chan error)
			go func() { _, err := w.ask(asked); outcome <- err }()
			w.settle()
			w.configure(givenStep)
			w.let("teardown/save")
			if err := <-outcome; err != nil {
				t.Errorf("%s: %v", asked.Op, err)
			}
			w.wantEvents([]string{"teardown/save", "given"}, "teardown/save")
			w.reboot()
			w.wantEvents([]string{"given"}, "given")
		})
	}
}

func TestNewMemberIsNotReadyWithoutTheConfigurationThatItWasToldOf(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("tools")
		w.start()
		w.d.tracker.connecting("", "")
		w.d.tracker.welcomed(true)
		w.let("tools")
		w.want(Starting, "config_waiting")
		if w.d.configurator.Configure(t.Context(), []byte(strings.Replace(givenStep, "given", "tools", 1))) == nil {
			t.Fatal("a name that is taken was accepted")
		}
		w.want(Failed, "config_refused", "named tools already")
		w.configure(givenStep)
		w.want(Ready, "")
		w.wantEvents([]string{"given", "start " + readyTarget}, "given", "start "+readyTarget)
	})
}

func TestControllerThatIsAwayHoldsReadinessOnlyBriefly(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("tools")
		w.start()
		w.d.tracker.connecting("", "")
		w.let("tools")
		w.want(Ready, "")
	})
}
