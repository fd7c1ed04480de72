package accounts

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Shells sets the login shells that packages have brought.
var Shells = module.Module{Name: "users_groups", Plan: planShells}

// LastShells sets the login shells that scripts have brought.
var LastShells = module.Module{Name: "users_groups", Plan: planLastShells}

// sshd refuses a user whose shell is missing, as it is until a package or a script
// has installed it. Such a user has a stand-in until then, which a file names: it
// holds for the account, and so outlasts the instance.

func standInFile(user string) string { return "stand-in-shell-" + user }

func shellOf(user userdata.User) string {
	if user.Shell == "" || path.IsAbs(user.Shell) {
		return user.Shell
	}
	return path.Join("/bin", path.Base(user.Shell))
}

// wantsLogin is false without a shell, and for one that is meant to refuse logins.
func wantsLogin(user userdata.User) bool {
	return !slices.Contains([]string{".", "nologin", "false", "true", "null"}, path.Base(user.Shell))
}

// mayHaveStandIn reports whether an ordinary shell gives a user no more than was
// meant. One that is not known may be there to restrict, as git-shell is.
func mayHaveStandIn(user userdata.User) bool {
	general := strings.Fields("sh ash bash csh dash elvish fish ksh mksh nu pwsh tcsh xonsh zsh")
	return slices.Contains(general, path.Base(user.Shell)) || slices.ContainsFunc(user.Sudo, isUsualSudoRule)
}

// firstShell returns the shell that a new account gets.
func firstShell(m *module.Machine, user userdata.User) (string, error) {
	if !wantsLogin(user) || m.Exists(shellOf(user)) || !mayHaveStandIn(user) {
		return shellOf(user), nil
	}
	standIn := "/bin/bash"
	if !m.Exists(standIn) {
		standIn = "/bin/sh"
	}
	return standIn, m.Save(standInFile(user.Name), standIn)
}

func usersWithoutShell(p *module.Planner) []userdata.User {
	return slices.DeleteFunc(slices.Clone(p.Accounts()), func(user userdata.User) bool {
		return p.Env.Root == nil || !wantsLogin(user) || p.Env.Has(shellOf(user)) && !p.Env.Has(path.Join(module.StateDir, standInFile(user.Name)))
	})
}

// planShells gives users the shells that packages have brought, for the scripts.
func planShells(p *module.Planner) []module.Job {
	if len(p.Packages) == 0 {
		return nil
	}
	return shellsJob("shells", usersWithoutShell(p), false)
}

// planLastShells does the same after the scripts, and says what is still missing.
func planLastShells(p *module.Planner) []module.Job {
	return shellsJob("last-shells", usersWithoutShell(p), true)
}

func shellsJob(part string, users []userdata.User, warn bool) []module.Job {
	if len(users) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		var errs []error
		for _, user := range users {
			errs = append(errs, giveShell(ctx, m, user, warn))
		}
		return errors.Join(errs...)
	}
	names := module.Mapped(users, func(user userdata.User) string { return user.Name })
	return []module.Job{{Part: part, Summary: "set the shell of " + module.Listed(names) + ", if it is installed by now", Run: run}}
}

func giveShell(ctx context.Context, m *module.Machine, user userdata.User, warn bool) error {
	wanted, file := shellOf(user), standInFile(user.Name)
	current, exists := m.Account(ctx, user.Name)
	hasStandIn := exists && current.Shell != "" && current.Shell == m.Saved(file)
	const missing = "the shell %s of %s is not installed, so %s; add it to packages, or correct the path"
	switch installed := m.Exists(wanted); {
	case installed && hasStandIn:
		if err := m.Run(ctx, "usermod", "--shell", wanted, "--", user.Name); err != nil {
			return err
		}
	case !installed && warn && hasStandIn:
		m.Warnf("shell_missing", missing, wanted, user.Name, "it is "+current.Shell)
	case !installed && warn && current.Shell == wanted:
		m.Warnf("shell_missing", missing, wanted, user.Name, user.Name+" cannot log in")
	}
	return nil
}

func mayHaveShell(c *module.Checker, shell string) bool {
	name := path.Base(shell)
	usual := slices.Contains([]string{"/bin", "/usr/bin"}, path.Dir(shell)) && slices.Contains([]string{"sh", "bash", "rbash"}, name)
	_, written := files.Written(c.Planner, shell)
	return c.Env.Has(shell) || c.Env.Root == nil && usual || written || c.CommandsMention(name) ||
		slices.ContainsFunc(c.Packages, func(pkg userdata.Package) bool {
			return strings.HasPrefix(name, pkg.Name) || strings.Contains(pkg.Name, name)
		})
}
