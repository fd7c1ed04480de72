package mask

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

const (
	// shortestLine keeps a line such as "}" of a longer value from being hidden everywhere.
	shortestLine = 4
	// shortestEncoded is the least of base64 that does not turn up by chance.
	shortestEncoded = 8
)

// formsOf returns a value, and what shells and other programs commonly make of it.
func formsOf(value string) []string {
	value = strings.TrimSpace(value)
	forms := append(quoted(value), url.QueryEscape(value), url.PathEscape(value), url.UserPassword("", value).String()[1:])
	forms = append(forms, inJSON(value, true), inJSON(value, false))
	forms = append(forms, inBase64(value)...)
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= shortestLine && line != value {
			forms = append(forms, quoted(line)...)
		}
	}
	return forms
}

// quoted returns text as it is, and as set -x, export -p and printf %q show it between their quotes.
func quoted(text string) []string {
	// Each shell has its own way with a quote at either end.
	inner := strings.Trim(text, "'")
	return []string{
		text, strings.ReplaceAll(inner, "'", `'\''`), asDash(inner), asANSIC(text, false), asANSIC(text, true),
		backslashed(text, inDoubleQuotes), backslashed(text, outsideQuotes),
	}
}

// The characters that bash escapes in export -p, and in printf %q.
const (
	inDoubleQuotes = "\"$\\`"
	outsideQuotes  = inDoubleQuotes + " !&'()*,;<>?[]^{|}"
)

func backslashed(text, special string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if strings.IndexByte(special, c) >= 0 {
			escaped.WriteByte('\\')
		}
		escaped.WriteByte(c)
	}
	return escaped.String()
}

// asDash puts each run of single quotes in double ones.
func asDash(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "'", `'"'"'`), `"''"`, "")
}

// asANSIC returns what bash puts in $'…'. Without a locale, that holds only ASCII.
func asANSIC(text string, onlyASCII bool) string {
	const special, letters = "\a\b\x1b\f\n\r\t\v\\'", `abEfnrtv\'`
	var escaped strings.Builder
	for _, c := range []byte(text) {
		switch i := strings.IndexByte(special, c); {
		case i >= 0:
			escaped.WriteString(`\` + letters[i:i+1])
		case c < ' ' || c == 0x7f || c > 0x7f && onlyASCII:
			fmt.Fprintf(&escaped, `\%03o`, c)
		default:
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

func inJSON(text string, escapeHTML bool) string {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(text) // every string has an encoding
	return strings.TrimSuffix(encoded.String()[1:], "\"\n")
}

// inBase64 returns the digits that depend on text alone, for each place that it can have
// in a group of three bytes: an Authorization header has a user's name before it.
func inBase64(text string) (forms []string) {
	for before := range 3 {
		digits := base64.StdEncoding.EncodeToString(append(make([]byte, before), text...))
		if from, to := (before*8+5)/6, (before+len(text))*8/6; to-from >= shortestEncoded {
			forms = append(forms, digits[from:to])
		}
	}
	return forms
}
