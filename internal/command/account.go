package command

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// Account is a user as the machine knows it.
type Account struct {
	Name, Home, Shell string
	UID, GID          int
	Groups            []uint32
}

// LookupAccount finds a user by name or number; "" is the user of this process.
// It asks getent and id, because a static binary cannot see the users of SSSD or LDAP.
func LookupAccount(ctx context.Context, user string) (Account, error) {
	if user == "" {
		if os.Getuid() == 0 { // known without a process, and while NSS is down
			return Account{Name: "root", Home: "/root"}, nil
		}
		user = strconv.Itoa(os.Getuid())
	}
	entry, err := exec.CommandContext(ctx, "getent", "passwd", "--", user).Output()
	fields := strings.Split(strings.TrimSpace(string(entry)), ":")
	if err != nil || len(fields) != 7 {
		return Account{}, fmt.Errorf("user %q does not exist; add it under users, or correct the name", user)
	}
	account := Account{Name: fields[0], Home: fields[5], Shell: fields[6]}
	if _, err := fmt.Sscan(fields[2]+" "+fields[3], &account.UID, &account.GID); err != nil {
		return Account{}, fmt.Errorf("cannot read the ids of user %q: %w", user, err)
	}
	groups, err := exec.CommandContext(ctx, "id", "-G", "--", account.Name).Output()
	if err != nil {
		return Account{}, fmt.Errorf("cannot list the groups of user %q: %w", user, err)
	}
	for word := range strings.FieldsSeq(string(groups)) {
		id, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return Account{}, fmt.Errorf("cannot list the groups of user %q: %w", user, err)
		}
		account.Groups = append(account.Groups, uint32(id))
	}
	return account, nil
}
