package modules

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
)

// account is a user who exists.
type account struct {
	durable.Owner
	home string
}

// entry returns the fields of the line of /etc/DATABASE whose field number
// column is value, or nil.
func (m *machine) entry(database string, column int, value string) []string {
	for line := range strings.Lines(m.read("/etc/" + database)) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), ":"); len(fields) > 3 && fields[column] == value {
			return fields
		}
	}
	return nil
}

// lookUp is entry by name that also sees SSSD's and LDAP's users, which a static
// program cannot do by itself.
func (m *machine) lookUp(ctx context.Context, database, name string) []string {
	if fields := m.entry(database, 0, name); fields != nil || !m.hasDirectory(database) {
		return fields
	}
	line, err := m.capture(ctx, "", "getent", database, "--", name)
	if fields := strings.Split(strings.TrimSpace(line), ":"); err == nil && len(fields) > 3 {
		return fields
	}
	return nil
}

func (m *machine) hasDirectory(database string) bool {
	for line := range strings.Lines(m.read("/etc/nsswitch.conf")) {
		sources, ok := strings.CutPrefix(line, database+":")
		if !ok {
			continue
		}
		for source := range strings.FieldsSeq(sources) {
			if source != "files" && source != "systemd" && source != "compat" && source[0] != '[' {
				return true
			}
		}
	}
	return false
}

func (m *machine) account(ctx context.Context, name string) (account, bool) {
	fields := m.lookUp(ctx, "passwd", name)
	if len(fields) < 6 {
		return account{}, false
	}
	uid, uidErr := strconv.Atoi(fields[2])
	gid, gidErr := strconv.Atoi(fields[3])
	return account{durable.Owner{UID: uid, GID: gid}, fields[5]}, uidErr == nil && gidErr == nil
}

// idOf returns the number of a user or group, which may be given as that number.
func (m *machine) idOf(ctx context.Context, database, name string) (int, error) {
	id := name
	if fields := m.lookUp(ctx, database, name); fields != nil {
		id = fields[2]
	}
	number, err := strconv.ParseUint(id, 10, 31)
	if err != nil {
		kind := map[string]string{"passwd": "user", "group": "group"}[database]
		return 0, fmt.Errorf("there is no %s %s", kind, name)
	}
	return int(number), nil
}
