package userdata

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

var basicVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\w+\}|\$\w+`) })

// Render fills in one of cloud-init's templates: Jinja after a first line of
// "## template: jinja", and otherwise $name and ${name}. In that form a name
// that vars lacks stays as it is written.
func Render(text string, vars map[string]any) (string, error) {
	kind := layers.TemplateKind(text)
	if kind != "" {
		_, text, _ = strings.Cut(text, "\n")
	}
	if kind == "jinja" {
		result, err := jinja.Render(text, vars)
		if err != nil {
			return "", fmt.Errorf("cannot render the template: %w", err)
		}
		return result.Text, nil
	}
	return basicVariable().ReplaceAllStringFunc(text, func(variable string) string {
		if value, ok := vars[strings.Trim(variable, "${}")]; ok {
			return fmt.Sprint(value)
		}
		return variable
	}), nil
}

// Unpack returns user-data as it is, or unpacked if it is gzip.
func Unpack(data []byte) string {
	if text, err := yamltree.Gunzip(string(data), MaxSize); err == nil {
		return text
	}
	return string(data)
}
