package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/systemd"
)

func (w *world) addSteps(steps ...string) {
	for _, step := range steps {
		w.userData += "    - {run: a, " + step + "}\n"
	}
}

func (w *world) wantStep(name string, state State, reason string) {
	w.t.Helper()
	current, _ := w.d.tracker.Watch()
	if step := stepOf(current, name); step.State != state || step.Reason != reason {
		w.t.Fatalf("want %s %q, got %+v", state, reason, step)
	}
}

func TestStepsRunAsSoonAsWhatTheyNameIsDone(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: go, after: []", "name: node, after: [], lock: net", "name: rust, after: [], lock: net", "name: build, after: [go, packages]")
		for _, name := range []string{"packages", "go", "node", "runcmd"} {
			w.hold(name)
		}
		w.start()
		w.want(Starting, "step_running", "running steps "+modules.PackagesStep+", go, node; step rust waits for the lock net, which node has")
		w.wantStep("build", Pending, "waits for go, packages")
		w.start()
		w.wantStep("rust", Pending, "waits for the lock net, which node has")
		w.let("go")
		w.wantStep("build", Pending, "waits for packages")
		w.let("packages")
		w.wantStep("build", Done, "")
		w.let("runcmd")
		w.wantStep("dotfiles", Done, "")
		w.let("node")
		w.want(Ready, "")
		w.wantEvents([]string{"go", "packages", "build", "node", "rust", "power"}, "go", "packages", "build", "node", "rust", "power")
	})
}

func TestFailureHoldsBackOnlyWhatFollowsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: a, after: [], background: true", "name: b, after: [a]", "name: c, after: []", "name: d, after: [packages]")
		w.fail("a", errBroken)
		w.fail("runcmd", errBroken)
		w.start()
		if reason := w.want(Failed, "step_failed", "step cloud-config/runcmd: exit status 1").Reason; !strings.Contains(reason, "step a: exit status 1") {
			t.Error(reason)
		}
		w.wantStep("c", Done, "")
		w.wantStep("d", Done, "")
		w.wantEvents([]string{"b", "tools"})
	})
}

func TestLockOfThePackageManagerCoversScripts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: first, after: []", "name: apt, after: [first], lock: packages")
		w.hold("first")
		w.hold("runcmd")
		w.start()
		w.let("first")
		w.wantStep("apt", Pending, "waits for the lock packages, which cloud-config/runcmd has")
		w.let("runcmd")
		w.want(Ready, "")
	})
}

func TestOnlyAStepOfTheImageGoesAheadOfALateHome(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: go, after: [], per: image", "name: clone, after: []")
		w.hold("home")
		w.start()
		w.want(Starting, "volume_waiting", "waiting for volume home")
		w.wantStep("go", Done, "")
		w.wantStep("clone", Pending, "waits for volume home")
	})
}

func TestStepIsSetAsideWithTheOneThatItNames(t *testing.T) {
	inWorld(t, func(w *world) {
		w.edit("landfall:", "mounts: [[/dev/cache, /cache]]\nlandfall:")
		w.addSteps("name: fill, volume: cache", "name: index, after: [fill]", "name: last")
		w.hold("cache")
		w.start()
		w.want(Ready, "")
		w.let("cache")
		w.wantEvents([]string{"fill", "index", "last"}, "last", "fill", "index")
	})
}

func TestHomeThatNeedsCloudConfigGetsItAndReadyWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("home")
		w.hold("unformatted home")
		w.start()
		w.want(Starting, "volume_waiting", "waiting for volume home")
		w.wantEvents(append([]string{"start " + volumesTarget}, stepsOfABoot...), "bootcmd", "users", "packages", "runcmd", "finish")
		w.let("home")
		w.want(Ready, "")
		w.wantEvents([]string{"files", "start " + volumesTarget, "tools"}, "files", "start "+volumesTarget, "tools")
	})
}

func TestServicesWaitForFilesAndAccountsUnlessTheNetworkNeedsThem(t *testing.T) {
	for _, networkManager := range []bool{false, true} {
		inWorld(t, func(w *world) {
			if w.hold("files"); networkManager {
				w.hold("NetworkManager")
			}
			w.start()
			w.wantGate("guard", networkManager)
			w.let("files")
			w.wantGate("guard", true)
		})
	}
}

func TestRebootWaitsForTheStepsThatAreRunningAndStartsNoMore(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: long, after: []", "name: next, after: [long]")
		w.hold("long")
		w.fail("tools", bootstrap.ErrReboot)
		w.start()
		w.wantEvents([]string{"reboot"})
		w.let("long")
		w.want(Starting, "reboot_pending", "step tools asked for it")
		w.wantEvents([]string{"long", "next", "reboot"}, "long", "reboot")
	})
}

