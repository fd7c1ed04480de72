package module

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

// Account is a user who exists.
type Account struct {
	durable.Owner
	Home, Shell string
}

// FS returns the machine's files.
func (m *Machine) FS() fs.FS { return os.DirFS(m.Root) }

// Account looks a user up.
func (m *Machine) Account(ctx context.Context, name string) (Account, bool) {
	found, ok := host.LookupUser(ctx, m.FS(), name)
	return Account{durable.Owner{UID: found.Uid, GID: found.Gid}, found.Home, found.Shell}, ok
}

// HasLocalUser looks in /etc/passwd alone, not in a directory such as LDAP.
func HasLocalUser(root fs.FS, name string) bool {
	return root != nil && slices.ContainsFunc(host.Users(root), func(u user.User) bool { return u.Name == name })
}

// HasLocalGroup is HasLocalUser for /etc/group.
func HasLocalGroup(root fs.FS, name string) bool {
	return root != nil && slices.ContainsFunc(host.Groups(root), func(g user.Group) bool { return g.Name == name })
}

// nobody's ids own what a user namespace cannot map, and are no one's to take.
const nobody = 65534

// IsFreeUID reports whether a new user may take a number.
func (m *Machine) IsFreeUID(id int) bool {
	return id > 0 && id != nobody && !slices.ContainsFunc(host.Users(m.FS()), func(u user.User) bool { return u.Uid == id })
}

// IsFreeGID is IsFreeUID for a group.
func (m *Machine) IsFreeGID(id int) bool {
	return id > 0 && id != nobody && !slices.ContainsFunc(host.Groups(m.FS()), func(g user.Group) bool { return g.Gid == id })
}

// UIDOf returns the number of a user, who may be given as that number.
func (m *Machine) UIDOf(ctx context.Context, name string) (int, error) {
	if found, ok := m.Account(ctx, name); ok {
		return found.UID, nil
	}
	return parseID("user", name)
}

// GIDOf is UIDOf for a group.
func (m *Machine) GIDOf(ctx context.Context, name string) (int, error) {
	if found, ok := host.LookupGroup(ctx, m.FS(), name); ok {
		return found.Gid, nil
	}
	return parseID("group", name)
}

func parseID(kind, name string) (int, error) {
	number, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("there is no %s %s", kind, name)
	}
	return int(number), nil
}

// PasswordHash returns a user's field of /etc/shadow.
func (m *Machine) PasswordHash(name string) (hash string, ok bool) {
	for line := range strings.Lines(m.ReadFile("/etc/shadow")) {
		if rest, found := strings.CutPrefix(line, name+":"); found {
			hash, _, ok = strings.Cut(rest, ":")
			break
		}
	}
	return hash, ok
}
