package yamltree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/status"
)

// Codes of findings.
const (
	CodeUnknownKey    = "unknown_key"
	CodeNearMiss      = "near_miss"
	CodeUnsupported   = "unsupported"
	codeDuplicateKey  = "duplicate_key"
	CodeMissingKey    = "missing_key"
	CodeWrongType     = "wrong_type"
	CodeBadValue      = "bad_value"
	CodeDuplicate     = "duplicate"
	CodeUnknownName   = "unknown_name"
	CodeNoEffect      = "no_effect"
	CodeReplaced      = "replaced"
	CodeDecimalMode   = "decimal_mode"
	CodeKernelName    = "kernel_name"
	CodeOverwrite     = "overwrite"
	CodeMountOption   = "mount_option"
	CodeSyntax        = "syntax"
	CodeEncoding      = "encoding"
	CodeHeader        = "header"
	CodeUnknownFormat = "unknown_format"
	CodeTooLarge      = "too_large"
	CodeInclude       = "include"
	CodeTemplate      = "template"
	CodePlaceholder   = "placeholder"
	CodeInternal      = "internal"
	codeMore          = "more"
)

// MaxFindings bounds the findings of each severity, since they all reach the status.
const MaxFindings = 200

// MaxMessage bounds the bytes of a message, and of a key that it quotes.
const MaxMessage = 400

// Origin is who wrote a document, in rising order of precedence.
type Origin int

// The origins of documents.
const (
	FromCloudImage Origin = iota
	FromLandfallImage
	FromPlatform
	FromVendor
	FromUser
)

// Position is a place in a document.
type Position struct {
	Origin       Origin
	File         string
	Line, Column int
}

// Place is a key and where it was written.
type Place struct {
	Position
	Key string
}

// Child is the place of a key below p.
func (p Place) Child(name string, at Position) Place {
	// Every value below gets a copy of the name.
	name = name[:min(len(name), MaxMessage)]
	if p.Key != "" {
		name = p.Key[:min(len(p.Key), 2*MaxMessage)] + "." + name
	}
	return Place{at, name}
}

// Item is the place of an entry of the list at p.
func (p Place) Item(index int, at Position) Place {
	return Place{at, fmt.Sprintf("%s[%d]", p.Key, index)}
}

// Entry is a finding in a report.
type Entry struct {
	Finding
	Origin Origin
	// skipped marks a warning about configuration that was left out.
	skipped bool
}

func newEntry(at Place, severity, code, message string) Entry {
	return Entry{Origin: at.Origin, Finding: Finding{
		Severity: severity, Code: code, File: Brief(at.File), Line: at.Line, Column: at.Column,
		Key: Brief(at.Key), Message: Brief(message),
	}}
}

// Skip makes e a warning about configuration that is left out.
func (e Entry) Skip(consequence string) Entry {
	e.Severity, e.Message, e.skipped = Warning, e.Message+consequence, true
	return e
}

// Report gathers findings.
type Report struct {
	Entries []Entry
	seen    map[Finding]bool
	counts  map[string]int
	// Partial is the text of the first finding that left configuration out. It
	// is kept apart, since there may be too many findings to keep them all.
	Partial string
	// Stopped is set once reading on would be of no use.
	Stopped bool
}

// Errorf reports an error.
func (r *Report) Errorf(at Place, code, format string, args ...any) {
	r.Keep(newEntry(at, Error, code, fmt.Sprintf(format, args...)))
}

// Warnf reports a warning.
func (r *Report) Warnf(at Place, code, format string, args ...any) {
	r.Keep(newEntry(at, Warning, code, fmt.Sprintf(format, args...)))
}

// Stopf reports the error that ends the reading, unless it has ended.
func (r *Report) Stopf(at Place, code, format string, args ...any) {
	if !r.Stopped {
		r.Errorf(at, code, format, args...)
	}
	r.Stopped = true
}

// Skipf warns of configuration that is left out, which makes the Config partial.
func (r *Report) Skipf(at Place, code, format string, args ...any) {
	r.Keep(newEntry(at, Warning, code, fmt.Sprintf(format, args...)).Skip(""))
}

// Keep adds a finding, unless it is known or there are too many.
func (r *Report) Keep(e Entry) {
	if r.Partial == "" && (e.skipped || e.Severity == Error) {
		r.Partial = e.Text()
	}
	if r.seen == nil {
		r.seen, r.counts = map[Finding]bool{}, map[string]int{}
	}
	if r.seen[e.Finding] || r.counts[e.Severity] > MaxFindings {
		return
	}
	r.seen[e.Finding] = true
	if r.counts[e.Severity]++; r.counts[e.Severity] > MaxFindings {
		e.Code, e.Key = codeMore, ""
		e.Message = fmt.Sprintf("only the first %d %ss are shown", MaxFindings, e.Severity)
	}
	r.Entries = append(r.Entries, e)
}

// Take adds the findings of another report.
func (r *Report) Take(other *Report) {
	r.Partial = cmp.Or(r.Partial, other.Partial)
	for _, e := range other.Entries {
		r.Keep(e)
	}
}

// Errors returns the errors alone.
func (r *Report) Errors() []Entry {
	return slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return e.Severity != Error })
}

// Findings returns all that was reported, in the order of files and lines.
func (r *Report) Findings() Findings {
	firstSeen := map[string]int{}
	for i, e := range slices.Backward(r.Entries) {
		firstSeen[e.File] = i
	}
	slices.SortStableFunc(r.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(firstSeen[a.File], firstSeen[b.File]),
			cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	findings := make(Findings, len(r.Entries))
	for i, e := range r.Entries {
		findings[i] = e.Finding
	}
	return findings
}

// Brief makes text that the user wrote fit for one line of a terminal.
func Brief(text string) string {
	if len(text) > MaxMessage {
		text = strings.ToValidUTF8(text[:MaxMessage], "") + "..."
	}
	return status.Printable(text)
}
