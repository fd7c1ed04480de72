package shell

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Marked is a script that appends a line to a file, its marks, as it passes from
// one entry to the next and just before it shuts the machine down.
type Marked struct {
	Text string
	// spans are the stretches between the marks of entries.
	spans []span
}

// span is an entry, or several that hold one command between them.
type span struct {
	first, last int
	program     string
}

type insertion struct {
	offset uint
	text   string
}

// Mark adds marks that go to file. A script that is not for a known shell, or
// cannot be parsed, stays as it is.
func (s Script) Mark(file string) Marked {
	if !s.isShell() {
		return Marked{Text: s.Text}
	}
	tree, err := parse(s.Text, syntax.LangBash)
	if err != nil || showsItself(tree) {
		return Marked{Text: s.Text}
	}
	insertions, spans := s.markEntries(tree, file)
	insertions = append(insertions, markShutdowns(tree.Stmts, file)...)
	slices.SortStableFunc(insertions, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })

	var text strings.Builder
	var copied uint
	for _, next := range insertions {
		text.WriteString(s.Text[copied:next.offset])
		text.WriteString(next.text)
		copied = next.offset
	}
	text.WriteString(s.Text[copied:])
	if _, err := parse(text.String(), syntax.LangBash); err != nil {
		return Marked{Text: s.Text}
	}
	return Marked{Text: text.String(), spans: spans}
}

func parse(text string, dialect syntax.LangVariant) (*syntax.File, error) {
	return syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(text), "")
}

// mark returns a command that records what, followed by $?, and then runs after.
// It has no line break, so line numbers stay. Its subshell keeps variables and
// traps out of it and hands $? on, the && keeps a failure from set -e and the ERR
// trap, and the redirection hides it from set -x.
func mark(what, file, after string) string {
	return fmt.Sprintf(`{ (set +e -- "$?"; command echo "%s $1" >>%s; %sexit "$1") && :; } 2>/dev/null; `, what, Quote(file), after)
}

// markEntries puts a mark before each top-level command that opens an entry.
func (s Script) markEntries(tree *syntax.File, file string) ([]insertion, []span) {
	if s.starts == nil {
		return nil, nil
	}
	// /bin/sh may be dash, which sees other commands in some texts.
	posix, posixErr := parse(s.Text, syntax.LangPOSIX)
	posixStarts := map[uint]bool{}
	if posixErr == nil {
		for _, stmt := range posix.Stmts {
			posixStarts[stmt.Pos().Offset()] = true
		}
	}

	var insertions []insertion
	var spans []span
	for _, stmt := range tree.Stmts {
		offset := stmt.Pos().Offset()
		entry := s.entryAt(offset)
		switch {
		case len(spans) == 0:
			spans = append(spans, span{first: entry})
		case entry > spans[len(spans)-1].last && (posixErr != nil || posixStarts[offset]) && !looksBack(stmt):
			insertions = append(insertions, insertion{offset, mark("entry "+strconv.Itoa(len(spans)-1), file, "")})
			spans = append(spans, span{first: entry})
		}
		current := &spans[len(spans)-1]
		current.last = max(entry, s.entryAt(stmt.End().Offset()-1))
		current.program = programOf(stmt)
	}
	return insertions, spans
}

// looksBack reports whether a command reads what bash remembers of the one
// before it, which a mark in between cannot hand on.
func looksBack(stmt *syntax.Stmt) bool {
	found := false
	syntax.Walk(stmt, func(node syntax.Node) bool {
		if expansion, ok := node.(*syntax.ParamExp); ok && expansion.Param != nil {
			found = found || expansion.Param.Value == "_" || expansion.Param.Value == "PIPESTATUS"
		}
		return !found
	})
	return found
}

// showsItself reports whether a script has the shell print its text, or trap its
// every command or child.
func showsItself(tree *syntax.File) bool {
	found := false
	syntax.Walk(tree, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			return !found
		}
		words := literals(call)
		for _, word := range words[1:] {
			switch words[0] {
			case "set":
				found = found || word == "verbose" || strings.HasPrefix(word, "-") && strings.Contains(word, "v")
			case "trap":
				found = found || word == "DEBUG" || strings.HasSuffix(word, "CHLD")
			}
		}
		return !found
	})
	return found
}

// Failure is an entry whose exit status was not zero.
type Failure struct {
	// First and Last differ where one command is spread over several entries.
	First, Last int
	// Program has none of the command's arguments, which may hold secrets.
	Program string
	Status  int
}

func (f Failure) String() string {
	where := fmt.Sprintf("entry %d", f.First)
	if f.Last > f.First {
		where = fmt.Sprintf("entries %d to %d", f.First, f.Last)
	}
	text := fmt.Sprintf("%s (%s) exited with status %d", where, f.Program, f.Status)
	if f.Status == 127 {
		text += ": command not found"
	}
	return text
}

// Failures returns the entries that failed, from the marks that the script left
// and its own exit status.
func (m Marked) Failures(marks string, status int) []Failure {
	var failures []Failure
	note := func(index, status int) {
		if status != 0 && index >= 0 && index < len(m.spans) {
			span := m.spans[index]
			failures = append(failures, Failure{span.first, span.last, span.program, status})
		}
	}
	reached := 0
	for line := range strings.Lines(marks) {
		var index, status int
		if _, err := fmt.Sscanf(line, "entry %d %d", &index, &status); err == nil {
			note(index, status)
			reached = index + 1
		}
	}
	note(reached, status)
	return failures
}
