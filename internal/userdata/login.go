package userdata

import (
	"path"
	"slices"
	"strings"
)

// maxLogins bounds the accounts that are looked at in user-data with an error.
const maxLogins = 50

func loginKeys() [][]string {
	return [][]string{{"user"}, {"users"}, {"ssh_authorized_keys"}, {"ssh-authorized-keys"}, {"disable_root"}}
}

// withLogins adds to the image's settings the accounts that user gives SSH keys
// to. Where the platform has no keys of its own, as on Proxmox, they are the
// only way in. An account whose home may be on a volume is left out: the volume
// is not mounted, and work in that home would be lost.
func withLogins(image, user *node, onVolume func(home string) bool) *node {
	var logins []*node
	for _, entry := range userEntries(user.get("users")) {
		if entry = soundLogin(entry, onVolume); len(authorizedKeys(entry)) > 0 {
			logins = append(logins, entry)
		}
	}
	if len(logins) > 0 {
		others := []*node{textNode(image.position, defaultUser)}
		if image.get("users") != nil {
			others = userEntries(image.get("users"))
		}
		image = image.with("users", listNode(image.position, append(logins, others...)...))
	}
	keys := authorizedKeys(user)
	if len(keys) > 0 {
		all := listNode(image.position, append(authorizedKeys(image), keys...)...)
		image = image.without("ssh-authorized-keys").with("ssh_authorized_keys", all)
	}
	renamed := soundLogin(user.get("user"), onVolume)
	if renamed != nil && len(keys)+len(authorizedKeys(renamed)) > 0 {
		image = image.with("user", renamed)
	}
	if len(keys) > 0 && user.get("disable_root").isFalse() {
		image = image.with("disable_root", user.get("disable_root"))
	}
	return image
}

func userEntries(users *node) []*node {
	entries := users.elements()
	if users.is(mapping) && !users.get("name").is(scalar) {
		entries = nil
		for _, p := range users.pairs[:min(len(users.pairs), maxLogins)] {
			if !p.value.isFalse() {
				entries = append(entries, p.value.with("name", textNode(p.position, p.key)))
			}
		}
	}
	return entries[:min(len(entries), maxLogins)]
}

func authorizedKeys(n *node) []*node {
	keys := slices.Concat(n.get("ssh_authorized_keys").elements(), n.get("ssh-authorized-keys").elements())
	return slices.DeleteFunc(keys, func(key *node) bool { return key.kind != scalar || key.isNull() })
}

// soundLogin returns an entry of users without its keys at fault, or nil. The rest
// stays, since an account keeps the uid, home and groups that it was made with.
func soundLogin(entry *node, onVolume func(home string) bool) *node {
	if entry.isNull() || entry.kind == list {
		return nil
	}
	if entry.kind == scalar {
		entry = mapNode(entry.position).with("name", entry)
	}
	var account User
	d := newDecoder()
	d.into(&account, entry, place{})
	var faulty []string
	for _, e := range d.errors() {
		key, _, _ := strings.Cut(strings.ReplaceAll(e.Key, "[", "."), ".")
		faulty = append(faulty, key)
	}
	home := account.Home
	if !path.IsAbs(home) {
		home = "/home/" + account.Name
	}
	if d.stopped || slices.Contains(faulty, "name") || account.Name != "root" && onVolume(home) {
		return nil
	}
	// The package that was to bring another shell is not installed.
	if !slices.Contains([]string{".", "sh", "bash", "nologin", "false"}, path.Base(account.Shell)) {
		faulty = append(faulty, "shell")
	}
	return entry.without(faulty...)
}

// mayHoldVolume returns a test of whether the layer may put a volume at or above
// a directory. It goes by the text, since the volume may be in the very part that
// does not parse, and says yes where it cannot know.
func mayHoldVolume(l *layer) func(dir string) bool {
	const mostPaths = 10_000
	paths := map[string]bool{}
	for _, text := range l.texts {
		if lower := strings.ToLower(text); !strings.Contains(lower, "volum") && !strings.Contains(lower, "mount") {
			continue
		}
		for word := range words(text) {
			if path.IsAbs(word) && len(paths) < mostPaths {
				paths[path.Clean(word)] = true
			}
		}
	}
	return func(dir string) bool {
		if l.stopped || len(paths) == mostPaths || len(dir) > maxMessage {
			return true
		}
		for ; len(dir) > 1; dir = path.Dir(dir) {
			if paths[dir] {
				return true
			}
		}
		return false
	}
}
