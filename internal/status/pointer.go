package status

import (
	"slices"
	"strings"
)

// maxPointed keeps the pointer on one line.
const maxPointed = 4

// Pointer returns the line that says how to have the first few codes explained, or "" for none.
func Pointer(codes []string) string {
	var shown []string
	for _, code := range codes {
		// The line is for pasting into a shell, and the codes may be a node's own words.
		plain := code != "" && len(code) <= 64 && strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") == ""
		if plain && len(shown) < maxPointed && !slices.Contains(shown, code) {
			shown = append(shown, code)
		}
	}
	if shown == nil {
		return ""
	}
	return "For the meaning and the cure, run: agent explain " + strings.Join(shown, " ") + "\n"
}

// troubles returns the codes of all that is wrong or waited for, the node's own first.
func (s Status) troubles() (codes []string) {
	add := func(c Condition) {
		if !slices.Contains([]State{Ready, Mounted, Pending, Running, Done, Skipped, Passing, Connected}, c.State) {
			codes = append(codes, c.Code)
		}
	}
	add(s.Condition)
	for _, volume := range s.Volumes {
		add(volume.Condition)
	}
	for _, step := range s.Steps {
		add(step.Condition)
	}
	for _, check := range s.Checks {
		add(check.Condition)
	}
	add(s.Controller.Condition)
	for _, warning := range s.Warnings {
		codes = append(codes, warning.Code)
	}
	return codes
}
