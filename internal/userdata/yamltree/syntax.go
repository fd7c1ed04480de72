package yamltree

import (
	"sort"
	"strconv"
	"strings"
)

// What editors, word processors and web pages put in place of plain characters.
const (
	noBreakSpace        = "\u00a0"
	noBreakSpaceMessage = "this line has a no-break space (U+00A0), which YAML does not take for a space; retype the spaces"
	NulMessage          = "the text has NUL bytes, as UTF-32 and UTF-16 without a byte-order mark do; save the file as UTF-8"
	curlyQuotes         = "“”‘’„"
	curlyQuotesMessage  = "curly quotes are part of the text and quote nothing; use \" or '"
)

// hasStrayNoBreakSpace reports one that stands where YAML's own space was meant:
// as indentation, after a list's dash, or after a key.
func hasStrayNoBreakSpace(text string) bool {
	before, _, found := strings.Cut(text, noBreakSpace)
	return found && (before == "" || before == "-" || strings.HasSuffix(before, ":") && !strings.Contains(before, " "))
}

// reportSyntax turns the YAML parser's error into the line at fault and a cure.
func reportSyntax(doc Document, err error, r *Report) {
	problem, number := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if rest, ok := strings.CutPrefix(problem, "line "); ok {
		var digits string
		digits, problem, _ = strings.Cut(rest, ": ")
		number, _ = strconv.Atoi(digits)
	}
	lines := strings.SplitAfter(doc.Text, "\n")
	// The parser names the line where the enclosing block began. The line at
	// fault is the last of the shortest beginning that fails in the same way.
	searched := len(doc.Text) < 1<<18
	exact := 1 + sort.Search(len(lines), func(i int) bool {
		if searched = searched && doc.Budget.MayReread(strings.Join(lines[:i+1], "")); !searched {
			return true
		}
		_, partial := readDocuments(strings.Join(lines[:i+1], ""))
		return partial != nil && partial.Error() == err.Error()
	})
	if searched {
		number = exact
	}
	number = min(max(number, 1), len(lines))
	// After "key:" and a no-break space, the parser only stumbles on the next line.
	if number > 1 && strings.Contains(lines[number-2], ":"+noBreakSpace) {
		number--
	}
	line := lines[number-1]
	indent := len(line) - len(strings.TrimLeft(line, " "))
	r.Errorf(Place{Position: doc.At(number, indent+1)}, CodeSyntax, "%s", explainSyntax(problem, line[indent:]))
}

func explainSyntax(problem, line string) string {
	switch {
	case strings.HasPrefix(line, "\t"), strings.HasPrefix(line, "-\t"):
		return "this line is indented with a tab; YAML needs spaces"
	case strings.Contains(line, "\x00"):
		return NulMessage
	case strings.Contains(line, noBreakSpace):
		return noBreakSpaceMessage
	case strings.Contains(problem, "anchor"):
		// The parser's own message quotes the value, which may be a password.
		return "a value that starts with * names an anchor, and there is no such anchor; put the value in quotes"
	case strings.Contains(problem, "alphabetic or numeric"):
		return "a value that starts with * or & must be in quotes"
	case strings.Contains(problem, "control characters"):
		return "this line has a control character; remove it, or write it as an escape in double quotes"
	case strings.Contains(problem, "end of stream"):
		return "a quote opened here is never closed"
	case strings.Contains(line, "{{"), strings.HasPrefix(line, "{%"):
		return "not valid YAML: " + problem + "; a template needs '## template: jinja' as its first line"
	case strings.Contains(line, "${"), strings.HasPrefix(line, "%{"):
		return "not valid YAML: " + problem + "; if this is a Terraform template, render it first"
	case strings.ContainsAny(line, curlyQuotes):
		return "not valid YAML: " + problem + "; " + curlyQuotesMessage
	case strings.Contains(problem, "escape"), strings.Contains(problem, "hexdecimal"):
		return "not valid YAML: " + problem + "; double the backslash, or use single quotes"
	}
	return "not valid YAML: " + problem + "; check the indentation, and quote text that holds ': ' or starts with a symbol"
}
