package userdata

import (
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// salvage returns what a machine with an error in its configuration goes by:
// the image's settings without the keys at fault, and, of the user's, those that
// say where and when to report. With login, the user's logins are kept as well.
func salvage(root *yamltree.Node, from *layers.Layer, login bool) *Config {
	user := layers.WithLandfall(from.Rescued, from.Root, layers.Overlay)
	config, d := decodeConfig(root)
	for round := 0; len(d.Errors()) > 0; round++ {
		if root = withoutFault(root, d.Errors()[0].Key); round > yamltree.MaxFindings {
			root = yamltree.MapNode(root.Position)
		}
		config, d = decodeConfig(root)
	}
	try := func(more *yamltree.Node) {
		if candidate, d := decodeConfig(more); len(d.Errors()) == 0 {
			root, config = more, candidate
		}
	}
	for _, path := range reportingKeys() {
		if value := layers.LookUp(user, path); value != nil {
			try(layers.WithLandfall(root, layers.Nested(path, value), layers.Overlay))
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
func withoutFault(root *yamltree.Node, key string) *yamltree.Node {
	steps := strings.FieldsFunc(key, func(r rune) bool { return strings.ContainsRune(".[]", r) })
	depth := 1
	switch {
	case strings.HasPrefix(key, "landfall.volumes["):
		depth = 4
	case strings.HasPrefix(key, "landfall."), strings.HasPrefix(key, "mounts["):
		depth = 2
	}
	for depth = min(depth, len(steps)); depth > 0; depth-- {
		if rest, err := layers.Edit(root, steps[:depth], "remove", nil); err == nil {
			return rest
		}
	}
	return yamltree.MapNode(root.Position)
}
