package accounts

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestSudoRuleFaultsAreOnesThatVisudoRefuses(t *testing.T) {
	for rule, sound := range map[string]bool{
		"ALL=(ALL) NOPASSWD:ALL": true, "ALL = (ALL:ALL) NOPASSWD: ALL": true, "ALL=(ALL:ALL) ALL": true, "ALL=NOPASSWD:SETENV: /bin/ls, /bin/cat": true,
		"ALL=(root) !/bin/su": true, "ALL=sudoedit /etc/motd": true, "ALL=(ALL) CWD=/ NOPASSWD: ALL": true, "a=/bin/ls : b=/bin/cat": true,
		"ALL=(ALL) NOPASSWD ALL": false, "ALL": false, "ALL=(ALL NOPASSWD:ALL": false, "ALL=(ALL) NOPASSWORD:ALL": false,
		"ALL=(ALL) NOPASSWD:ls": false, "ALL=(ALL) NOPASSWD:": false, "ALL=(ALL) nopasswd:all": false,
	} {
		if fault := sudoRuleFault(rule); (fault == "") != sound || isUsualSudoRule(rule) && !sound {
			t.Errorf("%s: got %q", rule, fault)
		}
		if host.HasTool("visudo") {
			visudo := host.Tool{Argv: []string{"visudo", "--check", "--file", "-"}, Input: "root " + rule + "\n"}
			if _, err := visudo.Output(t.Context()); (err == nil) != sound {
				t.Errorf("%s: visudo says %v", rule, err)
			}
		}
	}
}

func TestSudoAndDoasRules(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/etc/sudoers", "root ALL=(ALL) ALL")
	users := []userdata.User{
		{Name: "ADMIN", Sudo: []string{"ALL=(ALL) ALL"}, Doas: []string{"permit nopass setenv { A B } ADMIN as root"}},
		{Name: "dev", Doas: []string{"permit nopass :wheel"}},
	}
	for range 2 {
		m := s.Machine(module.Env{})
		s.Must(writeSudoRules(t.Context(), m, users))
		moduletest.WantError(t, writeDoasRules(m, users), "dev gets no doas rules")
		s.Want(sudoersFile, "# User rules for ADMIN\n\"ADMIN\" ALL=(ALL) ALL\n")
		s.Want("/etc/sudoers", "root ALL=(ALL) ALL\n#includedir /etc/sudoers.d\n")
		s.Want("/etc/doas.conf", "# User rules for ADMIN\npermit nopass setenv { A B } ADMIN as root\n")
	}
}

func TestBadSudoRuleIsLeftOutWithAWarning(t *testing.T) {
	const config = `users: [{name: dev, sudo: ["ALL=(ALL) NOPASSWD ALL", "ALL=(ALL) NOPASSWD:ALL"]}, {name: root, sudo: "ALL=/bin/ls"}]`
	for _, hasVisudo := range []bool{true, false} {
		s := moduletest.New(t)
		s.WriteFile("/etc/sudoers", "root ALL=(ALL) ALL\n")
		s.Tools["visudo"] = func(tool host.Tool) (string, error) {
			if strings.Contains(tool.Input, "NOPASSWD ALL") {
				return "", moduletest.ErrRefused
			}
			return "", nil
		}
		if !hasVisudo {
			s.Missing = []string{"visudo"}
		}
		s.Run(planUsers, config)
		s.Want(sudoersFile, "# User rules for dev\ndev ALL=(ALL) NOPASSWD:ALL\n# User rules for root\nroot ALL=/bin/ls\n")
		s.Want("/etc/sudoers", "root ALL=(ALL) ALL\n#includedir /etc/sudoers.d\n")
		s.WantWarnings("sudo_rule_invalid: sudo rule 1 of dev")
	}
}

func TestDoasRulesAreOnlyTheUsersOwn(t *testing.T) {
	s := moduletest.New(t)
	err := s.Try(planUsers, `users: [{name: dev, doas: ["permit nopass setenv { A=b } dev as root"]}, {name: root, doas: [permit dev]}]`)
	moduletest.WantError(t, err, "root gets no doas rules: rule 1")
	s.Want("/etc/doas.conf", "# User rules for dev\npermit nopass setenv { A=b } dev as root\n")
}
