package userdata

import (
	"iter"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Bounds on the work of comparing names, and of searching scripts for them.
const (
	mostReferences = 100
	mostOwners     = 10
)

// checkUserReferences warns of a user whose name seems a slip. On the machine it
// can do no more, since a directory may have users that no configuration names.
// A preview also warns of a volume's owner whom nothing seems to create.
func (c *Config) checkUserReferences(d *decoder, input *Input) {
	accounts := []string{"root"}
	for _, account := range c.accounts {
		accounts = append(accounts, account.Name)
	}
	known := map[string]bool{}
	for _, name := range slices.Concat(accounts, input.Image.Users) {
		known[name] = true
	}
	slipped := func(user *string) bool {
		hint := yamltree.DidYouMean(*user, accounts[:min(len(accounts), mostReferences)])
		if hint == "" || known[*user] {
			return false
		}
		d.Warnf(d.places[user], yamltree.CodeUnknownName, "users has no %s%s", *user, hint)
		return true
	}
	l := &c.Landfall
	for i := range l.Volumes {
		owner := &l.Volumes[i].Owner
		name, _, _ := strings.Cut(*owner, ":")
		if !slipped(owner) && input.Preview && i < mostOwners && !known[name] && !c.mayHaveUser(name) {
			d.Warnf(d.places[owner], yamltree.CodeUnknownName,
				"nothing here creates the user %s; add it to users, give a uid, or check with --root if the image has it", name)
		}
	}
	for i := range l.Steps {
		slipped(&l.Steps[i].User)
	}
	for i := range l.Teardown {
		slipped(&l.Teardown[i].User)
	}
	for i := range l.Checks {
		slipped(&l.Checks[i].User)
	}
}

// mayHaveUser reports whether name is a number, a user of most images, or one
// that a package or a command may create.
func (c *Config) mayHaveUser(name string) bool {
	usual := strings.Fields("nobody daemon bin sys adm mail backup www-data")
	if strings.Trim(name, "0123456789") == "" || slices.Contains(usual, name) {
		return true
	}
	if slices.ContainsFunc(c.Packages, func(p Package) bool { return len(name) > 3 && strings.HasPrefix(p.Name, name) }) {
		return true
	}
	commands := slices.Concat(c.BootCmd, c.RunCmd)
	for _, step := range c.Landfall.Steps {
		commands = append(commands, step.Run)
	}
	for _, script := range slices.Concat(c.Boothooks, c.Scripts) {
		commands = append(commands, Command{Script: script.Content})
	}
	return slices.ContainsFunc(commands, func(command Command) bool {
		text := command.Script + strings.Join(command.Argv, " ")
		if strings.Contains(text, "useradd") || strings.Contains(text, "adduser") {
			for word := range words(text) {
				if word == name {
					return true
				}
			}
		}
		return false
	})
}

// words yields the names and paths in text.
func words(text string) iter.Seq[string] {
	return strings.FieldsFuncSeq(text, func(r rune) bool { return !yamltree.IsAlphanumeric(r) && !strings.ContainsRune("_-./", r) })
}
