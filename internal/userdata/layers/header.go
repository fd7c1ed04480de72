package layers

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// dropDocumentMarker removes a --- above a header, where YAML linters ask for one.
func (r *reader) dropDocumentMarker(doc *yamltree.Document) {
	before, rest, found := strings.Cut(doc.Text[:min(len(doc.Text), 1024)], "---")
	if !found || strings.TrimSpace(before) != "" || !slices.Contains([]string{typeConfig, typeArchive, typePatch, typeTemplate}, detect(rest)) {
		return
	}
	r.Warnf(doc.Start(), yamltree.CodeHeader, "cloud-init would ignore this file, because --- is above the header; Landfall applies it, but put the header first")
	doc.Text = strings.Replace(doc.Text, "---", "", 1)
}

// explainUnknown reports a part in no known format. One that was plainly meant
// as cloud-config is an error, since the machine would lack all that it asks for.
func (r *reader) explainUnknown(p part) {
	const header = "the first line must be exactly #cloud-config"
	declared := strings.HasPrefix(p.mediaType, "text/") && p.mediaType != "text/plain" && p.mediaType != "text/x-not-multipart"
	if declared {
		known := []string{typeConfig, typeScript, typeBoothook, typeInclude, typeTemplate}
		warnf, hint := r.Warnf, yamltree.DidYouMean(p.mediaType, known)
		if line, _ := findHeader(p.Text); line > 0 || mayConfigure(p.Text) || r.looksLikeConfig(p.Document) {
			warnf = r.Skipf
		}
		warnf(p.Start(), yamltree.CodeUnknownFormat, "a part of type %s is ignored%s", p.mediaType, hint)
		return
	}
	line, exact := findHeader(p.Text)
	decoded, err := yamltree.DecodeBase64(p.Text)
	switch {
	case strings.Contains(p.Text, "\x00") && hasKnownFormat(strings.ReplaceAll(p.Text, "\x00", "")):
		r.Errorf(p.Start(), yamltree.CodeEncoding, "nothing is applied, because %s", yamltree.NulMessage)
	case line > 0 && TemplateKind(trimLeadingSpace(p.Document).Text) != "":
		r.Errorf(p.Start(), yamltree.CodeHeader, "nothing is applied, because of this line; a template starts with exactly '## template: jinja'")
	case line > 0 && exact:
		r.Errorf(p.Start(), yamltree.CodeHeader, "nothing is applied, because the header is on line %d and must come first; remove what is above it", p.At(line, 1).Line)
	case line > 0:
		r.Errorf(p.Line(line), yamltree.CodeHeader, "nothing is applied, because of this header; %s", header)
	case r.looksLikeConfig(p.Document):
		r.Errorf(p.Start(), yamltree.CodeHeader, "nothing is applied, because there is no header; %s", header)
	case err == nil && (yamltree.IsGzip(decoded) || hasKnownFormat(yamltree.CleanText(decoded))):
		r.Errorf(p.Start(), yamltree.CodeEncoding, "nothing is applied, because the data is still base64; encode it once less")
	default:
		r.Warnf(p.Start(), yamltree.CodeUnknownFormat, "the data is ignored, because it does not start with #cloud-config, #! or another known header")
	}
}

// IsUserData reports whether data is meant as user-data of any format, with or without mistakes.
func IsUserData(data string) bool {
	if yamltree.IsGzip(data) {
		data, _ = yamltree.Gunzip(data, yamltree.MaxSize)
	}
	text := yamltree.CleanText(data)
	line, _ := findHeader(text)
	return line > 0 || hasKnownFormat(text)
}

// hasKnownFormat reports whether text starts as some kind of user-data.
func hasKnownFormat(text string) bool {
	return detect(text) != "" || isMIME(yamltree.Document{Text: text})
}

// mayConfigure reports whether text starts as a format that can hold cloud-config.
func mayConfigure(text string) bool {
	return isMIME(yamltree.Document{Text: text}) || !slices.Contains([]string{"", typeScript, typeBoothook, typeHandler}, detect(text))
}

// findHeader looks near the top for a header that is misplaced or misspelled.
func findHeader(text string) (number int, exact bool) {
	for line := range strings.Lines(text) {
		if number++; number > 50 {
			break
		}
		if detect(line) == typeConfig || detect(line) == typeTemplate {
			return number, true
		}
		if yamltree.Nearest(strings.Trim(line, "#!: \t\n\u00a0"), []string{"cloud-config", "cloud-init"}) != "" && !strings.Contains(line, ":") {
			return number, false
		}
	}
	return 0, false
}

// looksLikeConfig reports whether a line starts with one of the top-level keys.
func (l *Loader) looksLikeConfig(doc yamltree.Document) bool {
	text := doc.Text
	for line := range strings.Lines(text[:min(len(text), 1<<16)]) {
		if key, _, isKey := strings.Cut(line, ":"); isKey {
			if l.IsKey(strings.Trim(key, `{"'`)) {
				return true
			}
		}
	}
	root := yamltree.Reread(doc)
	return root != nil && slices.ContainsFunc(root.Pairs, func(p yamltree.Pair) bool { return l.IsKey(p.Key) })
}
