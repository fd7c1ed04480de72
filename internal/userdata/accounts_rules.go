package userdata

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// defaultUser is the entry of users that stands for the distribution's user.
const defaultUser = "default"

func (u *Users) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	var entries []*yamltree.Node
	var places []yamltree.Place
	add := func(entry *yamltree.Node, at yamltree.Place) {
		for _, piece := range d.pieces(entry, field{traits: []string{"commas"}}, at) {
			entries, places = append(entries, piece), append(places, at)
		}
	}
	for _, p := range n.Pairs {
		name := yamltree.TextNode(p.Position, p.Key)
		if p.Value.Kind == yamltree.Mapping {
			add(p.Value.With("name", name), at.Child(p.Key, p.Position))
		} else if wanted, _ := p.Value.Boolean(); wanted {
			add(name, at.Child(p.Key, p.Position))
		}
	}
	if n.Kind == yamltree.Mapping && n.Get("name").Is(yamltree.Scalar) && !n.Get("name").IsBoolean() {
		d.wrongType(n, at, "a list, with '- ' before each entry")
		return
	}
	if n.Kind != yamltree.Mapping {
		for i, item := range n.Elements() {
			for _, entry := range item.Elements() {
				add(entry, at.Item(i, entry.Position))
			}
		}
	}
	*u = make(Users, len(entries))
	for i, entry := range entries {
		d.into(&(*u)[i], entry, places[i])
	}
}

func (*Users) schema() schema {
	user := schemaFor[User]()
	return schema{
		"type":                 []string{"array", "object", "string"},
		"items":                anyOf(user, listOf(textSchema())),
		"additionalProperties": ofType("object", "boolean"),
	}
}

func (u *User) finish(d *decoder) {
	u.Name = strings.TrimSpace(u.Name)
	d.checkAccountName(u.Name, d.places[&u.Name])
	if u.Home != "" {
		if !path.IsAbs(u.Home) {
			d.invalid(&u.Home, "must be an absolute path")
		}
		u.Home = path.Clean(u.Home)
	}
	if _, err := strconv.Atoi(u.Inactive); err != nil && u.Inactive != "" {
		d.Warnf(d.places[&u.Inactive], yamltree.CodeBadValue, "is not a number of days, and is ignored")
		u.Inactive = ""
	}
	for _, hash := range []*string{&u.Passwd, &u.HashedPasswd} {
		if *hash != "" && !strings.ContainsAny((*hash)[:1], "$!*") && len(*hash) != len("DES.is.13long") {
			d.Warnf(d.places[hash], yamltree.CodeBadValue, "is not a password hash; make one with mkpasswd, or use plain_text_passwd")
		}
	}
}

// checkAccountName refuses what would be an option, a path or a second field
// in the tools and files that get the name.
func (d *decoder) checkAccountName(name string, at yamltree.Place) {
	unsafe := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(":,/", r) }
	if strings.Trim(name, ".") == "" || name[0] == '-' || strings.ContainsFunc(name, unsafe) {
		d.refuse(at, yamltree.CodeBadValue, "a user or group name cannot be empty, start with a dash, or hold a space, colon, comma or slash")
	}
}

func (names *Names) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	var all []string
	for _, item := range n.Elements() {
		for _, p := range item.Pairs {
			all = append(all, p.Key)
		}
		if item.Kind != yamltree.Mapping && !item.IsNull() {
			if text := d.text(item, at, field{}); d.spend(strings.Count(text, ","), at) {
				all = append(all, yamltree.SplitAt(text, ",")...)
			}
		}
	}
	for _, name := range all {
		d.checkAccountName(name, at)
	}
	*names = unique(all)
}

func (*Names) schema() schema { return anyOf(oneOrListOf(textSchema()), ofType("object")) }

func unique(all []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(all, func(name string) bool {
		repeated := seen[name]
		seen[name] = true
		return repeated
	})
}

func (r *Rules) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	for _, item := range n.Elements() {
		on, isBoolean := item.Boolean()
		switch {
		case isBoolean && on:
			// Not an error, which would cost the user and their keys.
			d.Warnf(at, yamltree.CodeBadValue, "true is not a rule, and is ignored; write one, such as 'ALL=(ALL) NOPASSWD:ALL'")
			delete(d.given, r)
		case item.Kind == yamltree.Mapping && len(item.Pairs) == 1 && item.Pairs[0].Value.Is(yamltree.Scalar):
			d.Warnf(at, yamltree.CodeBadValue, "YAML reads a rule with ': ' in it as a mapping, which cloud-init cannot use; put it in quotes")
			*r = append(*r, item.Pairs[0].Key+": "+item.Pairs[0].Value.Text)
		case !isBoolean && !item.IsNull():
			if rule := strings.TrimSpace(d.text(item, at, field{})); rule != "" {
				*r = append(*r, rule)
			}
		}
	}
}

func (*Rules) schema() schema {
	return anyOf(oneOrListOf(ofType("string", "null")), schema{"const": false})
}