func TestOnlyAShutdownThatIsNearHoldsTheBoot(t *testing.T) {
	for _, test := range []struct {
		in     time.Duration
		reboot bool
		code   string
	}{{4 * time.Minute, true, "reboot_pending"}, {time.Hour, true, ""}, {4 * time.Minute, false, ""}, {0, false, "shutting_down"}} {
		inWorld(t, func(w *world) {
			w.shutdown = &systemd.Shutdown{At: time.Now().Add(test.in), Reboot: test.reboot}
			if w.start(); test.code == "" {
				w.want(Ready, "")
			} else {
				w.want(Starting, test.code)
				w.wantGate("login", true)
			}
		})
	}
}

func TestNothingFollowsAScriptThatHasBegunAShutdown(t *testing.T) {
	inWorld(t, func(w *world) {
		w.own["runcmd"] = func(context.Context, *bootstrap.Task) error {
			w.do(func() { w.jobs = []systemd.Job{{Unit: "shutdown.target"}} })
			return nil
		}
		w.start()
		w.want(Starting, "shutting_down")
		w.wantEvents([]string{"finish"})
		w.reboot()
		w.want(Ready, "")
	})
}

func TestDrainStopsEveryRunningStep(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: a, after: []", "name: b, after: []")
		names := []string{"a", "b", "packages"}
		for _, name := range names {
			w.hold(name)
		}
		w.start()
		w.must(drain)
		for _, name := range names {
			w.wantStep(name, Pending, "stopped on request, by a drain")
			w.let(name)
		}
		w.wantEvents(names)
		w.must(resume)
		w.want(Ready, "")
	})
}

func TestApplyRunsWhatIsNewOrMendedAndSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: busy, after: []", "name: gone, after: []", "name: hopeless, after: []", "name: same, after: []")
		w.fail("runcmd", errBroken)
		w.fail("hopeless", errBroken)
		for _, name := range []string{"busy", "gone", "same"} {
			w.hold(name)
		}
		w.start()
		w.fail("runcmd", nil)
		w.edit("runcmd: [a]", "runcmd: [b]")
		w.edit("packages: [a]", "packages: [b]")
		w.edit("run: a, name: busy", "run: b, name: busy")
		w.edit("name: gone", "name: fresh")
		want := []string{
			`packages false: it has changed, but is done; "agent retry ` + modules.PackagesStep + `" runs it`,
			"runcmd true: it has changed",
			"tools true: it has yet to run",
			"dotfiles true: it has yet to run",
			"busy true: it has changed while it was running, and is stopped first",
			"fresh true: it is new",
			`hopeless false: it has failed, and has not changed; "agent retry hopeless" runs it`,
			"power true: it has yet to run",
			"gone false: it has been removed, and is stopped",
		}
		if said := w.apply(); !slices.Equal(said, want) {
			t.Errorf("got\n%s", strings.Join(said, "\n"))
		}
		w.must(request{Op: opSkip, Name: "hopeless"})
		for _, name := range []string{"busy", "gone", "same"} {
			w.let(name)
		}
		current := w.want(Ready, "")
		if stepOf(current, "busy").Attempts != 2 || stepOf(current, "same").Attempts != 1 || len(see(w, func() []string { return w.failures })) > 0 {
			t.Error(current.Steps)
		}
		w.wantEvents([]string{"packages", "runcmd", "gone", "busy"}, "packages", "runcmd", "busy")
	})
}

func TestApplyPromisesNoStepThatAFailureHoldsBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: hopeless, after: []")
		w.fail("hopeless", errBroken)
		w.start()
		w.addSteps("name: next, after: [hopeless]", "name: last, after: [next]", "name: free, after: []")
		said := w.apply()
		for _, want := range []string{"next false: it waits for hopeless, which has failed", "last false: it waits for hopeless, which has failed", "free true: it is new"} {
			if !slices.Contains(said, want) {
				t.Errorf("no %q in %q", want, said)
			}
		}
		w.wantEvents([]string{"next", "last", "free"}, "free")
	})
}

func TestIdleComesOnlyAfterTheStepsThatAFailureDoesNotHold(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: hopeless, after: []", "name: held, after: [hopeless]")
		w.fail("hopeless", errBroken)
		w.start()
		w.addSteps("name: fresh, after: []")
		w.hold("fresh")
		w.apply()
		idle := make(chan error, 1)
		go func() { _, err := w.ask(request{Op: opIdle}); idle <- err }()
		if w.settle(); len(idle) > 0 {
			t.Fatal("idle while a step runs")
		}
		if w.let("fresh"); len(idle) == 0 || <-idle != nil {
			t.Fatal("not idle")
		}
		w.want(Failed, "step_failed")
	})
}

