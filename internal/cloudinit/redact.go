package cloudinit

import (
	"slices"
	"strings"
)

const redacted = "redacted for non-root user"

// redact copies instance data without what only root may read.
func redact(value any) any {
	switch tree := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(tree))
		for key, child := range tree {
			if copied[key] = redacted; !isSensitive(key) {
				copied[key] = redact(child)
			}
		}
		return copied
	case []any:
		copied := make([]any, len(tree))
		for i, child := range tree {
			copied[i] = redact(child)
		}
		return copied
	}
	return value
}

// isSensitive goes by parts of names, since each platform spells them its own way.
func isSensitive(key string) bool {
	folded := strings.NewReplacer("-", "", "_", "", ".", "").Replace(strings.ToLower(key))
	return slices.ContainsFunc([]string{
		"userdata", "vendordata", "customdata", "cloudconfig", "startupscript", "networkconfig",
		"credential", "password", "adminpass", "secret", "token", "privatekey", "authkey", "randomseed",
	}, func(part string) bool { return strings.Contains(folded, part) })
}
