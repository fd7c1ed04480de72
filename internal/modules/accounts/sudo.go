package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const (
	sudoersDir = "/etc/sudoers.d"
	// sudoersFile keeps cloud-init's name, which hardening scripts look for.
	sudoersFile = sudoersDir + "/90-cloud-init-users"
)

func writeSudoRules(ctx context.Context, m *module.Machine, users []userdata.User) error {
	users = module.Mapped(users, func(user userdata.User) userdata.User { return withSoundSudoRules(ctx, m, user) })
	if err := ctx.Err(); err != nil {
		return err
	}
	if !slices.ContainsFunc(users, func(user userdata.User) bool { return len(user.Sudo) > 0 }) {
		return nil
	}
	if err := os.MkdirAll(m.Path(sudoersDir), 0o750); err != nil {
		return err
	}
	if err := m.Update(sudoersFile, 0o440, func(text string) string { return withSudoRules(text, users) }); err != nil {
		return err
	}
	// Without sudo so far, its package will bring a file that reads the directory.
	if text := m.ReadFile("/etc/sudoers"); text == "" || includesSudoersDir(text) {
		return nil
	}
	return m.Update("/etc/sudoers", 0o440, func(text string) string { return module.WithLines(text, "#includedir "+sudoersDir+"\n") })
}

// withSoundSudoRules leaves out what sudo cannot parse: before version 1.9.3, one
// such line keeps everyone from using it.
func withSoundSudoRules(ctx context.Context, m *module.Machine, user userdata.User) userdata.User {
	var sound userdata.Rules
	for i, rule := range user.Sudo {
		if fault := sudoFault(ctx, m, rule); fault != "" {
			m.Warnf("sudo_rule_invalid", "sudo rule %d of %s is left out: %s", i+1, user.Name, fault)
		} else {
			sound = append(sound, rule)
		}
	}
	user.Sudo = sound
	return user
}

// sudoFault has visudo decide, where there is one that passes a sound rule.
func sudoFault(ctx context.Context, m *module.Machine, rule string) string {
	passes := func(rule string) bool {
		_, err := m.Capture(ctx, "root "+rule+"\n", "visudo", "--check", "--file", "-")
		return err == nil
	}
	switch hasVisudo := m.HasTool("visudo"); {
	case isUsualSudoRule(rule), hasVisudo && passes(rule):
		return ""
	case hasVisudo && passes(usualSudoRule):
		return cmp.Or(sudoRuleFault(rule), "visudo refuses it; the step's log has its words")
	}
	return sudoRuleFault(rule)
}

const usualSudoRule = "ALL=(ALL) NOPASSWD:ALL"

// isUsualSudoRule reports whether a rule is one of the spellings of "may do anything".
func isUsualSudoRule(rule string) bool {
	switch strings.NewReplacer(" = ", "=", ") ", ")", ": ", ":").Replace(strings.Replace(rule, "(ALL:ALL)", "(ALL)", 1)) {
	case "ALL=(ALL)NOPASSWD:ALL", "ALL=(ALL)ALL":
		return true
	}
	return false
}

// sudoRuleFault names a common mistake at the start of a rule, or returns nothing.
func sudoRuleFault(rule string) string {
	_, rest, ok := strings.Cut(rule, "=")
	if rest = strings.TrimSpace(rest); !ok {
		return "it has no HOSTS=, as in " + usualSudoRule
	}
	if strings.HasPrefix(rest, "(") {
		if _, rest, ok = strings.Cut(rest, ")"); !ok {
			return "its ( has no )"
		}
	}
	for {
		rest = strings.TrimSpace(rest)
		word := rest[:len(rest)-len(strings.TrimLeft(rest, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"))]
		after := strings.TrimSpace(rest[len(word):])
		isTag := slices.Contains(strings.Fields("PASSWD EXEC SETENV FOLLOW MAIL LOG_INPUT LOG_OUTPUT INTERCEPT"), strings.TrimPrefix(word, "NO"))
		switch {
		case isTag && strings.HasPrefix(after, ":"):
			rest = after[1:]
		case isTag:
			return word + " needs a colon after it, as in " + usualSudoRule
		case word != "" && word != "ALL" && strings.HasPrefix(after, ":") && !strings.Contains(after, "="):
			return word + " is not a tag such as NOPASSWD"
		case word == "" && !slices.ContainsFunc([]string{"/", "!", "^", `\`, "sudoedit", "list", "sha"}, func(start string) bool { return strings.HasPrefix(rest, start) }):
			return "a command must be ALL or a whole path"
		default:
			return ""
		}
	}
}

func withSudoRules(text string, users []userdata.User) string {
	for _, user := range users {
		if len(user.Sudo) > 0 {
			rules := module.Mapped(user.Sudo, func(rule string) string { return sudoersName(user.Name) + " " + rule })
			text = module.WithLines(text, "# User rules for "+user.Name+"\n"+module.AsLines(rules...))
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

func writeDoasRules(m *module.Machine, users []userdata.User) error {
	var errs []error
	for _, user := range users {
		if len(user.Doas) == 0 {
			continue
		}
		if i := slices.IndexFunc(user.Doas, func(rule string) bool { return doasSubject(rule) != user.Name }); i >= 0 {
			errs = append(errs, fmt.Errorf("%s gets no doas rules: rule %d does not permit or deny that user", user.Name, i+1))
			continue
		}
		errs = append(errs, m.Update("/etc/doas.conf", 0o440, func(text string) string {
			return module.WithLines(text, "# User rules for "+user.Name+"\n"+module.AsLines(user.Doas...))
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
