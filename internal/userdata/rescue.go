package userdata

import (
	"slices"
	"strings"
)

// nested returns a document that has only value, at path.
func nested(path []string, value *node) *node {
	for _, key := range slices.Backward(path) {
		value = mapNode(value.position).with(key, value)
	}
	return value
}

// rescue reads the rescueKeys out of a document that does not
// parse as a whole, each from its own lines.
func (l *loader) rescue(doc document) *node {
	root := mapNode(doc.start().position)
	// Looking for each key costs about as much as parsing once.
	if !doc.budget.mayReread(doc.text) {
		return root
	}
	parse := func(text string) *node { return reread(document{origin: doc.origin, text: text, budget: doc.budget}) }
	for _, path := range l.rescueKeys {
		text := block(doc.text, path[0], false)
		value := lookUp(parse(text), path)
		if value == nil && len(path) > 1 {
			value = parse(block(text, path[1], true)).get(path[1])
		}
		if value != nil {
			root = overlay(root, nested(path, value))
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
