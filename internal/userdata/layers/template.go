package layers

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// TemplateKind returns KIND if the text starts with "## template: KIND".
func TemplateKind(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	rest, marked := strings.CutPrefix(strings.ToLower(line), "##")
	kind, named := strings.CutPrefix(strings.TrimSpace(rest), "template:")
	if !marked || !named {
		return ""
	}
	return strings.TrimSpace(kind)
}

// render fills in a Jinja template with the instance's data. Its findings go to r.
func (l *Loader) render(doc yamltree.Document, r *yamltree.Report) (yamltree.Document, bool) {
	if trimmed := trimLeadingSpace(doc); TemplateKind(trimmed.Text) != "" {
		_, doc.Text, _ = strings.Cut(trimmed.Text, "\n")
		doc.Offset = trimmed.Offset + 1
	}
	result, err := l.budget.Templates.Render(doc.Text, l.TemplateNames())
	if failure, ok := errors.AsType[*jinja.Error](err); ok {
		errorf := r.Errorf
		if l.budget.Templates.Spent() {
			errorf = r.Stopf
		}
		errorf(doc.Line(failure.Line), yamltree.CodeTemplate, "cannot render the template: %s", failure.Message)
		return doc, false
	}
	for _, missing := range result.Missing {
		r.Warnf(doc.Line(missing.Line), yamltree.CodeTemplate, "%s is undefined, and becomes %s%[1]s%[3]s",
			yamltree.Brief(missing.Name), jinja.MissingPrefix, yamltree.DidYouMean(yamltree.Brief(missing.Name), slices.Sorted(maps.Keys(l.TemplateNames()))))
	}
	doc.Text, doc.Lines = result.Text, result.Lines
	return doc, true
}

func (r *reader) readTemplate(p part) {
	rendered, ok := r.render(p.Document, &r.Report)
	if !ok {
		r.Texts = append(r.Texts, p.Text)
		r.Rescued = WithLandfall(r.Rescued, r.rescue(p.Document), Overlay)
		return
	}
	if !r.spend(yamltree.UnpackedBytes, max(len(rendered.Text)-len(p.Text), 0), p.Start()) {
		return
	}
	p.Document, p.guessed = rendered, false
	r.dropDocumentMarker(&p.Document)
	switch p.mediaType = detect(p.Text); p.mediaType {
	case "", typeConfig, typePatch, typeScript, typeBoothook:
		r.readLeaf(p)
	default:
		r.Errorf(p.Start(), yamltree.CodeTemplate, "a template must come to cloud-config, a JSON patch, a script or a boothook")
	}
}
