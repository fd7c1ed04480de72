//go:build e2e || vm

package steps

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func waitStep(m *rig.Machine, name string, state status.State) status.Status {
	return m.WaitStatus("step "+name+" "+string(state), func(s status.Status) bool { return rig.StepOf(s, name).State == state })
}

func wantStep(t *testing.T, s status.Status, name string, state status.State, attempts int) status.Step {
	t.Helper()
	step := rig.StepOf(s, name)
	if step.State != state || step.Attempts != attempts {
		t.Errorf("step %s is %q after %d attempts (%s), want %s after %d", name, step.State, step.Attempts, step.Reason, state, attempts)
	}
	return step
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q lacks %q", text, part)
		}
	}
}

func wantExit(t *testing.T, result rig.Result, code int, parts ...string) {
	t.Helper()
	if result.Code != code {
		t.Errorf("want exit code %d: %s", code, result)
	}
	wantText(t, result.Output(), parts...)
}

func warnings(s status.Status, code string) string {
	var messages []string
	for _, warning := range s.Warnings {
		if warning.Code == code {
			messages = append(messages, warning.Message)
		}
	}
	return strings.Join(messages, "\n")
}

// withHome is the start of user-data with a user whose home is the disk "home".
const withHome = `#cloud-config
users: [{name: dev, shell: /bin/sh}]
landfall:
  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}]
`
