package userdata

import (
	"slices"
	"strings"
)

// dropDocumentMarker removes a --- above a header, where YAML linters ask for one.
func (r *reader) dropDocumentMarker(doc *document) {
	before, rest, found := strings.Cut(doc.text[:min(len(doc.text), 1024)], "---")
	if !found || strings.TrimSpace(before) != "" || !slices.Contains([]string{typeConfig, typeArchive, typePatch, typeTemplate}, detect(rest)) {
		return
	}
	r.warnf(doc.start(), codeHeader, "cloud-init would ignore this file, because --- is above the header; Landfall applies it, but put the header first")
	doc.text = strings.Replace(doc.text, "---", "", 1)
}

// explainUnknown reports a part in no known format. One that was plainly meant
// as cloud-config is an error, since the machine would lack all that it asks for.
func (r *reader) explainUnknown(p part) {
	const header = "the first line must be exactly #cloud-config"
	declared := strings.HasPrefix(p.mediaType, "text/") && p.mediaType != "text/plain" && p.mediaType != "text/x-not-multipart"
	if declared {
		known := []string{typeConfig, typeScript, typeBoothook, typeInclude, typeTemplate}
		warnf, hint := r.warnf, didYouMean(p.mediaType, known)
		if line, _ := findHeader(p.text); line > 0 || mayConfigure(p.text) || r.looksLikeConfig(p.document) {
			warnf = r.skipf
		}
		warnf(p.start(), codeUnknownFormat, "a part of type %s is ignored%s", p.mediaType, hint)
		return
	}
	line, exact := findHeader(p.text)
	decoded, err := decodeBase64(p.text)
	switch {
	case strings.Contains(p.text, "\x00") && hasKnownFormat(strings.ReplaceAll(p.text, "\x00", "")):
		r.errorf(p.start(), codeEncoding, "nothing is applied, because %s", nulMessage)
	case line > 0 && templateKind(trimLeadingSpace(p.document).text) != "":
		r.errorf(p.start(), codeHeader, "nothing is applied, because of this line; a template starts with exactly '## template: jinja'")
	case line > 0 && exact:
		r.errorf(p.start(), codeHeader, "nothing is applied, because the header is on line %d and must come first; remove what is above it", p.at(line, 1).line)
	case line > 0:
		r.errorf(p.line(line), codeHeader, "nothing is applied, because of this header; %s", header)
	case r.looksLikeConfig(p.document):
		r.errorf(p.start(), codeHeader, "nothing is applied, because there is no header; %s", header)
	case err == nil && (isGzip(decoded) || hasKnownFormat(cleanText(decoded))):
		r.errorf(p.start(), codeEncoding, "nothing is applied, because the data is still base64; encode it once less")
	default:
		r.warnf(p.start(), codeUnknownFormat, "the data is ignored, because it does not start with #cloud-config, #! or another known header")
	}
}

// hasKnownFormat reports whether text starts as some kind of user-data.
func hasKnownFormat(text string) bool { return detect(text) != "" || isMIME(document{text: text}) }

// mayConfigure reports whether text starts as a format that can hold cloud-config.
func mayConfigure(text string) bool {
	return isMIME(document{text: text}) || !slices.Contains([]string{"", typeScript, typeBoothook, typeHandler}, detect(text))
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
		if nearest(strings.Trim(line, "#!: \t\n\u00a0"), []string{"cloud-config", "cloud-init"}) != "" && !strings.Contains(line, ":") {
			return number, false
		}
	}
	return 0, false
}

// looksLikeConfig reports whether a line starts with one of the top-level keys.
func (l *loader) looksLikeConfig(doc document) bool {
	text := doc.text
	for line := range strings.Lines(text[:min(len(text), 1<<16)]) {
		if key, _, isKey := strings.Cut(line, ":"); isKey {
			if l.isKey(strings.Trim(key, `{"'`)) {
				return true
			}
		}
	}
	root := reread(doc)
	return root != nil && slices.ContainsFunc(root.pairs, func(p pair) bool { return l.isKey(p.key) })
}
