package module

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// Planner is what a module decides from.
type Planner struct {
	*userdata.Config
	Env     Env
	Omitted map[string]bool
}

// Family is a group of distributions that keep their files in the same places.
type Family int

// The families.
const (
	Debian Family = iota
	RedHat
	SUSE
)

// Family returns that of the machine's distribution.
func (p *Planner) Family() Family {
	switch {
	case p.Distro.Is("rhel", "fedora", "centos", "amzn", "azurelinux", "mariner"):
		return RedHat
	case p.Distro.Is("suse", "opensuse", "sles"):
		return SUSE
	}
	return Debian
}

// CommandsMention reports whether any of the user's commands or scripts has text.
func (p *Planner) CommandsMention(text string) bool {
	inCommand := func(command userdata.Command) bool {
		return strings.Contains(command.Script+strings.Join(command.Argv, " "), text)
	}
	inScript := func(script userdata.Script) bool { return strings.Contains(script.Content, text) }
	return slices.ContainsFunc(slices.Concat(p.BootCmd, p.RunCmd), inCommand) || slices.ContainsFunc(slices.Concat(p.Boothooks, p.Scripts), inScript)
}

// DefaultUser returns the account that gets the platform's keys.
func (p *Planner) DefaultUser() (userdata.User, bool) {
	for _, user := range p.Accounts() {
		if user.Default {
			return user, true
		}
	}
	return userdata.User{}, false
}

// Makes reports whether users_groups makes a user or group of that name.
func (p *Planner) Makes(name string) bool {
	if name == "" || name == "root" {
		return false
	}
	return slices.ContainsFunc(p.Groups, func(group userdata.Group) bool { return group.Name == name }) ||
		slices.ContainsFunc(p.Accounts(), func(user userdata.User) bool {
			return user.Name == name || user.PrimaryGroup == name || slices.Contains(user.Groups, name)
		})
}
