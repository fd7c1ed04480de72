package accounts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

// withAccountTools has useradd and groupadd leave the lines that later calls look for.
func withAccountTools(s *moduletest.Scratch) *moduletest.Scratch {
	add := func(file, format string, args ...any) {
		s.WriteFile(file, s.ReadFile(file)+fmt.Sprintf(format, args...))
	}
	s.WriteFile("/bin/bash", "")
	s.Tools["groupadd"] = func(tool host.Tool) (string, error) {
		add("/etc/group", "%s:x:2000:\n", tool.Argv[len(tool.Argv)-1])
		return "", nil
	}
	s.Tools["useradd"] = func(tool host.Tool) (string, error) {
		name, shell := tool.Argv[len(tool.Argv)-1], "/bin/sh"
		if i := slices.Index(tool.Argv, "--shell"); i >= 0 {
			shell = tool.Argv[i+1]
		}
		add("/etc/passwd", "%s:x:2000:2000::/home/%[1]s:%s\n", name, shell)
		add("/etc/shadow", "%s:!:1::::::\n", name)
		return "", nil
	}
	return s
}

func TestUsersAreMadeAfterTheirGroupsAndOnlyOnce(t *testing.T) {
	s := withAccountTools(moduletest.New(t))
	const config = `
groups: [{team: [ada, ghost]}]
users:
  - {name: ada, gecos: Ada L, uid: 1500, groups: [extra], shell: /bin/bash, passwd: $6$a$b, expiredate: 2040-01-01, inactive: 5}
  - {name: team, system: true}
`
	s.Run(planUsers, config)
	s.WantCalls("groupadd -- team", "groupadd -- extra",
		"useradd --uid 1500 --groups extra --comment Ada L --home-dir /home/ada --shell /bin/bash --expiredate 2040-01-01 --inactive 5 --create-home -- ada",
		"chpasswd --encrypted < ada:$6$a$b\n",
		"useradd --gid team --home-dir /home/team --system --no-create-home -- team",
		"usermod --append --groups team -- ada")
	s.WantWarnings("group_member_missing: ghost is not in group team")
	s.Run(planUsers, config)
	s.WantCalls("usermod --append --groups team -- ada")
}

func TestPasswordsAreLockedAndNeverUnlockedEmpty(t *testing.T) {
	for _, test := range []struct {
		hash, keys string
		want       []string
	}{
		{"$6$a$b", "", []string{"usermod --lock -- dev"}},
		{"!$6$a$b", "lock_passwd: false", []string{"usermod --unlock -- dev"}},
		{"!", "lock_passwd: false", nil},
		{"!", "plain_text_passwd: secret", []string{"chpasswd < dev:secret\n"}},
	} {
		s := moduletest.New(t)
		s.WriteFile("/etc/shadow", "devil:x:1::::::\ndev:"+test.hash+":1::::::\n")
		s.Run(planUsers, "users: [{name: dev, "+test.keys+"}]")
		s.WantCalls(test.want...)
	}
}

func TestAccountTakesTheIDsOfItsHomeOnAVolume(t *testing.T) {
	s := withAccountTools(moduletest.New(t))
	cfg, env := moduletest.Load(t, s.Distro, "users: [bob, ada]\nmounts: [[LABEL=home, /home/ada]]")
	env.HomeOwner = func(string) (int, int, bool) { return 4000, 4001, true }
	s.Must(planUsers(moduletest.PlannerOf(cfg, env))[0].Run(t.Context(), s.Machine(env)))
	s.WantCalls("groupadd --gid 4001 -- ada",
		"useradd --uid 4000 --gid ada --home-dir /home/ada --no-create-home -- ada",
		"useradd --home-dir /home/bob --create-home -- bob")
}

func TestUserThatACrashLeftHalfMadeIsTakenBack(t *testing.T) {
	s := withAccountTools(moduletest.New(t))
	s.WriteFile(module.StateDir+"/creating-dev", "/home/dev\n")
	s.WriteFile("/home/dev/kept", "data")
	s.Tools["userdel"] = func(host.Tool) (string, error) { s.WriteFile("/etc/passwd", ""); return "", nil }
	s.Run(planUsers, "users: [dev]")
	s.WantCalls("userdel -- dev", "useradd --gid dev --home-dir /home/dev --create-home -- dev")
	_, aside, _ := strings.Cut(strings.TrimSpace(s.Task.String()), " is now ")
	s.Want(aside+"/kept", "data")
	s.WantNo(module.StateDir + "/creating-dev")
}

