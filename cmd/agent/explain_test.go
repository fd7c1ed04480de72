package main

import (
	"strings"
	"testing"
)

func TestExplain(t *testing.T) {
	for _, c := range []struct {
		args     string
		exit     int
		out, err string
	}{
		{"explain Step-Baked", 0, "step_baked\n  Meaning: The image has already done the step.\n  Cure:    To run it anyway, use `agent retry STEP`.\n", ""},
		{"explain step_bakd booting", 1, "Cure:    Nothing needs doing.\n", "there is no code \"step_bakd\"; did you mean step_baked?\n"},
		{"explain", 0, "\nVolumes:\n  volume_waiting  ", ""},
		{"validate -", 0, "run: agent explain unknown_key\n", ""},
	} {
		var out, errs strings.Builder
		root := newRoot()
		root.SetArgs(strings.Fields(c.args))
		root.SetIn(strings.NewReader("#cloud-config\nhostnme: a\ntimezne: UTC\n"))
		root.SetOut(&out)
		root.SetErr(&errs)
		if exit := execute(root); exit != c.exit || !strings.Contains(out.String(), c.out) || errs.String() != c.err {
			t.Errorf("%s exits %d, and prints:\n%s%s", c.args, exit, &out, &errs)
		}
	}
}
