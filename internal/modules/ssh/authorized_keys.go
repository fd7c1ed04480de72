package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/sshfile"
)

// CheckKeys reports the entries that are not public keys.
func CheckKeys(c *module.Checker, keys []string) {
	_, bad := grant{Keys: keys}.parsed()
	for _, number := range bad {
		c.BadValue(&keys[number-1], `will be left out: it is not a line like "ssh-ed25519 AAAA..."`)
	}
}

// UsersKeys authorizes the keys of the entries of users.
var UsersKeys = module.Module{Name: "users_groups", Plan: planUsersKeys}

// redirectOptions make a key print the user to log in as. Packer and others
// recognise the sentence and the exit status.
const redirectOptions = `no-port-forwarding,no-agent-forwarding,no-X11-forwarding,` +
	`command="echo 'Please login as the user \"$USER\" rather than the user \"$DISABLE_USER\".';echo;sleep 10;exit 142"`

// grant lets keys log in as a user. One without keys leaves an empty
// authorized_keys, as cloud-init does, for scripts to append to.
type grant struct {
	User, Home string
	Keys       []string
	// Options, if any, replace each key's own.
	Options string
}

// Layout is part of the stored digests, and never changes.
func (g *grant) Layout() []module.Field {
	return []module.Field{
		{Label: "User", Pointer: &g.User},
		{Label: "Home", Pointer: &g.Home},
		{Label: "Keys", Pointer: &g.Keys},
		{Label: "Options", Pointer: &g.Options},
	}
}

func platformKeys(p *module.Planner) []string {
	if !p.AllowPublicSSHKeys {
		return nil
	}
	return p.Env.Instance.SSHKeys
}

func redirect(p *module.Planner, options, from string) string {
	to := "NONE"
	if user, ok := p.DefaultUser(); ok {
		to = user.Name
	}
	return strings.NewReplacer("$USER", to, "$DISABLE_USER", from).Replace(options)
}

// defaultGrants give the platform's and the top-level keys to the default user
// and to root.
func defaultGrants(p *module.Planner) []grant {
	keys := slices.Concat(platformKeys(p), p.SSHAuthorizedKeys)
	root := grant{User: "root", Home: "/root", Keys: keys}
	user, ok := p.DefaultUser()
	if ok && user.Name == "root" {
		return []grant{root} // a redirection to itself would lock everyone out
	}
	if p.DisableRoot {
		root.Options = redirect(p, cmp.Or(p.DisableRootOpts, redirectOptions), "root")
	}
	if !ok {
		return []grant{root}
	}
	return []grant{{User: user.Name, Home: user.Home, Keys: keys}, root}
}

func usersGrants(p *module.Planner) []grant {
	var grants []grant
	_, hasDefault := p.DefaultUser()
	for _, user := range p.Accounts() {
		if keys := platformKeys(p); user.SSHRedirectUser && hasDefault && len(keys) > 0 {
			grants = append(grants, grant{user.Name, user.Home, keys, redirect(p, redirectOptions, user.Name)})
		}
		if len(user.SSHAuthorizedKeys) > 0 || !user.Default && !user.System && !user.NoCreateHome && user.SnapUser == "" {
			grants = append(grants, grant{User: user.Name, Home: user.Home, Keys: user.SSHAuthorizedKeys})
		}
	}
	return grants
}

// grantsOn returns those of grants whose home is on a volume, or on none.
func grantsOn(p *module.Planner, volume string, grants []grant) []grant {
	return slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return p.Env.VolumeOf(g.Home).Name != volume })
}

func planUsersKeys(p *module.Planner) []module.Job {
	grants := usersGrants(p)
	return append(grantsJob(p, module.Job{Part: "keys"}, grantsOn(p, "", grants)), volumeGrantJobs(p, grants)...)
}

func volumeGrantJobs(p *module.Planner, grants []grant) []module.Job {
	var jobs []module.Job
	for _, volume := range p.Env.Volumes {
		jobs = append(jobs, grantsJob(p, module.Job{Part: "keys", Volume: volume.Name}, grantsOn(p, volume.Name, grants))...)
	}
	return jobs
}

func grantsJob(p *module.Planner, j module.Job, grants []grant) []module.Job {
	if len(grants) == 0 {
		return nil
	}
	j.Summary, j.Input = "set up "+keysOf(grants), grants
	j.Run = func(ctx context.Context, m *module.Machine) error { return authorizeAll(ctx, p, m, grants) }
	return []module.Job{j}
}

