package module

import (
	"slices"
	"strings"
)

// AsLines ends each of lines with a newline and joins them.
func AsLines(lines ...string) string {
	return strings.Join(append(slices.Clip(lines), ""), "\n")
}

// Terminated returns text ready to have lines added.
func Terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// HoldsLines reports whether block occurs in text at the start of a line.
func HoldsLines(text, block string) bool {
	return strings.Contains("\n"+text, "\n"+block)
}

// WithLines returns text with block at its end, unless it is there already.
func WithLines(text, block string) string {
	if HoldsLines(Terminated(text), block) {
		return text
	}
	return Terminated(text) + block
}

// WithAssignment returns text in which name is set by a line NAME=VALUE.
func WithAssignment(text, name, value string) string {
	assignment := name + "=" + value + "\n"
	var result strings.Builder
	for line := range strings.Lines(text) {
		if old, _, ok := strings.Cut(line, "="); ok && strings.TrimSpace(old) == name {
			line = assignment
		}
		result.WriteString(line)
	}
	return WithLines(result.String(), assignment)
}

// WordsOf returns the words of a line that come before its comment.
func WordsOf(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	return strings.Fields(line)
}

// FirstWord returns the first word of a file that is not in a comment.
func FirstWord(text string) string {
	for line := range strings.Lines(text) {
		if fields := WordsOf(line); len(fields) > 0 {
			return fields[0]
		}
	}
	return ""
}
