// Package accounts owns the modules for users, groups, passwords and sudo rules.
package accounts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Users creates users and groups.
var Users = module.Module{
	Name:  "users_groups",
	List:  module.InitList,
	Keys:  "users user groups",
	Check: checkUsers,
	Plan:  planUsers,
}

func planUsers(p *module.Planner) []module.Job {
	users := slices.DeleteFunc(slices.Clone(p.Accounts()), func(user userdata.User) bool { return user.SnapUser != "" })
	if len(users) == 0 && len(p.Groups) == 0 {
		return nil
	}
	names := module.Mapped(users, func(user userdata.User) string { return "user " + user.Name })
	names = append(names, module.Mapped(p.Groups, func(group userdata.Group) string { return "group " + group.Name })...)

	run := func(ctx context.Context, m *module.Machine) error {
		var errs []error
		ids := idsFromHomes(m, users)
		// Those whose ids their homes decide go first, before another takes them.
		for _, user := range users {
			if id, ok := ids[user.Name]; ok && id.gid != 0 {
				errs = append(errs, addGroup(ctx, m, user.Name, "--gid", strconv.Itoa(id.gid)))
			}
		}
		for _, group := range p.Groups {
			errs = append(errs, addGroup(ctx, m, group.Name))
		}
		for _, first := range []bool{true, false} {
			for _, user := range users {
				if id, ok := ids[user.Name]; ok == first {
					errs = append(errs, setUpUser(ctx, m, user, id.uid))
				}
			}
		}
		for _, group := range p.Groups {
			errs = append(errs, addMembers(ctx, m, group))
		}
		return errors.Join(append(errs, writeSudoRules(ctx, m, users), writeDoasRules(m, users))...)
	}
	return []module.Job{{Summary: "create " + module.Listed(names), Input: []any{users, p.Groups}, Run: run}}
}

// homeIDs are the ids for a new account. Zero leaves one to useradd.
type homeIDs struct{ uid, gid int }

// idsFromHomes gives new accounts the ids that own their homes on a volume,
// where those are free and were not asked for otherwise.
func idsFromHomes(m *module.Machine, users []userdata.User) map[string]homeIDs {
	ids := map[string]homeIDs{}
	taken := map[int]bool{}
	for _, user := range users {
		if user.UID != nil {
			taken[*user.UID] = true
		}
	}
	for _, user := range users {
		if user.UID != nil || m.Env.VolumeOf(user.Home).Name == "" || module.HasLocalUser(m.FS(), user.Name) {
			continue
		}
		uid, gid, ok := m.Env.HomeOwner(user.Home)
		if !ok || taken[uid] || !m.IsFreeUID(uid) {
			continue
		}
		if user.PrimaryGroup != "" || user.NoUserGroup || !m.IsFreeGID(gid) {
			gid = 0
		}
		ids[user.Name], taken[uid] = homeIDs{uid, gid}, true
	}
	return ids
}

func addGroup(ctx context.Context, m *module.Machine, name string, options ...string) error {
	if _, exists := host.LookupGroup(ctx, m.FS(), name); exists {
		return nil
	}
	return m.Run(ctx, slices.Concat([]string{"groupadd"}, options, []string{"--", name})...)
}

func addMembers(ctx context.Context, m *module.Machine, group userdata.Group) error {
	var errs []error
	for _, member := range group.Members {
		if _, ok := m.Account(ctx, member); !ok {
			m.Warnf("group_member_missing", "%s is not in group %s, because there is no such user", member, group.Name)
			continue
		}
		errs = append(errs, m.Run(ctx, "usermod", "--append", "--groups", group.Name, "--", member))
	}
	return errors.Join(errs...)
}

func setUpUser(ctx context.Context, m *module.Machine, user userdata.User, uid int) error {
	// useradd changes several files and then fills the home, so a note says that
	// an account may be half made.
	note := "creating-" + user.Name
	if home, _ := m.Deed(note); home != "" {
		if err := undoUser(ctx, m, user, strings.TrimSpace(home)); err != nil {
			return err
		}
	}
	if _, exists := m.Account(ctx, user.Name); exists {
		return setUserPassword(ctx, m, user, false)
	}

	makeHome := !user.NoCreateHome && !user.System && m.Env.VolumeOf(user.Home).Name == ""
	newHome := "\n"
	if makeHome && !m.Exists(user.Home) {
		newHome = user.Home + "\n"
	}
	if err := m.RecordDeed(note, newHome); err != nil {
		return err
	}
	if err := addUser(ctx, m, user, uid, makeHome); err != nil {
		// After a clean refusal, an account of this name would be someone else's work.
		if ctx.Err() == nil && !module.HasLocalUser(m.FS(), user.Name) {
			err = errors.Join(err, m.RecordDeed(note, ""))
		}
		return fmt.Errorf("cannot create user %s: %w", user.Name, err)
	}
	// Finished even if the agent is stopping, so that the account need not be taken back.
	finish, cancel := outliving(ctx)
	defer cancel()
	err := setUserPassword(finish, m, user, true)
	if finish.Err() != nil {
		return err
	}
	return errors.Join(err, m.RecordDeed(note, ""))
}

// outliving returns a context that ends a moment after ctx.
func outliving(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(2*time.Second, cancel) })
	return later, func() { stop(); cancel() }
}

// undoUser takes back a useradd that was cut short. A home that it had begun is
// put aside, not deleted, in case anything else is there by now.
func undoUser(ctx context.Context, m *module.Machine, user userdata.User, newHome string) error {
	if module.HasLocalUser(m.FS(), user.Name) {
		if err := m.Run(ctx, "userdel", "--", user.Name); err != nil {
			return err
		}
	}
	if newHome != "" && m.Env.VolumeOf(newHome).Name == "" && m.Exists(newHome) && os.Remove(m.Path(newHome)) != nil {
		aside := fmt.Sprintf("%s.unfinished-%d", newHome, os.Getpid())
		if err := os.Rename(m.Path(newHome), m.Path(aside)); err != nil {
			return err
		}
		m.Logf("the half-made home of %s is now %s", user.Name, aside)
	}
	return nil
}

