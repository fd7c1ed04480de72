package userdata

import (
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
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
func withLogins(image, user *yamltree.Node, onVolume func(home string) bool) *yamltree.Node {
	var logins []*yamltree.Node
	for _, entry := range userEntries(user.Get("users")) {
		if entry = soundLogin(entry, onVolume); len(authorizedKeys(entry)) > 0 {
			logins = append(logins, entry)
		}
	}
	if len(logins) > 0 {
		others := []*yamltree.Node{yamltree.TextNode(image.Position, defaultUser)}
		if image.Get("users") != nil {
			others = userEntries(image.Get("users"))
		}
		image = image.With("users", yamltree.ListNode(image.Position, append(logins, others...)...))
	}
	keys := authorizedKeys(user)
	if len(keys) > 0 {
		all := yamltree.ListNode(image.Position, append(authorizedKeys(image), keys...)...)
		image = image.Without("ssh-authorized-keys").With("ssh_authorized_keys", all)
	}
	renamed := soundLogin(user.Get("user"), onVolume)
	if renamed != nil && len(keys)+len(authorizedKeys(renamed)) > 0 {
		image = image.With("user", renamed)
	}
	if len(keys) > 0 && user.Get("disable_root").IsFalse() {
		image = image.With("disable_root", user.Get("disable_root"))
	}
	return image
}

func userEntries(users *yamltree.Node) []*yamltree.Node {
	entries := users.Elements()
	if users.Is(yamltree.Mapping) && !users.Get("name").Is(yamltree.Scalar) {
		entries = nil
		for _, p := range users.Pairs[:min(len(users.Pairs), maxLogins)] {
			if !p.Value.IsFalse() {
				entries = append(entries, p.Value.With("name", yamltree.TextNode(p.Position, p.Key)))
			}
		}
	}
	return entries[:min(len(entries), maxLogins)]
}

func authorizedKeys(n *yamltree.Node) []*yamltree.Node {
	keys := slices.Concat(n.Get("ssh_authorized_keys").Elements(), n.Get("ssh-authorized-keys").Elements())
	return slices.DeleteFunc(keys, func(key *yamltree.Node) bool { return key.Kind != yamltree.Scalar || key.IsNull() })
}

// soundLogin returns an entry of users without its keys at fault, or nil. The rest
// stays, since an account keeps the uid, home and groups that it was made with.
func soundLogin(entry *yamltree.Node, onVolume func(home string) bool) *yamltree.Node {
	if entry.IsNull() || entry.Kind == yamltree.List {
		return nil
	}
	if entry.Kind == yamltree.Scalar {
		entry = yamltree.MapNode(entry.Position).With("name", entry)
	}
	var account User
	d := newDecoder()
	d.into(&account, entry, yamltree.Place{})
	var faulty []string
	for _, e := range d.Errors() {
		key, _, _ := strings.Cut(strings.ReplaceAll(e.Key, "[", "."), ".")
		faulty = append(faulty, key)
	}
	home := account.Home
	if !path.IsAbs(home) {
		home = "/home/" + account.Name
	}
	if d.Stopped || slices.Contains(faulty, "name") || account.Name != "root" && onVolume(home) {
		return nil
	}
	// The package that was to bring another shell is not installed.
	if !slices.Contains([]string{".", "sh", "bash", "nologin", "false"}, path.Base(account.Shell)) {
		faulty = append(faulty, "shell")
	}
	return entry.Without(faulty...)
}

// mayHoldVolume returns a test of whether the layer may put a volume at or above
// a directory. It goes by the text, since the volume may be in the very part that
// does not parse, and says yes where it cannot know.
func mayHoldVolume(l *layers.Layer) func(dir string) bool {
	const mostPaths = 10_000
	paths := map[string]bool{}
	for _, text := range l.Texts {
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
		if l.Stopped || len(paths) == mostPaths || len(dir) > yamltree.MaxMessage {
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