func keysOf(grants []grant) string {
	return "the SSH keys of " + module.Listed(slices.Compact(module.Mapped(grants, func(g grant) string { return g.User })))
}

// parsed returns the grant's keys, and the numbers of the entries that hold
// something else.
func (g grant) parsed() (keys []sshfile.Key, bad []int) {
	for i, entry := range g.Keys {
		for line := range strings.Lines(entry) {
			key, ok := sshfile.ParseKey(line)
			if ok {
				key.Options = cmp.Or(g.Options, key.Options)
				keys = append(keys, key)
			} else if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				bad = append(bad, i+1)
			}
		}
	}
	return keys, slices.Compact(bad)
}

func authorizeAll(ctx context.Context, p *module.Planner, m *module.Machine, grants []grant) error {
	var errs []error
	for _, g := range grants {
		if err := authorize(ctx, p, m, g); err != nil {
			errs = append(errs, fmt.Errorf("cannot authorize keys for %s: %w", g.User, err))
		}
	}
	return errors.Join(errs...)
}

func authorize(ctx context.Context, p *module.Planner, m *module.Machine, g grant) error {
	keys, bad := g.parsed()
	for _, number := range bad {
		m.Warnf("ssh_key_invalid", "key %d of %s is left out: it is not a line like \"ssh-ed25519 AAAA...\"", number, g.User)
	}
	user, ok := m.Account(ctx, g.User)
	if len(keys) == 0 && (!ok || !m.Exists(user.Home)) {
		return nil
	}
	if !ok {
		return errors.New("there is no such user")
	}
	if err := giveSystemHome(p, m, g.User, user); err != nil {
		return err
	}
	place, err := m.Locate(authorizedKeysFile(sshdConfig(m).Value("AuthorizedKeysFile"), g.User, user.Home))
	if err != nil {
		return err
	}
	defer place.Close()
	old, info, err := place.Read()
	text := sshfile.AddKeys(old, keys)
	switch {
	case len(keys) == 0 && (err != nil || info != nil), err == nil && info != nil && text == old && isUsable(user, info):
		return nil
	case place.Fenced && (err != nil || place.IsLink()):
		// What users do in their own homes fails no node.
		m.Warnf("ssh_keys_not_written", "the keys of %s are not added: %s is behind a symlink, or is not a regular file", g.User, place.Path(place.Name))
		return nil
	case err != nil:
		return err
	case info != nil && isUsable(user, info):
		return place.Write(text, info.Mode().Perm(), new(module.OwnerOf(info)))
	}
	if err := makeKeysDir(m, place, user); err != nil {
		return err
	}
	return place.Write(text, 0o600, &user.Owner)
}

// makeKeysDir gives the user what it makes in the home, and root all else: that
// includes the home itself, for an account that is to have none.
func makeKeysDir(m *module.Machine, keys *module.Place, user module.Account) error {
	home, err := m.Locate(path.Join(user.Home, ".ssh"))
	if err != nil {
		return err
	}
	defer home.Close()
	if !module.IsUnder(keys.Path(keys.Name), path.Dir(home.Path(home.Name))) {
		return keys.MakeDirs(0o755, nil)
	}
	if err := home.MakeDirs(0o755, nil); err != nil {
		return err
	}
	return keys.MakeDirs(0o700, &user.Owner)
}

// isUsable reports whether sshd, which reads keys as the user, accepts a file.
func isUsable(user module.Account, file fs.FileInfo) bool {
	owner, mode := module.OwnerOf(file), file.Mode()
	return mode&0o022 == 0 && (owner.UID == user.UID || owner.UID == 0 && mode&0o004 != 0)
}

// authorizedKeysFile returns the first of sshd's patterns that is one user's own.
func authorizedKeysFile(patterns []string, user, home string) string {
	for _, pattern := range patterns {
		shared := path.IsAbs(pattern) && !strings.Contains(pattern, "%u") && !strings.Contains(pattern, "%h")
		if shared || pattern == "none" || strings.Contains(pattern, "%U") || strings.HasPrefix(pattern, spareKeysDir) {
			continue
		}
		file := strings.NewReplacer("%%", "%", "%u", user, "%h", home).Replace(pattern)
		if !path.IsAbs(file) {
			file = path.Join(home, file)
		}
		return path.Clean(file)
	}
	return path.Join(home, ".ssh/authorized_keys")
}
