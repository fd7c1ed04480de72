package durable

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/busy"
)

func TestAScriptThatWasWrittenBesideStartingProgramsRunsAtOnce(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script")
	busy.StartingPrograms(t)
	for range 100 {
		if err := WriteFile(script, []byte("#!/bin/sh\n"), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := exec.Command(script).Run(); err != nil {
			t.Fatal(err)
		}
	}
}
