package registry

import (
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// AllowSecrets is the word that a scoped token needs to set and delete secrets. No node's allow list has it.
const AllowSecrets = "secrets"

// ScopeWords lists what a scope can allow.
func ScopeWords() []string { return append(tunnel.AllowWords(), AllowSecrets) }

// Scope is what an API token is limited to. The zero Scope is no limit.
type Scope struct {
	// ReadOnly allows no operation, nor what only an operation shows.
	ReadOnly bool `json:"read_only,omitempty"`
	// Nodes has patterns as for file names, separated by commas.
	Nodes string `json:"nodes,omitempty"`
	// Allow has some of ScopeWords.
	Allow []string `json:"allow,omitempty"`
}

// Limited reports whether the scope is for some nodes and operations only.
func (s Scope) Limited() bool { return s.Nodes != "" }

// Covers reports whether a node of this name may be seen, whether or not there is one.
func (s Scope) Covers(name string) bool { return !s.Limited() || matches(s.Nodes, name) }

// CoversGroup reports whether every name that a group's member can have is covered.
func (s Scope) CoversGroup(group string) bool {
	return !s.Limited() || slices.ContainsFunc(strings.Split(s.Nodes, ","), func(pattern string) bool {
		return strings.HasSuffix(pattern, "*") && matches(pattern, group+"-")
	})
}

// Allows reports whether the operations under a word of an allow list may be asked for.
func (s Scope) Allows(word string) bool {
	return !s.ReadOnly && (!s.Limited() || slices.Contains(s.Allow, word))
}

func matches(patterns, name string) bool {
	for pattern := range strings.SplitSeq(patterns, ",") {
		if matched, _ := path.Match(pattern, name); matched {
			return true
		}
	}
	return false
}

func checkPatterns(patterns string) error {
	foreign := func(c rune) bool { return !nameCharacter(c) && !strings.ContainsRune("*?[]^", c) }
	for pattern := range strings.SplitSeq(patterns, ",") {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" || strings.ContainsFunc(pattern, foreign) || len(patterns) > 1024 {
			return tunnel.Problemf(tunnel.CodeInvalid, "%q is not a pattern of names, such as web-* or db-[12],cache-?", tunnel.Clip(pattern, 100))
		}
	}
	return nil
}

// complete checks a scope, and puts it in the one form that is stored.
func (s Scope) complete() (Scope, error) {
	for _, word := range s.Allow {
		if !slices.Contains(ScopeWords(), word) {
			return s, tunnel.Problemf(tunnel.CodeInvalid, "allow has %q, which is not one of %s", word, strings.Join(ScopeWords(), ", "))
		}
	}
	if s.Nodes == "" && s.Allow == nil {
		return s, nil
	}
	if s.Nodes == "" {
		s.Nodes = "*"
	}
	s.Allow = slices.Compact(slices.Sorted(slices.Values(s.Allow)))
	return s, checkPatterns(s.Nodes)
}

// Redact returns a status without the lines of logs, unless the scope allows them.
func (s Scope) Redact(full status.Status) status.Status {
	if s.Allows(tunnel.AllowLogs) {
		return full
	}
	return full.WithoutLogs()
}
