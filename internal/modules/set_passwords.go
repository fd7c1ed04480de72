package modules

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/sshfile"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func planPasswords(p *planner) []job {
	passwords := p.passwords()
	answer := map[string]string{"true": "yes", "false": "no"}[p.SSHPasswordAuth]
	var summary []string
	if len(passwords) > 0 {
		summary = append(summary, "the password of "+listed(mapped(passwords, func(password userdata.Password) string { return password.Name })))
	}
	if answer != "" {
		summary = append(summary, "PasswordAuthentication "+answer)
	}
	if len(summary) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *machine) error {
		var errs []error
		for _, password := range passwords {
			errs = append(errs, m.setPassword(ctx, password, p.Chpasswd.Expire))
		}
		if answer != "" {
			errs = append(errs, p.editSSHD(ctx, m, cloudDropIn, func(text string) string {
				return sshfile.SetOption(text, "PasswordAuthentication", answer)
			}))
		}
		return errors.Join(errs...)
	}
	return []job{{summary: "set " + strings.Join(summary, ", and "), input: []any{passwords, p.Chpasswd.Expire, answer}, run: run}}
}

func (p *planner) passwords() []userdata.Password {
	user, ok := p.defaultUser()
	if len(p.Chpasswd.Users) > 0 || p.Password == "" || !ok {
		return p.Chpasswd.Users
	}
	password := userdata.Password{Name: user.Name, Password: p.Password, Type: "text"}
	if p.Password == "R" || p.Password == "RANDOM" {
		password.Type = "RANDOM"
	} else if isCryptHash(p.Password) {
		password.Type = "hash"
	}
	return []userdata.Password{password}
}

func isCryptHash(text string) bool {
	fields := strings.Split(text, "$")
	if len(fields) < 4 || fields[0] != "" || strings.Contains(text, ":") {
		return false
	}
	switch fields[1] {
	case "1", "2a", "2b", "2y", "5", "6", "y":
		return true
	}
	return false
}

func (p *planner) defaultUser() (userdata.User, bool) {
	for _, user := range p.Accounts() {
		if user.Default {
			return user, true
		}
	}
	return userdata.User{}, false
}

func (m *machine) setPassword(ctx context.Context, password userdata.Password, expire bool) error {
	if _, ok := m.account(ctx, password.Name); !ok {
		return fmt.Errorf("cannot set the password of %s: there is no such user; add it to users", password.Name)
	}
	random := password.Type == "RANDOM"
	if random {
		// With a character of each class, for pam_pwquality.
		password.Password = rand.Text()[:10] + "-" + strings.ToLower(rand.Text()[:10]) + "-Az7"
	} else if password.Password == "" {
		return fmt.Errorf("cannot set the password of %s: none is given; give one, or type: RANDOM", password.Name)
	}
	if err := m.chpasswd(ctx, password.Type == "hash", password.Name+":"+password.Password); err != nil {
		return err
	}
	if random {
		// The console is the only place that it goes.
		if err := m.console(fmt.Sprintf("Random password:\n%s:%s\n", password.Name, password.Password)); err != nil {
			m.warnf("password_not_shown", "the random password of %s cannot be shown on the console: %v", password.Name, err)
		}
	}
	if !expire {
		return nil
	}
	return m.run(ctx, "chage", "--lastday", "0", "--", password.Name)
}

func (m *machine) chpasswd(ctx context.Context, hashed bool, line string) error {
	if hashed {
		return m.feed(ctx, line+"\n", "chpasswd", "--encrypted")
	}
	return m.feed(ctx, line+"\n", "chpasswd")
}
