package modules

import (
	"errors"
	"os/exec"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
)

const bootIDFile = "/proc/sys/kernel/random/boot_id"

// runWithHarmlessTools runs a script that finds no programs but stubs, and then
// ends as result says.
func (s *scratch) runWithHarmlessTools(result error) {
	s.link("/stubs/reboot", "/bin/true")
	s.link("/stubs/sync", "/bin/true")
	s.task.exec = func(command bootstrap.Command) error {
		cmd := exec.Command("/bin/sh", command.Argv[0])
		cmd.Env = []string{"PATH=" + s.path("/stubs")}
		s.must(cmd.Run())
		return result
	}
}

func TestScriptThatRebootsLastIsDone(t *testing.T) {
	s := newScratch(t)
	const config = "runcmd: ['false', reboot -f]"
	s.write(bootIDFile, "first")
	s.runWithHarmlessTools(bootstrap.ErrInterrupted)
	s.run(planUserScripts, config)
	if len(s.reboots) != 1 {
		t.Errorf("got reboots %q", s.reboots)
	}

	// The agent may not have lived to record that.
	s.write(bootIDFile, "second")
	s.reboots, s.task.resumed = nil, true
	s.task.exec = func(bootstrap.Command) error { return bootstrap.ErrInterrupted }
	s.run(planUserScripts, config)
	s.wantWarnings("runcmd_entry_failed: runcmd entry 1 (false) exited with status 1")
	if s.reboots != nil {
		t.Errorf("a reboot that has happened is still awaited: %q", s.reboots)
	}

	s.task.resumed = false
	if err := s.try(planUserScripts, config); !errors.Is(err, bootstrap.ErrInterrupted) {
		t.Errorf("a retry that was killed at once gave %v", err)
	}
}

func TestScriptThatRebootsHalfWayIsInterrupted(t *testing.T) {
	s := newScratch(t)
	s.runWithHarmlessTools(bootstrap.ErrInterrupted)
	if err := s.try(planUserScripts, "runcmd: [reboot, cd /]"); !errors.Is(err, bootstrap.ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestMissingInterpreterIsNamed(t *testing.T) {
	wantError(t, newScratch(t).try(planUserScripts, "#!/usr/bin/ruby -w\n"), "interpreter /usr/bin/ruby is not installed")
}
