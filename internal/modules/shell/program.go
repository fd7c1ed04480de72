package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// programOf names a command without giving away its arguments.
func programOf(stmt *syntax.Stmt) string {
	switch command := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			return "an assignment"
		}
		name := literals(command)[0]
		// A word with these in it is a whole command line, quoted by mistake.
		if name == "" || len(name) > 80 || strings.ContainsAny(name, " \t\n=:") {
			return "a command"
		}
		return name
	case *syntax.BinaryCmd:
		return programOf(command.X) + " " + command.Op.String() + " " + programOf(command.Y)
	case *syntax.DeclClause:
		return command.Variant.Value
	case *syntax.IfClause:
		return "if"
	case *syntax.CaseClause:
		return "case"
	case *syntax.ForClause, *syntax.WhileClause:
		return "a loop"
	default:
		return "a command"
	}
}

// literals returns the words of a call without their quotes. One that takes an
// expansion is empty.
func literals(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i], _ = literal(word.Parts)
	}
	return words
}

func literal(parts []syntax.WordPart) (string, bool) {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			inner, ok := literal(part.Parts)
			if !ok {
				return "", false
			}
			text.WriteString(inner)
		default:
			return "", false
		}
	}
	return text.String(), true
}
