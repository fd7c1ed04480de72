package layers

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Nested returns a document that has only value, at path.
func Nested(path []string, value *yamltree.Node) *yamltree.Node {
	for _, key := range slices.Backward(path) {
		value = yamltree.MapNode(value.Position).With(key, value)
	}
	return value
}

// rescue reads the RescueKeys out of a document that does not
// parse as a whole, each from its own lines.
func (l *Loader) rescue(doc yamltree.Document) *yamltree.Node {
	root := yamltree.MapNode(doc.Start().Position)
	// Looking for each key costs about as much as parsing once.
	if !doc.Budget.MayReread(doc.Text) {
		return root
	}
	parse := func(text string) *yamltree.Node {
		return yamltree.Reread(yamltree.Document{Origin: doc.Origin, Text: text, Budget: doc.Budget})
	}
	for _, path := range l.RescueKeys {
		text := block(doc.Text, path[0], false)
		value := LookUp(parse(text), path)
		if value == nil && len(path) > 1 {
			value = parse(block(text, path[1], true)).Get(path[1])
		}
		if value != nil {
			root = Overlay(root, Nested(path, value))
		}
	}
	return root
}

// block returns the first line that starts with key, and the lines of its value.
func block(text, key string, indented bool) string {
	start, end, margin := -1, 0, 0
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		indent := len(line) - len(content)
		if start < 0 {
			if rest, ok := strings.CutPrefix(content, key); ok && strings.HasPrefix(rest, ":") && (indented || indent == 0) {
				start, margin = end, indent
			}
		} else if indent <= margin && strings.TrimSpace(content) != "" && content[0] != '#' && !strings.HasPrefix(content, "- ") {
			break
		}
		end += len(line)
	}
	if start < 0 {
		return ""
	}
	return text[start:end]
}
