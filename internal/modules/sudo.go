package modules

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	sudoersDir = "/etc/sudoers.d"
	// sudoersFile keeps cloud-init's name, which hardening scripts look for.
	sudoersFile = sudoersDir + "/90-cloud-init-users"
)

func (m *machine) writeSudoRules(users []userdata.User) error {
	if !slices.ContainsFunc(users, func(user userdata.User) bool { return len(user.Sudo) > 0 }) {
		return nil
	}
	if err := os.MkdirAll(m.path(sudoersDir), 0o750); err != nil {
		return err
	}
	if err := m.update(sudoersFile, 0o440, func(text string) string { return withSudoRules(text, users) }); err != nil {
		return err
	}
	// Without sudo so far, its package will bring a file that reads the directory.
	if text := m.read("/etc/sudoers"); text == "" || includesSudoersDir(text) {
		return nil
	}
	return m.update("/etc/sudoers", 0o440, func(text string) string { return withLines(text, "#includedir "+sudoersDir+"\n") })
}

func withSudoRules(text string, users []userdata.User) string {
	for _, user := range users {
		if len(user.Sudo) > 0 {
			rules := mapped(user.Sudo, func(rule string) string { return sudoersName(user.Name) + " " + rule })
			text = withLines(text, "# User rules for "+user.Name+"\n"+asLines(rules...))
		}
	}
	return text
}

// sudoersName quotes a name that sudoers would read as something else, such as
// ADMIN, which looks like an alias.
func sudoersName(name string) string {
	if name == strings.ToUpper(name) || strings.ContainsAny(name, `!=:,()\#%+ `) {
		return `"` + name + `"`
	}
	return name
}

func includesSudoersDir(text string) bool {
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) == 2 && (fields[0] == "#includedir" || fields[0] == "@includedir") && path.Clean(fields[1]) == sudoersDir {
			return true
		}
	}
	return false
}

func (m *machine) writeDoasRules(users []userdata.User) error {
	var errs []error
	for _, user := range users {
		if len(user.Doas) == 0 {
			continue
		}
		if i := slices.IndexFunc(user.Doas, func(rule string) bool { return doasSubject(rule) != user.Name }); i >= 0 {
			errs = append(errs, fmt.Errorf("%s gets no doas rules: rule %d does not permit or deny that user", user.Name, i+1))
			continue
		}
		errs = append(errs, m.update("/etc/doas.conf", 0o440, func(text string) string {
			return withLines(text, "# User rules for "+user.Name+"\n"+asLines(user.Doas...))
		}))
	}
	return errors.Join(errs...)
}

// doasSubject returns whom a rule of doas.conf is about.
func doasSubject(rule string) string {
	if before, rest, ok := strings.Cut(rule, "setenv {"); ok {
		_, after, _ := strings.Cut(rest, "}")
		rule = before + after
	}
	words := strings.Fields(rule)
	if len(words) == 0 || words[0] != "permit" && words[0] != "deny" {
		return ""
	}
	for _, word := range words[1:] {
		if !slices.Contains([]string{"nopass", "nolog", "persist", "keepenv"}, word) {
			return word
		}
	}
	return ""
}
