package volumes

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

const newcomersNote = "volumes/new-accounts"

// newcomers are the accounts that this instance has made, with no uid asked for, while a
// home was still missing. Until scripts run, they can get the ids that they would have
// had with the disk there.
type newcomers struct {
	manager *Manager

	mutex  sync.Mutex
	loaded bool
	// noted is the text of the note, as far as it is known.
	noted string
	state struct {
		Users []string `json:"users"`
		// Given are the directories that were new, and have been given to some user.
		Given []string `json:"given,omitempty"`
		// Underway is a change that has not been finished.
		Underway *renumbering `json:"underway,omitempty"`
	}
}

type renumbering struct {
	User string `json:"user"`
	transfer
}

func newNewcomers(m *Manager, passwd []user.User) *newcomers {
	n := &newcomers{manager: m}
	for _, u := range m.options.Config.Accounts() {
		if u.UID == nil && !u.System && !slices.ContainsFunc(passwd, func(known user.User) bool { return known.Name == u.Name }) {
			n.state.Users = append(n.state.Users, u.Name)
		}
	}
	return n
}

// lock takes the mutex, and adds what earlier runs have noted.
func (n *newcomers) lock() {
	n.mutex.Lock()
	if !n.loaded {
		made := n.state.Users
		var err error
		n.noted, err = n.manager.note(newcomersNote)
		n.loaded, n.state.Users = err == nil, nil
		_ = json.Unmarshal([]byte(n.noted), &n.state) // without it, no uid changes
		n.state.Users = slices.Compact(slices.Sorted(slices.Values(append(made, n.state.Users...))))
	}
}

func (n *newcomers) save() error {
	var text []byte
	if len(n.state.Users) > 0 || n.state.Underway != nil {
		text, _ = json.Marshal(n.state)
	}
	if string(text) == n.noted {
		return nil
	}
	err := n.manager.setNote(newcomersNote, string(text))
	if err == nil {
		n.noted = string(text)
	}
	return err
}

// review keeps the accounts in mind while a home holds the scripts back, and forgets them after.
func (n *newcomers) review() {
	m := n.manager
	if !slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Home }) {
		return
	}
	waits := m.holds(func() bool {
		scriptsRun := len(m.options.Config.RunCmd) > 0 && slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Required && v.lacking })
		return !scriptsRun && slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Home && v.Required && !v.prepared })
	})
	n.lock()
	defer n.mutex.Unlock()
	if !waits {
		n.state.Users = nil
	}
	_ = n.save() // without it, a mismatch is reported and not cured
}

// gave notes that a new directory is about to get its owner.
func (n *newcomers) gave(path string) {
	n.lock()
	defer n.mutex.Unlock()
	if n.state.Given = append(n.state.Given, path); n.noted != "" {
		_ = n.save() // without it, the directory keeps the old uid, with a warning
	}
}

// takeIDs gives an account the ids that own its home, if it is new and they can be had.
// It first finishes a change that was cut short.
func (n *newcomers) takeIDs(ctx context.Context, name string, home durable.Owner) error {
	n.lock()
	defer n.mutex.Unlock()
	if n.state.Underway != nil {
		if err := n.carryOut(ctx, *n.state.Underway); err != nil {
			return err
		}
	}
	m := n.manager
	passwd := m.passwd()
	if holder, err := m.system.account(ctx, strconv.Itoa(home.UID)); err == nil && !slices.ContainsFunc(passwd, func(u user.User) bool { return u.Name == holder.Name }) {
		return nil // a directory service has it
	}
	movable := func(u user.User) bool {
		uid, _, ok := m.HomeOwner(u.Home)
		return slices.Contains(n.state.Users, u.Name) && (!ok || uid != u.Uid || slices.Contains(n.state.Given, u.Home))
	}
	for _, change := range planRenumbering(name, home, passwd, host.Groups(os.DirFS(m.system.root)), movable) {
		if err := n.carryOut(ctx, change); err != nil {
			return err
		}
	}
	return nil
}

