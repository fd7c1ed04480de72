package files

import (
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// JinjaHeader is the first line of a Jinja template.
const JinjaHeader = "## template:jinja\n"

// Template is one of the files that cloud-init's package has in /etc/cloud/templates,
// and that an image without the package lacks.
type Template struct {
	Name string
	Vars map[string]any
	// BuiltIn is the result where there is no such file.
	BuiltIn string
	// Essential is text without which a file that has no header is only an addition.
	Essential string
}

// TemplatePath returns where a template is kept.
func TemplatePath(name string) string { return "/etc/cloud/templates/" + name + ".tmpl" }

// Render returns what a template comes to. Text that was appended where there was no
// file was meant to follow the package's, so it follows the built-in text.
func Render(p *module.Planner, m *module.Machine, t Template) (string, error) {
	path := TemplatePath(t.Name)
	text, before := m.ReadFile(path), ""
	if text == "" {
		return t.BuiltIn, nil
	}
	isAddition := !strings.Contains(text, t.Essential)
	if entry, ok := Written(p, path); ok {
		isAddition = entry.Append
	}
	if isAddition && !strings.HasPrefix(strings.ReplaceAll(strings.ToLower(text), " ", ""), "##template:") {
		text, before = JinjaHeader+text, t.BuiltIn
	}
	text, err := userdata.Render(text, t.Vars)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return before + text, nil
}

// RenderIfWritten is Render for a template that counts only where write_files has it.
func RenderIfWritten(p *module.Planner, m *module.Machine, t Template) (string, error) {
	if _, ok := Written(p, TemplatePath(t.Name)); !ok {
		return t.BuiltIn, nil
	}
	return Render(p, m, t)
}
