package userdata

import (
	"fmt"
	"strings"
	"testing"
)

func loadSteps(t *testing.T, steps ...string) (*Config, Findings) {
	text := "#cloud-config\nlandfall:\n  steps:\n"
	for _, step := range steps {
		text += "    - {run: x, " + step + "}\n"
	}
	return Load(t.Context(), Input{UserData: []byte(text)})
}

func TestWhatStepsFollow(t *testing.T) {
	config, findings := loadSteps(t, "name: a", "name: b, after: []", "name: bg, background: true", "name: c", "name: d, after: [bg, packages]", "name: packages, after: [packages]", "name: e, after: cloud-config")
	want := "[{[] false true} {[] false false} {[a b] false true} {[a b] false true} {[bg packages] true false} {[] true false} {[] false true}]"
	if got := fmt.Sprint(Order(config.Landfall.Steps)); got != want || len(findings) > 0 {
		t.Errorf("got %s, %v", got, findings)
	}
}

func TestOrderThatCannotBeKeptIsRefusedAtItsLine(t *testing.T) {
	for want, steps := range map[string][]string{
		"makes a circle: a waits for b waits for a; b has no after": {"name: z", "name: a, after: [b]", "name: b"},
		"makes a circle: a waits for a":                             {"name: z", "name: a, after: [a]"},
		"no step is named tool;":                                    {"name: tools", "name: a, after: [tool]"},
		"cannot follow z, which a bake does not run":                {"name: z", "name: a, per: image, after: [z]"},
	} {
		_, findings := loadSteps(t, steps...)
		if len(findings) != 1 || !findings.HasErrors() || findings[0].Line != 5 || !strings.Contains(findings[0].Text(), want) {
			t.Errorf("want %q on line 5, got %v", want, findings)
		}
	}
}

func TestControllersStepsMayFollowTheNodesOwn(t *testing.T) {
	config, _ := loadSteps(t, "name: own")
	if findings := config.AddControllerConfig([]byte("landfall: {steps: [{name: a, run: x, after: [nobody]}]}")); !findings.HasErrors() {
		t.Error("an unknown name was taken")
	}
	text := []byte("landfall: {steps: [{name: a, run: x, after: [own]}]}")
	if findings := append(CheckControllerConfig("f", text), config.AddControllerConfig(text)...); len(findings) > 0 {
		t.Error(findings)
	}
}
