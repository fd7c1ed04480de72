package ssh

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// withKeygen has ssh-keygen make a key that holds the name of its draft.
func withKeygen(t *testing.T) *moduletest.Scratch {
	s := moduletest.New(t)
	s.WriteFile("/etc/ssh/sshd_config", "")
	s.WriteFile("/run/utmp", "")
	s.Tools["ssh-keygen"] = func(tool host.Tool) (string, error) {
		file := tool.Argv[len(tool.Argv)-1]
		key := []byte(strings.TrimPrefix(file, s.Path("/")))
		return "", errors.Join(os.WriteFile(file, key, 0o600), os.WriteFile(file+".pub", []byte("public \n"), 0o600))
	}
	return s
}

const earlyKey, stepsKey = "/run/.landfall-new-rsa", "/etc/ssh/.landfall-new-rsa"

func runWith(t *testing.T, s *moduletest.Scratch, search *RSASearch, config string) {
	cfg, env := moduletest.Load(t, s.Distro, config)
	env.RSASearch = search
	p := moduletest.PlannerOf(cfg, env)
	search.Consider(p)
	s.Must(planSSH(p)[0].Run(t.Context(), s.Machine(env)))
}

func TestOneStepMakesEveryHostKey(t *testing.T) {
	for name, test := range map[string]struct {
		file, config, want string
		searched           bool
	}{
		"first boot":        {searched: true, want: earlyKey},
		"the image has one": {file: HostKeyFile("rsa"), searched: true, want: earlyKey},
		"nobody searches":   {want: stepsKey},
		"a clone":           {file: "/var/lib/cloud/data/instance-id", searched: true, want: stepsKey},
		"with a seed":       {config: "random_seed: {data: a}", searched: true, want: stepsKey},
	} {
		t.Run(name, func(t *testing.T) {
			s := withKeygen(t)
			if test.file != "" {
				s.WriteFile(test.file, "old")
			}
			search := NewRSASearch(s.Machine(module.Env{}))
			if test.searched {
				search.Search(t.Context())
			}
			runWith(t, s, search, test.config)
			s.Want(HostKeyFile("rsa"), test.want)
			s.WantNo(test.want)
			for _, kind := range UsualHostKeys() {
				s.WantMode(HostKeyFile(kind), 0o600)
				s.WantMode(HostKeyFile(kind)+".pub", 0o644)
			}
			if _, found := search.Take(t.Context()); found {
				t.Error("a key is left to take")
			}
		})
	}
}

func TestLaterBootSearchesForNothing(t *testing.T) {
	for _, files := range [][]string{{"/var/lib/cloud/data/instance-id"}, {host.JournalDir + "/steps", HostKeyFile("rsa")}} {
		s := withKeygen(t)
		for _, file := range files {
			s.WriteFile(file, "text")
		}
		NewRSASearch(s.Machine(module.Env{})).Search(t.Context())
		s.WantCalls()
	}
}

// endless is a system whose tools run until they are cancelled.
type endless struct{ module.System }

func (endless) Output(ctx context.Context, _ host.Tool) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

func TestSearchEndsWhenNoRSAKeyIsWanted(t *testing.T) {
	for _, config := range []string{"ssh_genkeytypes: [ed25519]", "ssh_keys: {rsa_private: given}", "ssh_deletekeys: false"} {
		synctest.Test(t, func(t *testing.T) {
			s := withKeygen(t)
			s.WriteFile(HostKeyFile("rsa"), "the image's")
			m := s.Machine(module.Env{})
			m.System = endless{s}
			search := NewRSASearch(m)
			var owner sync.WaitGroup
			owner.Go(func() { search.Search(t.Context()) })
			synctest.Wait()
			search.Consider(moduletest.PlannerOf(moduletest.Load(t, s.Distro, config)))
			owner.Wait() // or the bubble reports a deadlock
			if _, found := search.Take(t.Context()); found {
				t.Errorf("%s: a key was found", config)
			}
		})
	}
}

func TestRSAKeyThatTheFirstReleasePutOffIsMade(t *testing.T) {
	s := withKeygen(t)
	isPlanned := func() bool {
		cfg, env := moduletest.Load(t, s.Distro, "")
		env.Root = os.DirFS(s.Path("/"))
		return len(planRSAKey(moduletest.PlannerOf(cfg, env))) > 0
	}
	if s.WriteFile(module.StateDir+"/rsa-key", "i-1"); isPlanned() {
		t.Error("a key that was made, and perhaps removed since, is planned")
	}
	s.WriteFile(module.StateDir+"/rsa-key", "due\n")
	s.WriteFile(HostKeyFile("rsa"), "") // as that release left it
	s.Run(planRSAKey, "")
	if s.Want(HostKeyFile("rsa"), stepsKey); isPlanned() {
		t.Error("it is planned again")
	}
}

func TestAnInstanceKeepsItsHostKeys(t *testing.T) {
	const oldNote = module.StateDir + "/host-keys-instance"
	for name, test := range map[string]struct {
		old, want string
		lost      bool
	}{
		"after an upgrade":       {old: "i-1\n", want: "known"},
		"a clone of an old one":  {old: "i-0\n", want: stepsKey},
		"with a damaged journal": {lost: true, want: "known"},
	} {
		t.Run(name, func(t *testing.T) {
			s := withKeygen(t)
			s.WriteFile(HostKeyFile("rsa"), "known")
			if s.Task.NotesLost = test.lost; test.old != "" {
				s.WriteFile(oldNote, test.old)
			}
			s.Run(planSSH, "")
			s.Want(HostKeyFile("rsa"), test.want)
			s.WantNo(oldNote)
			s.Run(planSSH, "")
			s.WantCalls()
			if test.lost {
				s.WantWarnings("host_keys_kept")
			}
		})
	}
}

func TestEarlyKeyIsOneThatOpenSSHReads(t *testing.T) {
	keygen := need.Program(t, "ssh-keygen")
	s := withKeygen(t)
	s.Tools["ssh-keygen"] = func(tool host.Tool) (string, error) { return tool.Output(t.Context()) }
	search := NewRSASearch(s.Machine(module.Env{}))
	search.Search(t.Context())
	s.Calls = nil
	runWith(t, s, search, "")
	s.WantCalls()
	public, err := host.Output(t.Context(), keygen, "-y", "-f", s.Path(HostKeyFile("rsa")))
	s.Must(err)
	s.Want(HostKeyFile("rsa")+".pub", strings.TrimSpace(public)+" "+keyComment()+"\n")
}