// planRenumbering returns the changes that give an account the ids of its home. A movable
// account that has the uid makes way.
func planRenumbering(name string, home durable.Owner, passwd []user.User, groups []user.Group, movable func(user.User) bool) []renumbering {
	i := slices.IndexFunc(passwd, func(u user.User) bool { return u.Name == name })
	if i < 0 || !isPerson(home.UID) || passwd[i].Uid == home.UID || !movable(passwd[i]) {
		return nil
	}
	const lastUser = 60000
	unused, groupOf := 0, map[int]string{}
	for _, g := range groups {
		if groupOf[g.Gid] = g.Name; g.Gid < lastUser {
			unused = max(unused, g.Gid+1)
		}
	}
	for _, u := range passwd {
		if u.Uid < lastUser {
			unused = max(unused, u.Uid+1)
		}
	}
	var changes []renumbering
	move := func(u user.User, to durable.Owner) {
		if groupOf[u.Gid] != u.Name || !isPerson(to.GID) || groupOf[to.GID] != "" {
			to.GID = u.Gid
		} else {
			groupOf[u.Gid], groupOf[to.GID] = "", u.Name
		}
		changes = append(changes, renumbering{u.Name, transfer{durable.Owner{UID: u.Uid, GID: u.Gid}, to}})
	}
	for _, holder := range passwd {
		if holder.Uid != home.UID {
			continue
		}
		if !movable(holder) {
			return nil
		}
		move(holder, durable.Owner{UID: unused, GID: unused})
		unused++
	}
	move(passwd[i], home)
	return changes
}

// carryOut is safe to repeat. usermod refuses while the user has a process.
func (n *newcomers) carryOut(ctx context.Context, change renumbering) error {
	m := n.manager
	n.state.Underway = &change
	if err := n.save(); err != nil {
		n.state.Underway = nil
		return err
	}
	toolsCtx := context.WithoutCancel(ctx) // killed, they would leave their files at odds
	if err := m.system.run(toolsCtx, "usermod", "--uid", strconv.Itoa(change.To.UID), "--", change.User); err != nil {
		if account, lookErr := m.system.account(toolsCtx, change.User); lookErr != nil || account.UID != change.To.UID {
			n.state.Underway = nil
			return errors.Join(err, n.save())
		}
	}
	if change.To.GID != change.From.GID {
		if err := m.system.run(toolsCtx, "groupmod", "--gid", strconv.Itoa(change.To.GID), "--", change.User); err != nil {
			return err
		}
	}
	if err := n.moveFiles(ctx, change); err != nil {
		return err
	}
	n.state.Underway = nil
	return n.save()
}

// moveFiles covers what an account can own before any script has run.
func (n *newcomers) moveFiles(ctx context.Context, change renumbering) error {
	m := n.manager
	trees := slices.Clone(n.state.Given)
	for _, dir := range []string{"/tmp", "/var/tmp", "/var/spool", "/var/mail"} {
		trees = append(trees, m.system.path(dir))
	}
	onVolume := func(path string) bool {
		return slices.ContainsFunc(m.volumes, func(v *volume) bool { return within(path, v.Path) })
	}
	for _, u := range m.passwd() {
		if u.Name == change.User && !onVolume(u.Home) {
			trees = append(trees, u.Home)
		}
	}
	var failures []error
	for _, path := range trees {
		if dir, err := os.OpenRoot(path); err == nil {
			failures = append(failures, change.tree(ctx, m.system, dir), dir.Close())
		}
	}
	for _, file := range m.options.Config.WriteFiles {
		for path := filepath.Clean(file.Path); filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
			if path == filepath.Clean(file.Path) || !onVolume(path) {
				failures = append(failures, change.path(path))
			}
		}
	}
	return errors.Join(failures...)
}
