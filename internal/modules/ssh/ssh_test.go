package ssh

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func planMissingHostKeys(p *module.Planner) []module.Job { return []module.Job{MissingHostKeys(p)} }

func TestHostKeysAreOnesThatOpenSSHReads(t *testing.T) {
	keygen := need.Program(t, "ssh-keygen")
	s := moduletest.New(t)
	s.WriteFile(HostKeyFile("ecdsa"), "the image's")
	s.Tools["ssh-keygen"] = func(tool host.Tool) (string, error) { return tool.Output(t.Context()) }
	s.Run(planMissingHostKeys, "")
	s.Want(HostKeyFile("ecdsa"), "the image's")
	for _, kind := range []string{"rsa", "ed25519"} {
		public, err := exec.Command(keygen, "-y", "-f", s.Path(HostKeyFile(kind))).Output()
		s.Must(err)
		s.Want(HostKeyFile(kind)+".pub", string(public))
	}
}

func TestKeysGoWhereSSHDLooks(t *testing.T) {
	s := moduletest.New(t)
	const config = `users: [{name: dev, ssh_authorized_keys: ["ssh-ed25519 A\nssh-ed25519 B\n", "<your key>"]}]`
	s.WriteFile("/etc/ssh/sshd_config", "AuthorizedKeysFile /etc/shared /etc/keys/%u\n")
	s.Run(planUsersKeys, config)
	s.Want("/etc/keys/dev", "ssh-ed25519 A\nssh-ed25519 B\n")
	s.WantWarnings("ssh_key_invalid: key 2 of dev")

	s.WriteFile("/etc/ssh/sshd_config", "Port 22\n")
	s.Run(planUsersKeys, config)
	for path, want := range map[string]os.FileMode{"/home/dev/.ssh": 0o700, "/home/dev/.ssh/authorized_keys": 0o600} {
		if info, err := os.Stat(s.Path(path)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v", path, info, err)
		}
	}
}

func TestRootAsDefaultUserIsNotRedirected(t *testing.T) {
	cfg, env := moduletest.Load(t, moduletest.New(t).Distro, "{user: root, ssh_authorized_keys: [ssh-ed25519 A]}")
	if grants := defaultGrants(moduletest.PlannerOf(cfg, env)); len(grants) != 1 || strings.Contains(grants[0].Options, "command=") {
		t.Errorf("got %+v", grants)
	}
}

func TestSpareKeysFollowTheVolume(t *testing.T) {
	s := moduletest.New(t)
	_, env := moduletest.Load(t, s.Distro, moduletest.HomeVolume)
	s.Must(SyncSpareKeys(t.Context(), s.Machine(env)))
	s.WriteFile(module.StateDir+"/"+savedKeysFile, `{"instance": "i-1", "users": {"dev": {"volume": "/home/dev", "keys": "key"}}}`)
	for _, test := range []struct {
		instance         string
		mounted, offered bool
	}{{"i-1", false, true}, {"i-1", true, false}, {"", false, true}, {"i-2", false, false}} {
		env.Instance.ID, env.Mounted = test.instance, func(string) bool { return test.mounted }
		s.Must(SyncSpareKeys(t.Context(), s.Machine(env)))
		if test.offered {
			s.Want(spareKeysDir+"/dev", "key")
		} else {
			s.WantNo(spareKeysDir + "/dev")
		}
	}
}

func TestSSHDWhoseTurnCameBeforeItsKeysIsRestarted(t *testing.T) {
	const socket, service = "systemd: revive ssh.socket", "systemd: revive ssh.service"
	for state, want := range map[string][]string{
		"inactive": nil, "active": {service}, "reloading": {service}, "activating": {service}, "deactivating": {service}, "failed": {socket, service},
	} {
		for _, plan := range []func(*module.Planner) []module.Job{planSSH, planMissingHostKeys} {
			s := moduletest.New(t)
			s.WriteFile(HostKeyFile("rsa"), "the image's")
			s.Units["ssh.service"], s.Units["ssh.socket"] = state, state
			s.Run(plan, "ssh_deletekeys: false")
			s.WantCalls(want...)
		}
	}
}

func TestSSHImportID(t *testing.T) {
	const config = "{user: {name: dev, ssh_import_id: [gh:b]}, ssh_import_id: [gh:a]}"
	s := moduletest.New(t)
	s.Run(planSSHImportID, config)
	s.WantCalls("dev: ssh-import-id gh:a gh:b")
	s.Missing = []string{"ssh-import-id"}
	s.Run(planSSHImportID, config)
	s.WantWarnings("ssh_import_id_missing")
}

func TestSystemAccountWithKeysOwnsItsHome(t *testing.T) {
	need.Root(t)
	for name, test := range map[string]struct {
		keys, file string
		want       int
	}{
		"a new home":              {want: 900},
		"made by write_files":     {file: "/srv/app/conf/a", want: 900},
		"the image's directory":   {file: "/srv/app/other", want: 0},
		"an account without home": {keys: "no_create_home: true", want: 0},
	} {
		s := moduletest.New(t)
		s.WriteFile("/etc/passwd", "app:x:900:900::/srv/app:/bin/sh\n")
		if test.file != "" {
			s.WriteFile(test.file, "")
		}
		s.Run(planUsersKeys, "write_files: [{path: /srv/app/conf/a}]\n"+
			"users: [{name: app, system: true, homedir: /srv/app, ssh_authorized_keys: [ssh-ed25519 A], "+test.keys+"}]")
		s.Want("/srv/app/.ssh/authorized_keys", "ssh-ed25519 A\n")
		for dir, want := range map[string]int{"/srv": 0, "/srv/app": test.want} {
			info, err := os.Stat(s.Path(dir))
			if s.Must(err); module.OwnerOf(info).UID != want {
				t.Errorf("%s: %s belongs to %v", name, dir, module.OwnerOf(info))
			}
		}
	}
}

func TestSpareKeysStayAwayOnceTheFirstReleaseHadKeysAtHome(t *testing.T) {
	s := moduletest.New(t)
	offer := func(p *module.Planner) []module.Job { return planSpareKeys(p)[:1] }
	s.Run(offer, moduletest.HomeVolume)
	s.Want(spareKeysDir+"/dev", "ssh-ed25519 DEV\n")
	s.WriteFile(module.StateDir+"/keys-at-home-dev", "i-1")
	for range 2 {
		s.Run(offer, moduletest.HomeVolume)
		s.WantNo(spareKeysDir + "/dev")
		s.WantNo(module.StateDir + "/keys-at-home-dev")
	}
}
