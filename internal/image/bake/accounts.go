package bake

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/modules/module"
)

// accountLoan is the users and groups that were made for the bake, as they were made.
type accountLoan struct {
	users  []user.User
	groups []user.Group
	// memberships and homes are by user. homes has what was in each that was made.
	memberships map[string][]string
	homes       map[string]map[string]fileState
}

func groupsOf(name string) (names []string) {
	for _, group := range host.Groups(os.DirFS("/")) {
		if slices.Contains(group.List, name) {
			names = append(names, group.Name)
		}
	}
	return names
}

func (l *loans) LendAccounts(do func() error) error {
	root := os.DirFS("/")
	users, groups := host.Users(root), host.Groups(root)
	err := l.Lend([]string{"/etc/sudoers", "/etc/sudoers.d", "/etc/doas.conf"}, do)
	made := &accountLoan{memberships: map[string][]string{}, homes: map[string]map[string]fileState{}}
	made.users = slices.DeleteFunc(host.Users(root), func(u user.User) bool {
		return slices.ContainsFunc(users, func(old user.User) bool { return old.Name == u.Name })
	})
	made.groups = slices.DeleteFunc(host.Groups(root), func(g user.Group) bool {
		return slices.ContainsFunc(groups, func(old user.Group) bool { return old.Name == g.Name })
	})
	for _, u := range made.users {
		made.memberships[u.Name] = groupsOf(u.Name)
		if info, statErr := os.Stat(u.Home); statErr == nil && module.OwnerOf(info).UID == u.Uid && holdsOnlySkeleton(u.Home) {
			files, snapshotErr := snapshot([]string{u.Home})
			made.homes[u.Name], err = files, errors.Join(err, snapshotErr)
		}
	}
	l.accounts = made
	return err
}

// takeBack removes the accounts, and records what the steps have left for them.
func (a *accountLoan) takeBack(ctx context.Context, began time.Time) error {
	for _, u := range a.users {
		if files := a.homes[u.Name]; files != nil && isAsMade(u.Home, files) {
			if err := os.RemoveAll(u.Home); err != nil {
				return err
			}
		}
		_ = os.Remove("/var/spool/mail/" + u.Name) // only some distributions make one
	}
	changes, err := changesSince(began)
	if err != nil {
		return err
	}
	var granted []string
	var errs []error
	for _, u := range a.users {
		now, found := host.LookupUser(ctx, os.DirFS("/"), u.Name)
		if !found {
			continue
		}
		left := modules.ImageAccount{Name: module.Digest(u.Name), UID: now.Uid, GID: now.Gid}
		left.Groups = slices.DeleteFunc(groupsOf(u.Name), func(group string) bool { return slices.Contains(a.memberships[u.Name], group) })
		if granted = append(granted, left.Groups...); now.Shell != u.Shell {
			left.Shell = now.Shell
		}
		errs = append(errs, record(left, a.treesOf(now, changes)), host.Run(ctx, "userdel", "--force", "--", u.Name))
	}
	for _, group := range a.groups {
		isOwn := slices.ContainsFunc(a.users, func(u user.User) bool { return u.Name == group.Name })
		needed := !isOwn && (slices.Contains(granted, group.Name) || isNeeded(group, changes))
		if !needed && module.HasLocalGroup(os.DirFS("/"), group.Name) {
			errs = append(errs, host.Run(ctx, "groupdel", "--force", "--", group.Name))
		}
	}
	// The tools keep the version before their last change.
	for _, name := range []string{"passwd", "shadow", "group", "gshadow", "subuid", "subgid"} {
		if text, err := os.ReadFile("/etc/" + name); err == nil && exists("/etc/"+name+"-") {
			errs = append(errs, os.WriteFile("/etc/"+name+"-", text, 0o600))
		}
	}
	return errors.Join(errs...)
}

// holdsOnlySkeleton tells a new home from one that an earlier bake has filled.
func holdsOnlySkeleton(home string) bool {
	return filepath.WalkDir(home, func(path string, _ os.DirEntry, err error) error {
		if path == home || err != nil {
			return err
		}
		original, _ := stateOf("/etc/skel" + strings.TrimPrefix(path, home))
		if now, err := stateOf(path); err != nil || !original.exists || now.text != original.text {
			return os.ErrExist
		}
		return nil
	}) == nil
}

func isAsMade(home string, files map[string]fileState) bool {
	return filepath.WalkDir(home, func(path string, _ os.DirEntry, err error) error {
		if _, known := files[path]; err == nil && known {
			if now, err := stateOf(path); err == nil && now == files[path] {
				return nil
			}
		}
		return os.ErrExist
	}) == nil
}

// treesOf returns the outermost files that belong to a user, or to a group that goes with it.
func (a *accountLoan) treesOf(u user.User, changes []change) (trees []string) {
	ownGroup := slices.ContainsFunc(a.groups, func(group user.Group) bool { return group.Name == u.Name })
	for _, c := range changes {
		if (c.uid == u.Uid || ownGroup && c.gid == u.Gid) && (len(trees) == 0 || !module.IsUnder(c.path, trees[len(trees)-1])) {
			trees = append(trees, c.path)
		}
	}
	return trees
}

func record(account modules.ImageAccount, trees []string) error {
	if len(trees) == 0 && len(account.Groups) == 0 && account.Shell == "" {
		return nil
	}
	return modules.UpdateImage(func(image *modules.Image) {
		if i := slices.IndexFunc(image.Accounts, func(old modules.ImageAccount) bool { return old.Name == account.Name }); i >= 0 {
			old := image.Accounts[i]
			account.Groups, account.Shell = slices.Concat(old.Groups, account.Groups), cmp.Or(account.Shell, old.Shell)
			image.Accounts = slices.Delete(image.Accounts, i, i+1)
		}
		image.Accounts = append(image.Accounts, account)
		all := slices.Compact(slices.Sorted(slices.Values(append(image.Owned, trees...))))
		image.Owned = slices.DeleteFunc(slices.Clone(all), func(tree string) bool {
			return slices.ContainsFunc(all, func(other string) bool { return other != tree && module.IsUnder(tree, other) })
		})
	})
}

// isNeeded reports whether a group has files, or is one that a package would have made had
// it not been there, as docker is.
func isNeeded(group user.Group, changes []change) bool {
	makes := regexp.MustCompile(`(?m)(addgroup|groupadd|^g)\s.*\b` + regexp.QuoteMeta(group.Name) + `\b`)
	return slices.ContainsFunc(changes, func(c change) bool {
		switch dir := filepath.Dir(c.path); {
		case c.gid == group.Gid:
			return true
		case dir == "/usr/lib/sysusers.d", dir == "/var/lib/dpkg/info" && slices.Contains([]string{".preinst", ".postinst"}, filepath.Ext(c.path)):
			text, _ := os.ReadFile(c.path)
			return makes.Match(text)
		default: // rpm's scripts are in its database
			return dir == "/usr/lib/sysimage/rpm" || dir == "/var/lib/rpm"
		}
	})
}
