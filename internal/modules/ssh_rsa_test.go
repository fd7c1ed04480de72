package modules

import (
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
)

// withKeygen has ssh-keygen call meanwhile, and then make a key of two words.
func withKeygen(s *scratch, meanwhile func() error) *scratch {
	s.write("/etc/ssh/sshd_config", "")
	keygen := func(tool host.Tool) (string, error) {
		file := tool.Argv[len(tool.Argv)-1]
		return "", errors.Join(meanwhile(), os.WriteFile(file, []byte("private"), 0o600), os.WriteFile(file+".pub", []byte("public"), 0o600))
	}
	s.tools["ssh-keygen"] = keygen
	return s
}

func TestRSAKeyComesFirstOnlyWhereSSHDNeedsIt(t *testing.T) {
	for _, test := range []struct {
		config, sshd string
		first        bool
	}{
		{config: "runcmd: [cat /etc/ssh/ssh_host_rsa_key.pub]"},
		{sshd: "HostKey /etc/ssh/ssh_host_rsa_key", first: true},
		{sshd: "HostKeyAlgorithms rsa-sha2-512", first: true},
		{config: "ssh_genkeytypes: [rsa]", first: true},
	} {
		s := withKeygen(newScratch(t), func() error { return nil })
		s.write("/etc/ssh/sshd_config", test.sshd)
		s.write(hostKeyFile("rsa"), "the image's")
		s.run(planSSH, test.config)
		if got := s.read(hostKeyFile("rsa")); got != map[bool]string{true: "private"}[test.first] {
			t.Errorf("%+v: the key is %q", test, got)
		}
	}
}

func TestWhoeverOpensTheRSAKeyWaitsForIt(t *testing.T) {
	read := make(chan string, 1)
	s := withKeygen(newScratch(t), func() error { return nil })
	s.run(planSSH, "")
	cfg, env := load(t, s.distro, "")
	job := planRSAKey(newPlanner(cfg, env))[0]
	job.prepare(t.Context(), s.machine(env))
	for _, half := range []string{"", ".pub"} {
		if _, err := os.OpenFile(s.path(hostKeyFile("rsa")+half), os.O_RDONLY|syscall.O_NONBLOCK, 0); !errors.Is(err, syscall.EWOULDBLOCK) {
			t.Fatalf("opening the key before it is made: %v", err)
		}
	}
	go func() { read <- s.read(hostKeyFile("rsa") + ".pub") }()
	s.must(job.run(t.Context(), s.machine(env)))
	if got := <-read; got != "public" || !job.background {
		t.Errorf("the reader got %q; background is %v", got, job.background)
	}
	s.want(hostKeyFile("rsa"), "private")
	s.wantMode(hostKeyFile("rsa"), 0o600)
	s.wantMode(hostKeyFile("rsa")+".pub", 0o644)
}

func TestSSHDThatIsStartingGetsTimeBeforeTheRSAKeyIsLeased(t *testing.T) {
	for state, want := range map[string]time.Duration{"active": 0, "activating": 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := withKeygen(newScratch(t), func() error { return nil })
			s.run(planSSH, "")
			s.units["ssh.service"] = state
			cfg, env := load(t, s.distro, "")
			job, began := planRSAKey(newPlanner(cfg, env))[0], time.Now()
			job.prepare(t.Context(), s.machine(env))
			if waited := time.Since(began); waited != want {
				t.Errorf("waited %v for an sshd that is %s", waited, state)
			}
			s.wantMode(hostKeyFile("rsa"), 0o600)
			s.must(job.run(t.Context(), s.machine(env)))
		})
	}
}

func TestRSAKeyThatAScriptRemovesStaysRemoved(t *testing.T) {
	s := newScratch(t)
	withKeygen(s, func() error { return os.Remove(s.path(hostKeyFile("rsa"))) })
	s.run(planSSH, "")
	for range 2 {
		s.run(planRSAKey, "")
		s.wantNo(hostKeyFile("rsa"))
	}
}

func TestRSAKeyIsMadeAfterAFailureOrACrash(t *testing.T) {
	s := withKeygen(newScratch(t), func() error { return errRefused })
	s.run(planSSH, "")
	wantError(t, s.try(planRSAKey, ""), "refused")
	s.wantNo(hostKeyFile("rsa"))
	s.write(hostKeyFile("rsa"), "") // as a crash leaves it
	withKeygen(s, func() error { return nil }).run(planRSAKey, "")
	s.want(hostKeyFile("rsa"), "private")
	s.wantMode(hostKeyFile("rsa"), 0o600)
}

func TestRetryOfTheSSHStepMakesTheRSAKeyItself(t *testing.T) {
	s := withKeygen(newScratch(t), func() error { return nil })
	s.run(planRSAKey, "") // after a first attempt that failed
	s.run(planSSH, "")
	s.want(hostKeyFile("rsa"), "private")
}

