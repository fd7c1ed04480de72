package userdata

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/status"
)

// Codes of findings.
const (
	codeUnknownKey    = "unknown_key"
	codeNearMiss      = "near_miss"
	codeUnsupported   = "unsupported"
	codeDuplicateKey  = "duplicate_key"
	codeMissingKey    = "missing_key"
	codeWrongType     = "wrong_type"
	codeBadValue      = "bad_value"
	codeDuplicate     = "duplicate"
	codeUnknownName   = "unknown_name"
	codeNoEffect      = "no_effect"
	codeReplaced      = "replaced"
	codeDecimalMode   = "decimal_mode"
	codeKernelName    = "kernel_name"
	codeOverwrite     = "overwrite"
	codeMountOption   = "mount_option"
	codeSyntax        = "syntax"
	codeEncoding      = "encoding"
	codeHeader        = "header"
	codeUnknownFormat = "unknown_format"
	codeTooLarge      = "too_large"
	codeInclude       = "include"
	codeTemplate      = "template"
	codePlaceholder   = "placeholder"
	codeInternal      = "internal"
	codeMore          = "more"
)

// maxFindings bounds the findings of each severity, since they all reach the status.
const maxFindings = 200

// maxMessage bounds the bytes of a message, and of a key that it quotes.
const maxMessage = 400

// origin is who wrote a document, in rising order of precedence.
type origin int

// The origins of documents.
const (
	fromCloudImage origin = iota
	fromLandfallImage
	fromPlatform
	fromVendor
	fromUser
)

// position is a place in a document.
type position struct {
	origin       origin
	file         string
	line, column int
}

// place is a key and where it was written.
type place struct {
	position
	key string
}

// child is the place of a key below p.
func (p place) child(name string, at position) place {
	// Every value below gets a copy of the name.
	name = name[:min(len(name), maxMessage)]
	if p.key != "" {
		name = p.key[:min(len(p.key), 2*maxMessage)] + "." + name
	}
	return place{at, name}
}

// item is the place of an entry of the list at p.
func (p place) item(index int, at position) place {
	return place{at, fmt.Sprintf("%s[%d]", p.key, index)}
}

// entry is a finding in a report.
type entry struct {
	Finding
	origin origin
	// skipped marks a warning about configuration that was left out.
	skipped bool
}

func newEntry(at place, severity, code, message string) entry {
	return entry{origin: at.origin, Finding: Finding{
		Severity: severity, Code: code, File: brief(at.file), Line: at.line, Column: at.column,
		Key: brief(at.key), Message: brief(message),
	}}
}

// skip makes e a warning about configuration that is left out.
func (e entry) skip(consequence string) entry {
	e.Severity, e.Message, e.skipped = Warning, e.Message+consequence, true
	return e
}

// report gathers findings.
type report struct {
	entries []entry
	seen    map[Finding]bool
	counts  map[string]int
	// partial is the text of the first finding that left configuration out. It
	// is kept apart, since there may be too many findings to keep them all.
	partial string
	// stopped is set once reading on would be of no use.
	stopped bool
}

// errorf reports an error.
func (r *report) errorf(at place, code, format string, args ...any) {
	r.keep(newEntry(at, Error, code, fmt.Sprintf(format, args...)))
}

// warnf reports a warning.
func (r *report) warnf(at place, code, format string, args ...any) {
	r.keep(newEntry(at, Warning, code, fmt.Sprintf(format, args...)))
}

// stopf reports the error that ends the reading, unless it has ended.
func (r *report) stopf(at place, code, format string, args ...any) {
	if !r.stopped {
		r.errorf(at, code, format, args...)
	}
	r.stopped = true
}

// skipf warns of configuration that is left out, which makes the Config partial.
func (r *report) skipf(at place, code, format string, args ...any) {
	r.keep(newEntry(at, Warning, code, fmt.Sprintf(format, args...)).skip(""))
}

// keep adds a finding, unless it is known or there are too many.
func (r *report) keep(e entry) {
	if r.partial == "" && (e.skipped || e.Severity == Error) {
		r.partial = e.Text()
	}
	if r.seen == nil {
		r.seen, r.counts = map[Finding]bool{}, map[string]int{}
	}
	if r.seen[e.Finding] || r.counts[e.Severity] > maxFindings {
		return
	}
	r.seen[e.Finding] = true
	if r.counts[e.Severity]++; r.counts[e.Severity] > maxFindings {
		e.Code, e.Key = codeMore, ""
		e.Message = fmt.Sprintf("only the first %d %ss are shown", maxFindings, e.Severity)
	}
	r.entries = append(r.entries, e)
}

// take adds the findings of another report.
func (r *report) take(other *report) {
	r.partial = cmp.Or(r.partial, other.partial)
	for _, e := range other.entries {
		r.keep(e)
	}
}

// errors returns the errors alone.
func (r *report) errors() []entry {
	return slices.DeleteFunc(slices.Clone(r.entries), func(e entry) bool { return e.Severity != Error })
}

// findings returns all that was reported, in the order of files and lines.
func (r *report) findings() Findings {
	firstSeen := map[string]int{}
	for i, e := range slices.Backward(r.entries) {
		firstSeen[e.File] = i
	}
	slices.SortStableFunc(r.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(firstSeen[a.File], firstSeen[b.File]),
			cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	findings := make(Findings, len(r.entries))
	for i, e := range r.entries {
		findings[i] = e.Finding
	}
	return findings
}

// brief makes text that the user wrote fit for one line of a terminal.
func brief(text string) string {
	if len(text) > maxMessage {
		text = strings.ToValidUTF8(text[:maxMessage], "") + "..."
	}
	return status.Printable(text)
}
