package userdata

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
)

// templateKind returns KIND if the text starts with "## template: KIND".
func templateKind(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	rest, marked := strings.CutPrefix(strings.ToLower(line), "##")
	kind, named := strings.CutPrefix(strings.TrimSpace(rest), "template:")
	if !marked || !named {
		return ""
	}
	return strings.TrimSpace(kind)
}

// render fills in a Jinja template with the instance's data. Its findings go to r.
func (l *loader) render(doc document, r *report) (document, bool) {
	if trimmed := trimLeadingSpace(doc); templateKind(trimmed.text) != "" {
		_, doc.text, _ = strings.Cut(trimmed.text, "\n")
		doc.offset = trimmed.offset + 1
	}
	result, err := l.budget.templates.Render(doc.text, l.templateNames())
	if failure, ok := errors.AsType[*jinja.Error](err); ok {
		errorf := r.errorf
		if l.budget.templates.Spent() {
			errorf = r.stopf
		}
		errorf(doc.line(failure.Line), codeTemplate, "cannot render the template: %s", failure.Message)
		return doc, false
	}
	for _, missing := range result.Missing {
		r.warnf(doc.line(missing.Line), codeTemplate, "%s is undefined, and becomes %s%[1]s%[3]s",
			brief(missing.Name), jinja.MissingPrefix, didYouMean(brief(missing.Name), slices.Sorted(maps.Keys(l.templateNames()))))
	}
	doc.text, doc.lines = result.Text, result.Lines
	return doc, true
}

func (r *reader) readTemplate(p part) {
	rendered, ok := r.render(p.document, &r.report)
	if !ok {
		r.texts = append(r.texts, p.text)
		r.rescued = withLandfall(r.rescued, r.rescue(p.document), overlay)
		return
	}
	if !r.spend(unpackedBytes, max(len(rendered.text)-len(p.text), 0), p.start()) {
		return
	}
	p.document, p.guessed = rendered, false
	r.dropDocumentMarker(&p.document)
	switch p.mediaType = detect(p.text); p.mediaType {
	case "", typeConfig, typePatch, typeScript, typeBoothook:
		r.readLeaf(p)
	default:
		r.errorf(p.start(), codeTemplate, "a template must come to cloud-config, a JSON patch, a script or a boothook")
	}
}
