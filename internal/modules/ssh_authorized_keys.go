package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/sshfile"
)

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

func (p *planner) platformKeys() []string {
	if !p.AllowPublicSSHKeys {
		return nil
	}
	return p.env.Instance.SSHKeys
}

func (p *planner) redirect(options, from string) string {
	to := "NONE"
	if user, ok := p.defaultUser(); ok {
		to = user.Name
	}
	return strings.NewReplacer("$USER", to, "$DISABLE_USER", from).Replace(options)
}

// defaultGrants give the platform's and the top-level keys to the default user
// and to root.
func (p *planner) defaultGrants() []grant {
	keys := slices.Concat(p.platformKeys(), p.SSHAuthorizedKeys)
	root := grant{User: "root", Home: "/root", Keys: keys}
	user, ok := p.defaultUser()
	if ok && user.Name == "root" {
		return []grant{root} // a redirection to itself would lock everyone out
	}
	if p.DisableRoot {
		root.Options = p.redirect(cmp.Or(p.DisableRootOpts, redirectOptions), "root")
	}
	if !ok {
		return []grant{root}
	}
	return []grant{{User: user.Name, Home: user.Home, Keys: keys}, root}
}

func (p *planner) usersGrants() []grant {
	var grants []grant
	_, hasDefault := p.defaultUser()
	for _, user := range p.Accounts() {
		if keys := p.platformKeys(); user.SSHRedirectUser && hasDefault && len(keys) > 0 {
			grants = append(grants, grant{user.Name, user.Home, keys, p.redirect(redirectOptions, user.Name)})
		}
		if len(user.SSHAuthorizedKeys) > 0 || !user.Default && !user.System && !user.NoCreateHome && user.SnapUser == "" {
			grants = append(grants, grant{User: user.Name, Home: user.Home, Keys: user.SSHAuthorizedKeys})
		}
	}
	return grants
}

// grantsOn returns those of grants whose home is on a volume, or on none.
func (p *planner) grantsOn(volume string, grants []grant) []grant {
	return slices.DeleteFunc(slices.Clone(grants), func(g grant) bool { return p.env.volumeOf(g.Home).Name != volume })
}

func planUsersKeys(p *planner) []job {
	grants := p.usersGrants()
	return append(grantsJob(job{part: "keys"}, p.grantsOn("", grants)), p.volumeGrantJobs(grants)...)
}

func (p *planner) volumeGrantJobs(grants []grant) []job {
	var jobs []job
	for _, volume := range p.env.Volumes {
		jobs = append(jobs, grantsJob(job{part: "keys", volume: volume.Name}, p.grantsOn(volume.Name, grants))...)
	}
	return jobs
}

func grantsJob(j job, grants []grant) []job {
	if len(grants) == 0 {
		return nil
	}
	j.summary, j.input = "set up "+keysOf(grants), grants
	j.run = func(ctx context.Context, m *machine) error { return m.authorizeAll(ctx, grants) }
	return []job{j}
}

func keysOf(grants []grant) string {
	return "the SSH keys of " + listed(slices.Compact(mapped(grants, func(g grant) string { return g.User })))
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

func (m *machine) authorizeAll(ctx context.Context, grants []grant) error {
	var errs []error
	for _, g := range grants {
		if err := m.authorize(ctx, g); err != nil {
			errs = append(errs, fmt.Errorf("cannot authorize keys for %s: %w", g.User, err))
		}
	}
	return errors.Join(errs...)
}

func (m *machine) authorize(ctx context.Context, g grant) error {
	keys, bad := g.parsed()
	for _, number := range bad {
		m.warnf("ssh_key_invalid", "key %d of %s is left out: it is not a line like \"ssh-ed25519 AAAA...\"", number, g.User)
	}
	user, ok := m.account(ctx, g.User)
	if len(keys) == 0 && (!ok || !m.exists(user.home)) {
		return nil
	}
	if !ok {
		return errors.New("there is no such user")
	}
	place, err := m.locate(authorizedKeysFile(m.sshdConfig().Value("AuthorizedKeysFile"), g.User, user.home))
	if err != nil {
		return err
	}
	defer place.close()
	old, info, err := place.read()
	text := sshfile.AddKeys(old, keys)
	switch {
	case len(keys) == 0 && (err != nil || info != nil), err == nil && info != nil && text == old && isUsable(user, info):
		return nil
	case place.fenced && (err != nil || place.isLink()):
		// What users do in their own homes fails no node.
		m.warnf("ssh_keys_not_written", "the keys of %s are not added: %s is behind a symlink, or is not a regular file", g.User, place.path(place.name))
		return nil
	case err != nil:
		return err
	case info != nil && isUsable(user, info):
		return place.write(text, info.Mode().Perm(), new(ownerOf(info)))
	}
	if err := m.makeKeysDir(place, user); err != nil {
		return err
	}
	return place.write(text, 0o600, &user.Owner)
}

// makeKeysDir gives the user what it makes in the home, and root all else: that
// includes the home itself, for an account that is to have none.
func (m *machine) makeKeysDir(keys *place, user account) error {
	home, err := m.locate(path.Join(user.home, ".ssh"))
	if err != nil {
		return err
	}
	defer home.close()
	if !isUnder(keys.path(keys.name), path.Dir(home.path(home.name))) {
		return keys.makeDirs(0o755, nil)
	}
	if err := home.makeDirs(0o755, nil); err != nil {
		return err
	}
	return keys.makeDirs(0o700, &user.Owner)
}

// isUsable reports whether sshd, which reads keys as the user, accepts a file.
func isUsable(user account, file fs.FileInfo) bool {
	owner, mode := ownerOf(file), file.Mode()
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
