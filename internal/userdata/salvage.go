package userdata

import (
	"slices"
	"strings"
)

// salvage returns what a machine with an error in its configuration goes by:
// the image's settings without the keys at fault, and, of the user's landfall
// key, what says where and when to report.
func salvage(root, landfall *node) *Config {
	config, d := decodeConfig(root)
	for round := 0; len(d.errors()) > 0; round++ {
		if root = withoutFault(root, d.errors()[0].Key); round > maxFindings {
			root = mapNode(root.position)
		}
		config, d = decodeConfig(root)
	}
	for _, key := range []string{"controller", "deadline"} {
		value := landfall.get(key)
		if value == nil {
			continue
		}
		more := root.with("landfall", mergeByName(root.get("landfall"), mapNode(value.position).with(key, value)))
		if candidate, d := decodeConfig(more); len(d.errors()) == 0 {
			root, config = more, candidate
		}
	}
	return config
}

// withoutFault drops the top-level key, or the key of landfall, that key is under.
// Of the volumes it drops as little as it can, since each one guards a mount
// point. Elsewhere that would be rash: a step without its user would run as root.
func withoutFault(root *node, key string) *node {
	steps := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune(".[]", r) })
	depth := 1
	switch {
	case strings.HasPrefix(key, "landfall.volumes["):
		depth = 4
	case strings.HasPrefix(key, "landfall."), strings.HasPrefix(key, "mounts["):
		depth = 2
	}
	for depth = min(depth, len(steps)); depth > 0; depth-- {
		if rest, err := edit(root, steps[:depth], "remove", nil); err == nil {
			return rest
		}
	}
	return mapNode(root.position)
}

// rescueLandfall reads the landfall key, or failing that its controller, out of
// a document that does not parse as a whole. It returns nil if it cannot.
func rescueLandfall(doc document) *node {
	lines := strings.SplitAfter(doc.text, "\n")
	ours := block(lines, slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "landfall:") }))
	parse := func(lines []string) *node {
		return parseYAML(document{origin: doc.origin, text: strings.Join(lines, "")}, new(report))
	}
	if whole := parse(ours).get("landfall"); whole != nil {
		return whole
	}
	return parse(block(ours, slices.IndexFunc(ours, func(line string) bool {
		return strings.HasPrefix(strings.TrimLeft(line, " "), "controller:")
	})))
}

// block returns the line at start and those indented under it.
func block(lines []string, start int) []string {
	if start < 0 {
		return nil
	}
	indent := func(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
	for end := start + 1; end < len(lines); end++ {
		text := strings.TrimSpace(lines[end])
		if text != "" && text[0] != '#' && indent(lines[end]) <= indent(lines[start]) {
			return lines[start:end]
		}
	}
	return lines[start:]
}