func TestStoppingTheAgentLetsUseraddFinish(t *testing.T) {
	s := withAccountTools(moduletest.New(t))
	ctx, stop := context.WithCancel(t.Context())
	useradd := s.Tools["useradd"]
	s.Tools["useradd"] = func(tool host.Tool) (string, error) {
		if stop(); tool.Grace == 0 {
			t.Error("useradd would be killed")
		}
		return useradd(tool)
	}
	const config = "users: [{name: ada, passwd: $6$a$b}]"
	cfg, env := moduletest.Load(t, s.Distro, config)
	_ = planUsers(moduletest.PlannerOf(cfg, env))[0].Run(ctx, s.Machine(env)) // the step is entered again either way
	s.WantCalls("useradd --home-dir /home/ada --create-home -- ada", "chpasswd --encrypted < ada:$6$a$b\n")
	s.Run(planUsers, config)
	s.WantCalls() // and the finished account is not taken back
}

func TestValueThatUseraddWouldRefuseCostsOnlyItself(t *testing.T) {
	for _, keys := range []string{
		"inactive: false", "inactive: true", "inactive: null", "inactive: ''", "inactive: soon", "inactive: 1.5",
		"expiredate: false", "shell: false", "gecos: false", "homedir: false", "primary_group: false", "groups: false",
		"selinux_user: no", "passwd: false", "hashed_passwd: false", "plain_text_passwd: false", "snapuser: false",
		"sudo: true", "sudo: [true]", "doas: true", "ssh_authorized_keys: false", "ssh_import_id: false", "uid: false",
	} {
		t.Run(keys, func(t *testing.T) {
			s := withAccountTools(moduletest.New(t))
			s.Run(planUsers, "users: [{name: ada, "+keys+"}]")
			s.WantCalls("useradd --home-dir /home/ada --create-home -- ada")
			s.WantNo(sudoersFile)
		})
	}
	s := withAccountTools(moduletest.New(t))
	s.Run(planUsers, "users: [{name: ada, gecos: 'Ada: admin', expiredate: 2040-01-01T10:00:00Z, inactive: -1, shell: bash}]")
	s.WantCalls("useradd --comment Ada  admin --home-dir /home/ada --shell /bin/bash --expiredate 2040-01-01 --inactive -1 --create-home -- ada")
}

func TestMissingShellLocksNobodyOut(t *testing.T) {
	const config = "users: [{name: ada, shell: /bin/zsh}, {name: git, shell: /usr/bin/git-shell}, {name: bob, shell: /bin/zsh}]\npackages: [zsh]"
	s := withAccountTools(moduletest.New(t))
	s.Run(planUsers, config)
	s.WantCalls("useradd --home-dir /home/ada --shell /bin/bash --create-home -- ada",
		"useradd --home-dir /home/git --shell /usr/bin/git-shell --create-home -- git", // which is meant to restrict
		"useradd --home-dir /home/bob --shell /bin/bash --create-home -- bob")
	s.Run(planLastShells, config)
	s.WantWarnings("shell_missing: the shell /bin/zsh of ada is not installed, so it is /bin/bash",
		"shell_missing: the shell /usr/bin/git-shell of git is not installed, so git cannot log in", "shell_missing: the shell /bin/zsh of bob")

	s.WriteFile("/bin/zsh", "")
	s.WriteFile("/etc/passwd", strings.Replace(s.ReadFile("/etc/passwd"), "/home/bob:/bin/bash", "/home/bob:/bin/sh", 1)) // by chsh
	s.Run(planShells, config)
	s.WantCalls("usermod --shell /bin/zsh -- ada")
	s.WantWarnings()
}

func TestSetPasswords(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/dev/console", "")
	s.Units["ssh.service"] = "active"
	s.Run(planPasswords, "{user: dev, password: $y$a$b$c, ssh_pwauth: true}")
	s.WantCalls("chpasswd --encrypted < dev:$y$a$b$c\n", "chage --lastday 0 -- dev", "systemd: revive ssh.service")
	s.Want("/etc/ssh/sshd_config.d/50-cloud-init.conf", "PasswordAuthentication yes\n")

	s.Run(planPasswords, "chpasswd: {expire: false, list: ['dev:RANDOM']}")
	_, shown, _ := strings.Cut(s.ReadFile("/dev/console"), "\n")
	if s.WantCalls("chpasswd < " + shown); len(shown) < 20 || strings.Contains(s.Task.String(), shown) {
		t.Errorf("the console shows %q, and the log %q", shown, s.Task.String())
	}
	moduletest.WantError(t, s.Try(planPasswords, "chpasswd: {users: [{name: ghost, password: a}]}"), "ghost: there is no such user")
}
