package accounts

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/ssh"
	"github.com/landfall-agent/landfall/internal/modules/sshfile"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Passwords sets passwords, and whether sshd takes them.
var Passwords = module.Module{
	Name:  "set_passwords",
	List:  module.InitList,
	Keys:  "password chpasswd ssh_pwauth",
	Check: checkPasswords,
	Plan:  planPasswords,
}

func planPasswords(p *module.Planner) []module.Job {
	passwords := passwords(p)
	answer := map[string]string{"true": "yes", "false": "no"}[p.SSHPasswordAuth]
	var summary []string
	if len(passwords) > 0 {
		summary = append(summary, "the password of "+module.Listed(module.Mapped(passwords, func(password userdata.Password) string { return password.Name })))
	}
	if answer != "" {
		summary = append(summary, "PasswordAuthentication "+answer)
	}
	if len(summary) == 0 {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		var errs []error
		for _, password := range passwords {
			errs = append(errs, setPassword(ctx, m, password, p.Chpasswd.Expire))
		}
		if answer != "" {
			errs = append(errs, ssh.EditSSHD(ctx, p, m, ssh.CloudDropIn, func(text string) string {
				return sshfile.SetOption(text, "PasswordAuthentication", answer)
			}))
		}
		return errors.Join(errs...)
	}
	return []module.Job{{Summary: "set " + strings.Join(summary, ", and "), Input: []any{passwords, p.Chpasswd.Expire, answer}, Run: run}}
}

func passwords(p *module.Planner) []userdata.Password {
	user, ok := p.DefaultUser()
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

func setPassword(ctx context.Context, m *module.Machine, password userdata.Password, expire bool) error {
	if _, ok := m.Account(ctx, password.Name); !ok {
		return fmt.Errorf("cannot set the password of %s: there is no such user; add it to users", password.Name)
	}
	random := password.Type == "RANDOM"
	if random {
		// With a character of each class, for pam_pwquality.
		password.Password = rand.Text()[:10] + "-" + strings.ToLower(rand.Text()[:10]) + "-Az7"
	} else if password.Password == "" {
		return fmt.Errorf("cannot set the password of %s: none is given; give one, or type: RANDOM", password.Name)
	}
	if err := chpasswd(ctx, m, password.Type == "hash", password.Name+":"+password.Password); err != nil {
		return err
	}
	if random {
		// The console is the only place that it goes.
		if err := m.Console(fmt.Sprintf("Random password:\n%s:%s\n", password.Name, password.Password)); err != nil {
			m.Warnf("password_not_shown", "the random password of %s cannot be shown on the console: %v", password.Name, err)
		}
	}
	if !expire {
		return nil
	}
	return m.Run(ctx, "chage", "--lastday", "0", "--", password.Name)
}

func chpasswd(ctx context.Context, m *module.Machine, hashed bool, line string) error {
	if hashed {
		return m.Feed(ctx, line+"\n", "chpasswd", "--encrypted")
	}
	return m.Feed(ctx, line+"\n", "chpasswd")
}

func checkPasswords(c *module.Checker) {
	for _, password := range c.Chpasswd.Users {
		if !c.MayBeUser(password.Name) {
			c.UnknownName(&c.Chpasswd, "nothing here creates the user %s; %s", password.Name, module.CreateIt)
		}
	}
}
