package userdata

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// A placeholderScope says where in a value a placeholder is taken for a mistake.
type placeholderScope int

const (
	wholeValues placeholderScope = iota
	anywhere
	nowhere
)

// within returns the scope for the value of key. Commands and templates have
// variables of their own, and other programs' settings may have.
func (s placeholderScope) within(key string, top bool) placeholderScope {
	switch key {
	case "runcmd", "bootcmd", "run", "cmd", "command", "commands", "key_command", "condition", "readinessprobe", "prefix",
		"final_message", "template", "yum_repos", "zypper":
		return nowhere
	case "content", "env":
		return wholeValues
	case "landfall", "users", "user", "groups", "password", "chpasswd", "ssh_authorized_keys", "ssh_import_id", "hostname", "fqdn",
		"timezone", "mounts", "fs_setup", "disk_setup", "device_aliases", "packages", "write_files", "reporting":
		if top {
			return anywhere
		}
	}
	return s
}

var variablePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\s*[A-Za-z_][^{}]*\}|\{\{[^{}]+\}\}|^<[A-Za-z][\w -]*>$|^\$[A-Z][A-Z_]+$`)
})

// warnOfPlaceholders finds what Terraform, another template or a person was to fill in.
func (d *decoder) warnOfPlaceholders(n *yamltree.Node, at yamltree.Place, scope placeholderScope) {
	if scope == nowhere {
		return
	}
	for _, p := range n.Pairs {
		d.warnOfPlaceholders(p.Value, at.Child(p.Key, p.Position), scope.within(p.Key, at.Key == ""))
	}
	for i, item := range n.Items {
		d.warnOfPlaceholders(item, at.Item(i, item.Position), scope)
	}
	if at.Origin != yamltree.FromCloudImage && hasPlaceholder(strings.TrimSpace(n.Text), scope) {
		d.Warnf(at, yamltree.CodePlaceholder, "has a placeholder that was never filled in, and is used as it is written; render the template first, or write the value")
	}
}

func hasPlaceholder(text string, scope placeholderScope) bool {
	const longest = 256
	switch {
	case len(text) > longest:
		return false
	case slices.Contains([]string{"CHANGEME", "CHANGE_ME", "REPLACEME", "REPLACE_ME"}, text):
		return true
	case !strings.Contains(text, "{") && strings.LastIndexAny(text, "$<") != 0:
		return false
	}
	found := variablePattern().FindString(text)
	return found != "" && (scope == anywhere || found == text)
}
