//go:build e2e

package boot_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

func TestDemo(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	demo := filepath.Join(t.TempDir(), "demo")
	if out, err := exec.Command("go", "build", "-trimpath", "-o", demo, r.Source("e2e/demo")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, c := range []struct {
		name, interruptAt, want string
		code                    int
	}{
		{name: "to its end", want: "The file is there"},
		{name: "interrupted", interruptAt: "Writing a file", want: "interrupted", code: 130},
	} {
		t.Run(c.name, func(t *testing.T) {
			cmd := exec.Command(demo)
			traces := rig.New(t).Trace(cmd)
			pipe, err := cmd.StdoutPipe()
			if err != nil {
				t.Fatal(err)
			}
			cmd.Stderr = cmd.Stdout
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			var output strings.Builder
			for lines := bufio.NewScanner(pipe); lines.Scan(); {
				output.WriteString(lines.Text() + "\n")
				if c.interruptAt != "" && strings.Contains(lines.Text(), c.interruptAt) {
					_ = cmd.Process.Signal(os.Interrupt)
				}
			}
			_ = cmd.Wait()
			if cmd.ProcessState.ExitCode() != c.code || !strings.Contains(output.String(), c.want) {
				t.Errorf("want exit code %d and %q, got %s:\n%s", c.code, c.want, cmd.ProcessState, &output)
			}
			traces.WantNone()
		})
	}
}
