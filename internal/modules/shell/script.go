// Package shell owns the shell scripts of cloud-config as text: it assembles
// them from entries, and adds the marks that tell afterwards how far one got. It
// runs nothing.
package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// Script is a program's text.
type Script struct {
	Text string
	// starts holds the offset in Text of each entry, where it was made of entries.
	starts []int
}

// Join makes one script of the entries of runcmd or bootcmd.
func Join(entries []userdata.Command) Script {
	var text strings.Builder
	text.WriteString("#!/bin/sh\n")
	starts := make([]int, len(entries))
	for i, entry := range entries {
		starts[i] = text.Len()
		if entry.IsZero() {
			continue
		}
		text.WriteString(entry.Script)
		text.WriteString(Quote(entry.Argv...))
		text.WriteString("\n")
	}
	return Script{Text: text.String(), starts: starts}
}

// Quote returns words as a shell reads them literally.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Interpreter returns the words of the script's #! line, or nil without one.
func (s Script) Interpreter() []string {
	line, _, _ := strings.Cut(s.Text, "\n")
	command, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return nil
	}
	return strings.FieldsFunc(command, func(r rune) bool { return r == ' ' || r == '\t' })
}

func (s Script) isShell() bool {
	words := s.Interpreter()
	if len(words) == 0 {
		return true
	}
	name := path.Base(words[0])
	if name == "env" {
		i := slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") })
		name = path.Base(words[i+1])
	}
	return name == "sh" || name == "bash" || name == "dash"
}

// entryAt returns the number, from 1, of the entry that holds an offset.
func (s Script) entryAt(offset uint) int {
	n, _ := slices.BinarySearch(s.starts, int(offset)+1)
	return n
}