func (g *Groups) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	index := map[string]int{}
	add := func(name string, members Names) {
		if _, known := index[name]; !known {
			index[name] = len(*g)
			*g = append(*g, Group{Name: name})
		}
		group := &(*g)[index[name]]
		group.Members = append(group.Members, members...)
	}
	for i, item := range n.Elements() {
		itemAt := at.Item(i, item.Position)
		for _, p := range item.Pairs {
			var members Names
			d.checkAccountName(p.Key, itemAt)
			d.into(&members, p.Value, itemAt.Child(p.Key, p.Position))
			add(p.Key, members)
		}
		if item.Kind != yamltree.Mapping {
			var names Names
			d.into(&names, item, itemAt)
			for _, name := range names {
				add(name, nil)
			}
		}
	}
	for i := range *g {
		(*g)[i].Members = unique((*g)[i].Members)
	}
}

func (*Groups) schema() schema {
	return oneOrListOf(anyOf(textSchema(), mapOf(oneOrListOf(textSchema()))))
}

func (p *Password) finish(d *decoder) {
	d.checkAccountName(p.Name, d.places[&p.Name])
	if p.Password == "" && p.Type != "RANDOM" {
		d.refuse(d.places[&p.Password], yamltree.CodeMissingKey, "is required unless the type is RANDOM")
	}
}

func (c *Chpasswd) finish(d *decoder) {
	for i, text := range c.List {
		if !d.spend(strings.Count(text, "\n"), d.places[&c.List[i]]) {
			return
		}
		for _, line := range yamltree.SplitAt(text, "\n") {
			name, password, ok := strings.Cut(line, ":")
			if !ok {
				d.invalid(&c.List[i], "each line must be NAME:PASSWORD")
				continue
			}
			d.checkAccountName(name, d.places[&c.List[i]])
			c.Users = append(c.Users, listedPassword(name, password))
		}
	}
}

func listedPassword(name, password string) Password {
	parts := strings.Split(password, "$")
	switch {
	case password == "R" || password == "RANDOM":
		return Password{Name: name, Type: "RANDOM"}
	case len(parts) >= 4 && parts[0] == "" && !strings.Contains(password, ":") &&
		slices.Contains([]string{"1", "2a", "2b", "2y", "5", "6", "y"}, parts[1]):
		return Password{Name: name, Password: password, Type: "hash"}
	}
	return Password{Name: name, Password: password, Type: "text"}
}

func (a *AccountKeys) check(d *decoder) {
	if d.given[&a.NoSSHFingerprints] && !a.NoSSHFingerprints {
		d.Warnf(d.places[&a.NoSSHFingerprints], yamltree.CodeUnsupported, "the fingerprints of authorized keys are never printed")
	}
}

// resolveAccounts follows cloud-init: of several entries for one name the first
// to give a key wins, and the default user's own settings come last.
func (c *Config) resolveAccounts(d *decoder) {
	var names []string
	entries := map[string][]*User{}
	add := func(name string, users ...*User) {
		if entries[name] == nil {
			names = append(names, name)
		}
		entries[name] = append(entries[name], users...)
	}
	for i := range c.Users {
		if c.Users[i].Name != defaultUser {
			add(c.Users[i].Name, &c.Users[i])
		}
	}
	defaultName, settings := c.defaultUserEntries(d)
	if defaultName != "" {
		add(defaultName, settings...)
	}
	for _, name := range names {
		account := d.combine(entries[name])
		account.Name, account.Default = name, name == defaultName
		if account.Default {
			account.Groups = unique(slices.Concat(d.combine(entries[name][:len(entries[name])-len(settings)]).Groups, d.combine(settings).Groups))
		}
		if name == "root" {
			account.Home = cmp.Or(account.Home, "/root")
		}
		account.Home = cmp.Or(account.Home, "/home/"+name)
		c.accounts = append(c.accounts, account)
	}
	if defaultName == "" && c.Password != "" {
		d.Warnf(d.places[&c.Password], yamltree.CodeNoEffect, "is for the default user, and there is none; add 'default' to users")
	}
}

// defaultUserEntries returns the default user's name, or "" if it is not wanted,
// and the entries that describe it in falling order of precedence.
func (c *Config) defaultUserEntries(d *decoder) (name string, entries []*User) {
	for i := range c.Users {
		if c.Users[i].Name == defaultUser {
			entries = append(entries, &c.Users[i])
		}
	}
	if entries == nil && c.User == nil {
		return "", nil
	}
	for _, user := range []*User{c.User, c.SystemInfo.DefaultUser} {
		if user == nil {
			continue
		}
		entries = append(entries, user)
		if d.given[&user.Name] {
			name = cmp.Or(name, user.Name)
		}
	}
	return name, entries
}

// combine takes each key from the first entry that gives it.
func (d *decoder) combine(entries []*User) User {
	if len(entries) == 0 {
		return User{}
	}
	result := *entries[0]
	for _, f := range d.fieldsOf(reflect.TypeFor[User]()) {
		if !f.stored() {
			continue
		}
		for _, entry := range entries {
			if value := reflect.ValueOf(entry).Elem().FieldByIndex(f.index); d.given[value.Addr().Interface()] {
				reflect.ValueOf(&result).Elem().FieldByIndex(f.index).Set(value)
				break
			}
		}
	}
	return result
}
