//go:build e2e

package rig_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// recorder keeps the errors that would fail a test.
type recorder struct {
	*testing.T
	errors *[]string
}

func (r recorder) Errorf(format string, args ...any) {
	*r.errors = append(*r.errors, fmt.Sprintf(format, args...))
}

func TestARaceFailsTheTest(t *testing.T) {
	need.Root(t)
	need.Program(t, "gcc")
	t.Setenv("LANDFALL_RACE", "1")
	racy := t.TempDir() + "/racy"
	build := exec.CommandContext(t.Context(), "go", "build", "-race", "-trimpath", "-ldflags=-linkmode=external -extldflags=-static", "-o", racy, "./testdata/racy")
	build.Env = append(build.Environ(), "CGO_ENABLED=1")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	program, err := os.ReadFile(racy)
	if err != nil {
		t.Fatal(err)
	}

	var errors []string
	t.Run("rig", func(t *testing.T) {
		r := rig.Start(recorder{t, &errors})
		r.Run(racy)
		m := r.Boot(rig.Spec{Image: bare, Files: map[string]string{"/racy": string(program)}, Prepare: "chmod +x /racy"})
		m.WaitBooted()
		m.Exec("/racy; systemd-run --uid=nobody --property=Type=oneshot /racy")
		m.Reboot()
	})
	var got []string
	for _, text := range errors {
		if first, report, _ := strings.Cut(text, "\n"); strings.Contains(report, "WARNING: DATA RACE") {
			got = append(got, first)
		}
	}
	if want := []string{"a data race on machine-1:", "a data race on machine-1:", "a data race on the host:"}; !slices.Equal(got, want) {
		t.Errorf("want a report each of a command, a unit and a process of the host's, got %q", errors)
	}
}
