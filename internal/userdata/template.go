package userdata

import (
	"fmt"
	"os"
	"strings"

	"github.com/nikolalohinski/gonja/v2"
	"github.com/nikolalohinski/gonja/v2/exec"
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

// Render fills in one of cloud-init's templates: Jinja after a first line of
// "## template: jinja", and otherwise $name and ${name}.
func Render(text string, vars map[string]any) (string, error) {
	kind := templateKind(text)
	if kind != "" {
		_, text, _ = strings.Cut(text, "\n")
	}
	if kind == "jinja" {
		t, err := gonja.FromString(text)
		if err != nil {
			return "", err
		}
		return t.ExecuteToString(exec.NewContext(vars))
	}
	return os.Expand(text, func(name string) string { return fmt.Sprint(vars[name]) }), nil
}

func (r *reader) readTemplate(p part) {
	p.document = trimLeadingSpace(p.document)
	vars := TemplateNames(InstanceData(r.input.Instance, r.input.Image.Distro))
	text, err := Render(p.text, vars)
	if err != nil {
		r.errorf(p.start(), codeTemplate, "cannot render the template")
		return
	}
	p.text, p.mediaType = text, detect(text)
	p.offset++
	if p.mediaType != typeTemplate {
		r.readLeaf(p)
	}
}
