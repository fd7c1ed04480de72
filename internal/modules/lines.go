package modules

import (
	"slices"
	"strings"
)

// asLines ends each of lines with a newline and joins them.
func asLines(lines ...string) string {
	return strings.Join(append(slices.Clip(lines), ""), "\n")
}

// terminated returns text ready to have lines added.
func terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// holdsLines reports whether block occurs in text at the start of a line.
func holdsLines(text, block string) bool {
	return strings.Contains("\n"+text, "\n"+block)
}

// withLines returns text with block at its end, unless it is there already.
func withLines(text, block string) string {
	if holdsLines(terminated(text), block) {
		return text
	}
	return terminated(text) + block
}

// withAssignment returns text in which name is set by a line NAME=VALUE.
func withAssignment(text, name, value string) string {
	assignment := name + "=" + value + "\n"
	var result strings.Builder
	for line := range strings.Lines(text) {
		if old, _, ok := strings.Cut(line, "="); ok && strings.TrimSpace(old) == name {
			line = assignment
		}
		result.WriteString(line)
	}
	return withLines(result.String(), assignment)
}
