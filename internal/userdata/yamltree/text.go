package yamltree

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// CleanText decodes text by its byte-order mark, and turns CRLF into LF. The first
// line's end stands for all, so that a script with a binary tail stays whole.
func CleanText(text string) string {
	text, _, _ = transform.String(unicode.BOMOverride(transform.Nop), text) // it replaces what it cannot decode
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		return strings.ReplaceAll(text, "\r\n", "\n")
	}
	return text
}

func firstInvalidLine(text string) int {
	number := 1
	for line := range strings.Lines(text) {
		if !utf8.ValidString(line) {
			break
		}
		number++
	}
	return number
}

// SplitAt returns the pieces of text that are not blank, trimmed.
func SplitAt(text, separator string) []string {
	var pieces []string
	for piece := range strings.SplitSeq(text, separator) {
		if piece = strings.TrimSpace(piece); piece != "" {
			pieces = append(pieces, piece)
		}
	}
	return pieces
}
