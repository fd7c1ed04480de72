package scripts

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/modules/shell"
)

// runWithHarmlessTools runs a script that finds no programs but stubs, and then
// ends as result says.
func runWithHarmlessTools(s *moduletest.Scratch, result error) {
	s.Link("/stubs/reboot", "/bin/true")
	s.Link("/stubs/sync", "/bin/true")
	s.Task.OnExec = func(command bootstrap.Command) error {
		cmd := exec.Command("/bin/sh", command.Argv[0])
		cmd.Env = []string{"PATH=" + s.Path("/stubs")}
		s.Must(cmd.Run())
		return result
	}
}

func TestScriptThatRebootsLastIsDone(t *testing.T) {
	s := moduletest.New(t)
	const config = "runcmd: ['false', reboot -f]"
	s.WriteFile(host.BootIDFile, "first")
	runWithHarmlessTools(s, bootstrap.ErrInterrupted)
	s.Run(planUserScripts, config)

	// The agent may not have lived to record that.
	s.WriteFile(host.BootIDFile, "second")
	s.Task.IsResumed = true
	s.Task.OnExec = func(bootstrap.Command) error { return bootstrap.ErrInterrupted }
	s.Run(planUserScripts, config)
	s.WantWarnings("runcmd_entry_failed: runcmd entry 1 (false) exited with status 1")

	s.Task.IsResumed = false
	if err := s.Try(planUserScripts, config); !errors.Is(err, bootstrap.ErrInterrupted) {
		t.Errorf("a retry that was killed at once gave %v", err)
	}
}

func TestScriptThatRebootsHalfWayIsInterrupted(t *testing.T) {
	s := moduletest.New(t)
	runWithHarmlessTools(s, bootstrap.ErrInterrupted)
	if err := s.Try(planUserScripts, "runcmd: [reboot, cd /]"); !errors.Is(err, bootstrap.ErrInterrupted) {
		t.Errorf("got %v", err)
	}
}

func TestMissingInterpreterIsNamed(t *testing.T) {
	moduletest.WantError(t, moduletest.New(t).Try(planUserScripts, "#!/usr/bin/ruby -w\n"), "interpreter /usr/bin/ruby is not installed")
}

func TestScriptThatMayNotBeExecutedGoesToItsInterpreter(t *testing.T) {
	for text, want := range map[string][]string{
		"#!/bin/sh\n":                       {"/bin/sh"},
		"#! /usr/bin/env\t-S bash -e \n:\n": {"/usr/bin/env", "-S bash -e"},
		"\x7fELF":                           nil,
	} {
		s := moduletest.New(t)
		s.WriteFile("/script", text)
		if got := s.Machine(module.Env{}).ArgvOf("/script"); !slices.Equal(got, append(want, s.Path("/script"))) {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestBinaryOrPrefixedScriptThatMayNotBeExecutedRunsFromACopy(t *testing.T) {
	for text, prefix := range map[string][]string{"\x7fELF": nil, "#!/bin/sh\n": {"nice"}} {
		s := moduletest.New(t)
		s.WriteFile("/script", text)
		var ran string
		s.Task.OnExec = func(command bootstrap.Command) error {
			ran = strings.TrimPrefix(command.Argv[len(prefix)], s.Path("/"))
			s.Want(ran, text)
			s.WantMode(ran, 0o700)
			return nil
		}
		s.Must(spawn(t.Context(), s.Machine(module.Env{}), program{Script: shell.Script{Text: text}, prefix: prefix}, "/script"))
		s.WantNo(ran)
	}
}
