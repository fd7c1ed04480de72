package userdata

import "strings"

// salvage returns what a machine with an error in its configuration goes by:
// the image's settings without the keys at fault, and, of the user's, those that
// say where and when to report. With login, the user's logins are kept as well.
func salvage(root *node, from *layer, login bool) *Config {
	user := withLandfall(from.rescued, from.root, overlay)
	config, d := decodeConfig(root)
	for round := 0; len(d.errors()) > 0; round++ {
		if root = withoutFault(root, d.errors()[0].Key); round > maxFindings {
			root = mapNode(root.position)
		}
		config, d = decodeConfig(root)
	}
	try := func(more *node) {
		if candidate, d := decodeConfig(more); len(d.errors()) == 0 {
			root, config = more, candidate
		}
	}
	for _, path := range reportingKeys() {
		if value := lookUp(user, path); value != nil {
			try(withLandfall(root, nested(path, value), overlay))
		}
	}
	if login {
		try(withLogins(root, user, mayHoldVolume(from)))
	}
	return config
}

func reportingKeys() [][]string {
	return [][]string{{"landfall", "controller"}, {"landfall", "deadline"}, {"landfall", "coder"}, {"reporting"}}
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