func TestApplyAtEveryPhaseRunsNothingTwice(t *testing.T) {
	atEveryPhase(t, func(w *world, phase string) {
		if phase == "platform" {
			return // where it is refused
		}
		w.addSteps("name: fresh")
		w.apply()
		w.let(phase)
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
		w.wantEvents([]string{"fresh"}, "fresh")
	})
}

func TestAnotherInstanceIsProvisionedWithoutARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("tools")
		w.start()
		w.alter = func(s *setup) { s.runner.InstanceID = "i-2" }
		w.apply()
		w.let("tools")
		w.want(Ready, "")
		w.wantEvents([]string{"users", "tools"}, "users", "users", "tools")
	})
}

func TestUpgradeOnlyWarnsOfAKeyThatTheLastReleaseDidNotApply(t *testing.T) {
	for _, test := range []struct{ upgraded, edited bool }{{true, false}, {true, true}, {false, false}} {
		inWorld(t, func(w *world) {
			if w.start(); test.upgraded {
				if err := w.d.steps.SetNote(releaseNote, ""); err != nil {
					t.Fatal(err)
				}
			}
			w.edit("runcmd:", "ansible: {install_method: distro, pull: {url: a, playbook_name: b}}\nruncmd:")
			w.alter = func(s *setup) { s.edited = test.edited }
			w.start()
			w.reboot()
			if w.want(Ready, ""); test.upgraded && !test.edited {
				w.wantWarnings("step_withheld")
				w.wantEvents([]string{"ansible"})
				w.must(request{Op: opRetry, Name: "ansible"})
			}
			w.wantWarnings()
			w.wantEvents([]string{"ansible"}, "ansible")
			if forbidden := slices.Contains(see(w, func() []string { return slices.Clone(w.events) }), "no overwrite"); forbidden != test.upgraded {
				t.Errorf("%+v: overwrites forbidden: %t", test, forbidden)
			}
		})
	}
}

func TestChainIsWhatDecidedTheTimeAndOutlastsARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addSteps("name: go, after: []", "name: quick, after: []", "name: build, after: [go, packages]")
		for name, seconds := range map[string]time.Duration{"go": 5, "quick": 1, "packages": 3, "build": 2} {
			w.own[name] = func(context.Context, *bootstrap.Task) error { time.Sleep(seconds * time.Second); return nil }
		}
		w.hold("mark local-fs")
		w.hold("mark multi-user")
		time.Sleep(time.Second)
		w.start()
		w.start()
		current := w.want(Ready, "")
		var got []string
		for _, link := range current.Chain {
			if link.DurationMS > 0 {
				got = append(got, fmt.Sprint(link))
			}
		}
		if want := []string{"{wait kernel and systemd 0 1000}", "{step go 1000 5000}", "{step build 6000 2000}"}; !slices.Equal(got, want) || current.ReadyAfterMS != 8000 {
			t.Errorf("after %d ms: %q", current.ReadyAfterMS, got)
		}
	})
}

func TestChainBlamesNoStepForTheTimeUntilARepair(t *testing.T) {
	for _, repair := range []func(*world){func(w *world) { w.must(request{Op: opRetry, Name: "tools"}) }, func(w *world) {
		w.apply()
		w.must(request{Op: opRetry, Name: "tools"})
	}} {
		inWorld(t, func(w *world) {
			w.fail("tools", errBroken)
			w.start()
			time.Sleep(time.Minute)
			w.fail("tools", nil)
			repair(w)
			chain := w.want(Ready, "").Chain
			if longest := slices.MaxFunc(chain, func(a, b Link) int { return int(a.DurationMS - b.DurationMS) }); longest.Name != untilRepair {
				t.Errorf("got %v", chain)
			}
		})
	}
}

func TestLocalFilesystemsAreNotWaitedForWhileTheyWaitForAVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold(localFSTarget)
		w.jobs = []systemd.Job{{Unit: "landfall-mount-wait@home.service", Running: true}, {Unit: "systemd-fsck@dev-vdb.service", Running: true}}
		w.start()
		w.want(Starting, "systemd_waiting", "systemd-fsck")
		w.do(func() { w.jobs = w.jobs[:1] })
		w.settle()
		w.want(Ready, "")
	})
}
