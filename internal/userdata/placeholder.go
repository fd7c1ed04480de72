package userdata

import (
	"regexp"
	"slices"
	"strings"
	"sync"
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
func (d *decoder) warnOfPlaceholders(n *node, at place, scope placeholderScope) {
	if scope == nowhere {
		return
	}
	for _, p := range n.pairs {
		d.warnOfPlaceholders(p.value, at.child(p.key, p.position), scope.within(p.key, at.key == ""))
	}
	for i, item := range n.items {
		d.warnOfPlaceholders(item, at.item(i, item.position), scope)
	}
	if at.origin != fromCloudImage && hasPlaceholder(strings.TrimSpace(n.text), scope) {
		d.warnf(at, codePlaceholder, "has a placeholder that was never filled in, and is used as it is written; render the template first, or write the value")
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
