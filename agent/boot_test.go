package agent

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/systemd"
)

var errBroken = errors.New("exit status 1")

func atEveryPhase(t *testing.T, test func(w *world, phase string)) {
	for _, phase := range phasesOfABoot {
		t.Run(phase, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.hold(phase)
				w.start()
				if current, _ := w.d.tracker.Watch(); current.State != Starting || current.Reason == "" {
					w.t.Fatalf("the node is %s", current.Text(time.Now()))
				}
				test(w, phase)
			})
		})
	}
}

func TestBootRunsEverythingOnceAndInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		order := []string{
			"guard", "bootcmd", "users", "claim", "files", "start " + volumesTarget,
			"packages", "runcmd", "finish", "tools", "dotfiles", "power", "start " + readyTarget,
		}
		w.start()
		if current := w.want(Ready, ""); len(current.HostKeys) != 1 {
			t.Errorf("host keys: %v", current.HostKeys)
		}
		w.wantEvents(order, order...)
		w.wantGate("final", true)
		w.reboot()
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
	})
}

func TestRestartAtEveryPhase(t *testing.T) {
	atEveryPhase(t, func(w *world, phase string) {
		before, _ := w.d.tracker.Watch()
		w.start()
		w.want(Starting, before.Code, before.Reason)
		w.let(phase)
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
	})
}

func TestDeadlineAtEveryPhase(t *testing.T) {
	atEveryPhase(t, func(w *world, phase string) {
		time.Sleep(29 * time.Minute)
		w.start() // which gives the boot no more time
		waiting, _ := w.d.tracker.Watch()
		time.Sleep(time.Minute)
		w.want(Failed, "deadline_passed", "not ready after 30m0s: "+waiting.Reason)
		w.wantGate("final", true)
		// sshd would start without host keys, and services without their files.
		filesWritten := phase == "home" || slices.Index(phasesOfABoot, phase) > slices.Index(phasesOfABoot, "files")
		w.wantGate("login", filesWritten)
		w.wantGate("guard", filesWritten)
		w.let(phase)
		w.want(Ready, "")
		if failures := see(w, func() []string { return w.failures }); len(failures) > 0 {
			w.t.Errorf("cloud-init's result still has %q", failures)
		}
	})
}

func TestOnlyAnAcceptedRepairRestartsTheDeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("tools")
		w.hold("dotfiles")
		w.start()
		time.Sleep(time.Hour)
		w.refused(request{Op: opRetry, Name: "tools"}, "is running")
		w.want(Failed, "deadline_passed")
		w.must(request{Op: opSkip, Name: "tools"})
		w.want(Starting, "step_running", "dotfiles")
	})
}

func TestSkippedStepDoesNotAskAgainForARebootThatNeverCame(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail("tools", bootstrap.ErrReboot)
		w.start()
		w.must(request{Op: opSkip, Name: "tools"})
		w.want(Ready, "")
		w.wantEvents([]string{"reboot", "dotfiles"}, "reboot", "dotfiles")
	})
}

func TestLateVolumeHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("home")
		w.start()
		w.want(Starting, "volume_waiting", "waiting for volume home")
		w.wantEvents(stepsOfABoot, "bootcmd", "users")
		w.wantGate("login", true)
		w.wantGate("final", false)
		w.refused(request{Op: opRetry, Name: "dotfiles"}, "not mounted")
		w.let("home")
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
	})
}

func TestLostVolumeAndFailingCheckDegradeANodeForAsLongAsTheyLast(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		time.Sleep(time.Hour) // past the deadline
		for name, code := range map[string]string{"home": "volume_lost", "editor": "check_failing"} {
			w.hold(name)
			w.settle()
			w.want(Degraded, code, name)
			w.start()
			w.want(Degraded, code, name)
			w.let(name)
			w.want(Ready, "")
		}
	})
}