func addUser(ctx context.Context, m *module.Machine, user userdata.User, uid int, makeHome bool) error {
	if user.CreateGroups {
		for _, group := range append(slices.Clone(user.Groups), user.PrimaryGroup) {
			if _, err := m.GIDOf(ctx, group); err == nil || group == "" {
				continue
			}
			if err := addGroup(ctx, m, group); err != nil {
				return err
			}
		}
	}
	// useradd would refuse to make the user's own group a second time.
	if user.PrimaryGroup == "" && !user.NoUserGroup && module.HasLocalGroup(m.FS(), user.Name) {
		user.PrimaryGroup = user.Name
	}
	if uid != 0 {
		user.UID = &uid
	}
	if makeHome {
		// Older versions of useradd make only the last directory.
		if err := m.MakeDir(path.Dir(user.Home), 0o755, nil); err != nil {
			return err
		}
	}
	var err error
	if user.Shell, err = firstShell(m, user); err != nil {
		return err
	}
	return m.Run(ctx, useraddArgs(user, makeHome)...)
}

// expiryDate drops the time of a YAML timestamp, which useradd refuses.
func expiryDate(text string) string {
	if n := len(time.DateOnly); len(text) > n && text[4] == '-' && strings.ContainsAny(text[n:n+1], "Tt ") {
		return text[:n]
	}
	return text
}

func useraddArgs(user userdata.User, makeHome bool) []string {
	args := []string{"useradd"}
	option := func(name, value string) {
		if value != "" {
			args = append(args, name, value)
		}
	}
	flag := func(name string, set bool) {
		if set {
			args = append(args, name)
		}
	}
	if user.UID != nil {
		option("--uid", strconv.Itoa(*user.UID))
	}
	option("--gid", user.PrimaryGroup)
	option("--groups", strings.Join(user.Groups, ","))
	option("--comment", strings.ReplaceAll(user.Gecos, ":", " ")) // which separates the fields of /etc/passwd
	option("--home-dir", user.Home)
	option("--shell", user.Shell)
	option("--expiredate", expiryDate(user.ExpireDate))
	option("--inactive", user.Inactive)
	option("--selinux-user", user.SELinuxUser)
	flag("--system", user.System)
	flag("--no-user-group", user.NoUserGroup)
	flag("--no-log-init", user.NoLogInit)
	flag("--create-home", makeHome)
	flag("--no-create-home", !makeHome)
	return append(args, "--", user.Name)
}

// setUserPassword applies the passwords and lock_passwd of an entry of users.
func setUserPassword(ctx context.Context, m *module.Machine, user userdata.User, isNew bool) error {
	var err error
	switch {
	case user.HashedPasswd != "":
		err = chpasswd(ctx, m, true, user.Name+":"+user.HashedPasswd)
	case user.PlainTextPasswd != "":
		err = chpasswd(ctx, m, false, user.Name+":"+user.PlainTextPasswd)
	case user.Passwd != "" && isNew:
		err = chpasswd(ctx, m, true, user.Name+":"+user.Passwd)
	case user.Passwd != "":
		m.Logf("passwd is not applied to %s, who exists already: hashed_passwd would be", user.Name)
	}
	hash, isLocal := m.PasswordHash(user.Name)
	if err != nil || !isLocal {
		return err
	}
	switch locked := strings.HasPrefix(hash, "!"); {
	case user.LockPasswd && !locked:
		return m.Run(ctx, "usermod", "--lock", "--", user.Name)
	case !user.LockPasswd && locked && strings.Trim(hash, "!*") != "":
		// Never without a password, which would let anyone in.
		return m.Run(ctx, "usermod", "--unlock", "--", user.Name)
	}
	return nil
}

func checkUsers(c *module.Checker) {
	for i := range c.Users {
		checkUser(c, &c.Users[i], c.Users[i].Name)
	}
	if user, ok := c.DefaultUser(); ok && c.User != nil {
		checkUser(c, c.User, user.Name)
	}
	for _, group := range c.Groups {
		for _, member := range group.Members {
			if !c.MayBeUser(member) {
				c.UnknownName(&c.Groups, "nothing here creates %s, a member of %s; %s", member, group.Name, module.CreateIt)
			}
		}
	}
}

func checkUser(c *module.Checker, user *userdata.User, name string) {
	for i, rule := range user.Sudo {
		if fault := sudoRuleFault(rule); fault != "" {
			c.BadValue(&user.Sudo, "rule %d will be left out: %s", i+1, fault)
		}
	}
	if i := slices.IndexFunc(user.Doas, func(rule string) bool { return doasSubject(rule) != name }); i >= 0 && name != "default" {
		c.BadValue(&user.Doas, "rule %d must permit or deny %s", i+1, name)
	}
	if wantsLogin(*user) && !c.Search("shell "+user.Shell, func() bool { return mayHaveShell(c, shellOf(*user)) }) {
		c.UnknownName(&user.Shell, "nothing here installs %s; add it to packages, or check with --root if the image has it", shellOf(*user))
	}
	if date := expiryDate(user.ExpireDate); strings.Trim(date, "-0123456789") != "" || strings.Count(date, "-") == 2 {
		if _, err := time.Parse("2006-1-2", date); err != nil {
			c.BadValue(&user.ExpireDate, "must be a date such as 2040-12-31, or useradd may refuse the user")
		}
	}
	ssh.CheckKeys(c, user.SSHAuthorizedKeys)
}
