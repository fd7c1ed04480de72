package module

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// Checker is what a module's check decides from, and where it reports.
type Checker struct {
	*Planner
	*userdata.Report
	// searched holds the answers of search.
	searched map[string]bool
}

// Search reports whether something may exist. Finding out can read every command, so
// each name is asked about once, and past the first few all are given the benefit.
func (c *Checker) Search(name string, find func() bool) bool {
	const most = 20
	found, known := c.searched[name]
	if !known && len(c.searched) < most {
		found, known = find(), true
		if c.searched == nil {
			c.searched = map[string]bool{}
		}
		c.searched[name] = found
	}
	return found || !known
}

// CreateIt is the cure for an account that nothing makes.
const CreateIt = "add it to users or groups, or check with --root if the image has it"

// MayBeUser reports whether the image or the configuration may bring a user.
func (c *Checker) MayBeUser(name string) bool {
	return name == "root" || c.Search("user "+name, func() bool { return c.findUser(name) })
}

func (c *Checker) findUser(name string) bool {
	return slices.ContainsFunc(c.Accounts(), func(user userdata.User) bool { return user.Name == name }) ||
		HasLocalUser(c.Env.Root, name) || c.MayHaveUser(name)
}

// MayBeGroup is MayBeUser for a group.
func (c *Checker) MayBeGroup(name string) bool {
	return name == "root" || c.Search("group "+name, func() bool {
		usual := strings.Fields("nogroup users staff sudo wheel shadow tty disk syslog systemd-journal systemd-network")
		return c.Makes(name) || HasLocalGroup(c.Env.Root, name) || c.Env.Root == nil && slices.Contains(usual, name) || c.findUser(name) ||
			(c.CommandsMention("groupadd") || c.CommandsMention("addgroup")) && c.CommandsMention(name)
	})
}