func TestOptionalVolumeHoldsNothingBackAndLeavesNoWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.edit("landfall:", "mounts: [[/dev/cache, /cache]]\nlandfall:")
		w.edit("name: tools,", "name: tools, volume: cache,")
		w.hold("cache")
		w.hold("slow cache")
		w.start()
		w.want(Starting, "volume_waiting", "cache")
		time.Sleep(mountTimeout)
		w.settle()
		w.want(Ready, "")
		w.wantWarnings("volume_not_mounted", "step_set_aside")
		w.let("cache")
		w.wantEvents([]string{"tools", "dotfiles"}, "dotfiles", "tools")
		w.wantWarnings()
	})
}

func TestFailedStepWaitsForARetry(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail("packages", errBroken)
		w.start()
		current := w.want(Failed, "step_failed", `install: exit status 1; use "agent retry `+modules.PackagesStep)
		if tail := stepOf(current, "packages").LogTail; !slices.Equal(tail, []string{"output of packages"}) {
			t.Errorf("tail: %q", tail)
		}
		if failures := see(w, func() []string { return w.failures }); !slices.Equal(failures, []string{modules.PackagesStep + ": exit status 1"}) {
			t.Errorf("cloud-init's result has %q", failures)
		}
		w.wantEvents(stepsOfABoot, "bootcmd", "users", "files", "runcmd", "finish")

		time.Sleep(time.Hour)
		w.fail("packages", nil)
		w.hold("tools")
		w.must(request{Op: opRetry, Name: "packages"})
		w.want(Starting, "step_running", "tools") // and not overdue
		w.let("tools")
		if current := w.want(Ready, ""); stepOf(current, "packages").Attempts != 2 || len(see(w, func() []string { return w.failures })) > 0 {
			t.Errorf("got %+v", stepOf(current, "packages"))
		}
		w.refused(request{Op: opRetry, Name: "tool"}, "cloud-config/runcmd, cloud-config/keys_to_console")
	})
}

func TestSkipEndsARunningStep(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("runcmd")
		w.start()
		w.settle()
		w.want(Starting, "step_running", "if it never returns, set landfall.overrides")
		w.refused(request{Op: opRetry, Name: "runcmd"}, "is running")
		w.must(request{Op: opSkip, Name: "runcmd"})
		w.must(request{Op: opSkip, Name: "tools"}) // which is done, and stays so
		if current := w.want(Ready, ""); stepOf(current, "runcmd").State != Skipped || stepOf(current, "tools").State != Done {
			t.Errorf("got %+v", current.Steps)
		}
	})
}

func TestBackgroundStepOnlyWarns(t *testing.T) {
	inWorld(t, func(w *world) {
		w.edit("name: tools,", "name: tools, background: true,")
		w.hold("tools")
		w.fail("tools", errBroken)
		w.start()
		w.want(Ready, "")
		w.let("tools")
		w.want(Ready, "")
		w.wantWarnings("background_step_failed")
	})
}

func TestEditedStepIsNotRunAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		w.edit("tools, run: a", "tools, run: b")
		w.reboot()
		w.wantWarnings("step_changed")
		w.wantEvents([]string{"tools"}, "tools")
	})
}

func TestScriptLeftByAnEarlierStepRunsInTheSameBoot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("packages")
		w.start()
		w.root.mu.Lock()
		w.root.files["var/lib/cloud/scripts/per-instance/left"] = &fstest.MapFile{Mode: 0o755}
		w.root.mu.Unlock()
		w.let("packages")
		if step := stepOf(w.want(Ready, ""), "left"); step.State != Done {
			t.Errorf("got %+v", step)
		}
		w.wantEvents([]string{"packages", "left", "runcmd"}, "packages", "left", "runcmd")
	})
}

func TestStepThatAsksForARebootGetsOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail("tools", bootstrap.ErrReboot)
		w.start()
		w.start()
		w.want(Starting, "reboot_pending", "step tools asked for it")
		w.wantEvents([]string{"reboot", "dotfiles"}, "reboot")
		w.fail("tools", nil)
		w.do(func() { w.shutdown = &systemd.Shutdown{At: time.Now().Add(time.Minute), Reboot: true} })
		w.reboot()
		w.want(Starting, "reboot_pending", "shutdown -c")
		w.do(func() { w.shutdown = nil })
		w.settle()
		w.want(Ready, "")
	})
}