func TestConnectionsAreHeldWhileSSHDReloads(t *testing.T) {
	const keygen, reload = "(in the background) ssh-keygen -q -t rsa -N  -f /etc/ssh/.landfall-new-rsa", "systemctl reload -- ssh.service"
	policies := func(verb, rest string) string {
		return "ip -batch - < xfrm policy " + verb + " dir in src 0.0.0.0/0 dst 0.0.0.0/0 proto 6 dport 2222" + rest +
			"\nxfrm policy " + verb + " dir in src ::/0 dst ::/0 proto 6 dport 2222" + rest + "\n"
	}
	hold, release := policies("add", " action block limit time-hard 5"), policies("delete", "")
	for name, test := range map[string]struct {
		change func(*scratch)
		want   []string
	}{
		"as a rule":      {func(*scratch) {}, []string{keygen, "sshd -T", hold, reload, release}},
		"from a socket":  {func(s *scratch) { s.units["ssh.socket"] = "active" }, []string{keygen, "sshd -T", hold, "systemctl try-restart -- ssh.service", release}},
		"bad settings":   {func(s *scratch) { s.refuse("sshd -T") }, []string{keygen, "sshd -T"}},
		"before version": {func(s *scratch) { s.must(os.RemoveAll(s.path("/usr/lib"))) }, []string{keygen}},
	} {
		t.Run(name, func(t *testing.T) {
			s := withKeygen(newScratch(t), func() error { return nil })
			s.run(planSSH, "")
			s.write("/usr/lib/openssh/sshd-session", "")
			s.write("/proc/net/tcp", "0: 00000000:08AE 00000000:0000 0A 0:0 0:0 0 0 0 111\n")
			s.units["ssh.service"] = "active"
			s.answer("sshd -T", "port 2222\nlistenaddress [::]:2222\nlistenaddress 0.0.0.0:2222\n")
			s.write(loopbackExempt, "1\n")
			s.tools[reload] = func(host.Tool) (string, error) {
				s.want(loopbackExempt, "0\n")
				s.write("/proc/net/tcp", "0: 00000000:08AE 00000000:0000 0A 0:0 0:0 0 0 0 222\n")
				return "", nil
			}
			test.change(s)
			s.run(planRSAKey, "")
			s.wantCalls(test.want...)
			s.want(loopbackExempt, "1\n")
		})
	}
}

func TestOnlyAnSSHDThatStartedWithoutTheRSAKeyNeedsAReload(t *testing.T) {
	for state, want := range map[string]bool{"active": true, "activating": false, "inactive": false} {
		s := withKeygen(newScratch(t), func() error { return nil })
		s.units["ssh.service"] = state
		m, files := s.machine(Env{}), new(leasedKey)
		files.reserve(m)
		if missed, err := files.fill(t.Context(), m, "ssh.service"); missed != want || err != nil {
			t.Errorf("an sshd that is %s: got %v, %v", state, missed, err)
		}
	}
}

func TestHoldBeginsWhenNoHandshakeIsHalfDone(t *testing.T) {
	const handshake = "1: 650200C0:0016 010200C0:9C40 03 0:0 0:0 0 0 0 0\n"
	const between = 5 * time.Millisecond // two looks
	for name, test := range map[string]struct {
		atFirst, withHold string
		lasts, waited     time.Duration
		want              []string
	}{
		"none":              {lasts: time.Hour, want: []string{"add"}},
		"on another port":   {atFirst: strings.Replace(handshake, ":0016", ":0050", 1), lasts: time.Hour, want: []string{"add"}},
		"one that ends":     {atFirst: handshake, lasts: time.Second - between, waited: time.Second, want: []string{"add"}},
		"one that slips in": {withHold: handshake, lasts: time.Second - between, waited: time.Second, want: []string{"add", "delete", "add"}},
		"a scanner's":       {atFirst: handshake, lasts: time.Hour, waited: 3 * time.Second, want: []string{"add"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := newScratch(t), time.Now()
			var verbs []string
			s.tools["ip"] = func(tool host.Tool) (string, error) {
				if verbs = append(verbs, strings.Fields(tool.Input)[2]); len(verbs) == 1 {
					s.write("/proc/net/tcp6", test.withHold)
				}
				return "", nil
			}
			s.write("/proc/net/tcp", test.atFirst)
			defer time.AfterFunc(test.lasts, func() { _ = os.RemoveAll(s.path("/proc/net")) }).Stop()
			s.machine(Env{}).holdBetweenHandshakes(t.Context(), []int{22})
			if waited := time.Since(began); waited != test.waited || !slices.Equal(verbs, test.want) {
				t.Errorf("%s: got %q after %v", name, verbs, waited)
			}
		})
	}
}