func TestUnreadableJournalHoldsBackOnlyTheSteps(t *testing.T) {
	inWorld(t, func(w *world) {
		journal := w.dir + "/state/journal"
		if err := os.MkdirAll(journal+"/steps", 0o700); err != nil {
			t.Fatal(err)
		}
		w.start()
		if current := w.want(Failed, "journal_unreadable", journal); current.Volumes[0].State != Mounted {
			t.Errorf("got %+v", current.Volumes)
		}
		w.wantGate("login", true)
		w.refused(request{Op: opRetry, Name: "tools"}, journal)
		w.wantEvents(stepsOfABoot)
		if err := os.Rename(journal, journal+".aside"); err != nil {
			t.Fatal(err)
		}
		w.settle()
		w.want(Ready, "")
		w.wantEvents(stepsOfABoot, stepsOfABoot...)
	})
}

func TestInvalidUserDataLetsOwnersInAndGoesNoFurther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.alter = func(s *setup) { s.problem = cause{"config_invalid", "line 3"} }
		w.start()
		w.want(Failed, "config_invalid", "line 3")
		w.wantGate("final", true)
		w.wantEvents([]string{"users", "tools", "start " + volumesTarget, "start " + readyTarget}, "users")
	})
}

func TestWhatCloudInitDidIsNotDoneAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.alter = func(s *setup) { s.byCloudInit = true }
		w.edit("{per: instance}", "{per: boot}")
		w.start()
		w.want(Ready, "")
		w.must(request{Op: opRetry, Name: "packages"})
		w.wantEvents(stepsOfABoot, "bootcmd", "tools", "dotfiles", "packages")
	})
}

func TestWaitForSystemdNamesWhatIsInTheWay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.jobs = []systemd.Job{{Unit: "slow.service", Running: true}, {Unit: "landfall-login.service", Running: true}, {Unit: "queued.service"}}
		w.hold("multi-user.target")
		w.start()
		if current := w.want(Starting, "systemd_waiting"); current.Reason != "waiting for multi-user.target: systemd is still starting slow.service" {
			t.Error(current.Reason)
		}
		w.fail("systemd", errors.New("no socket"))
		w.settle()
		w.want(Starting, "systemd_unreachable", "no socket")
	})
}

func TestWarningOfSpareKeysLastsAsLongAsItsCause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail("spare keys", errors.New("disk full"))
		w.hold("home")
		w.start()
		w.wantWarnings("spare_keys_failed")
		w.fail("spare keys", nil)
		w.let("home")
		w.wantWarnings()
	})
}

func TestLogsFollowTheBootToItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("tools")
		w.start()
		defer time.AfterFunc(time.Minute, func() { w.do(func() { clear(w.held) }) }).Stop()
		all, err := w.ask(request{Op: opLogs, Follow: true})
		if err != nil || !strings.HasSuffix(all, "==> dotfiles <==\noutput of dotfiles\n==> cloud-config/power_state_change <==\noutput of power\n") {
			t.Errorf("got %q, %v", all, err)
		}
		if one, err := w.ask(request{Op: opLogs, Name: "tools"}); one != "output of tools\n" || err != nil {
			t.Errorf("got %q, %v", one, err)
		}
		w.refused(request{Op: opLogs, Name: "nope"}, `there is no step "nope"`)
		w.refused(request{Op: opLogs, Name: "power_state_change"}, "did you mean cloud-config/power_state_change?")
	})
}

func TestOwnStepsWaitForMultiUserWhereScriptsDoNot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hold("multi-user.target")
		w.hold("mark multi-user")
		w.start()
		w.wantGate("final", true)
		w.wantEvents([]string{"runcmd", "tools"}, "runcmd")
		w.let("multi-user.target")
		w.want(Ready, "")
	})
}
