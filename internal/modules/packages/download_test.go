package packages

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
)

const aptDirs = "LISTS='/var/lib/apt/lists/'\nCACHE='/var/cache/apt/'\nARCHIVES='/var/cache/apt/archives/'\n"

func listed(uri, name string, size int) string {
	return fmt.Sprintf("'%s' %s %d SHA256:%064d\n", uri, name, size, 0)
}

// withApt has one deb to fetch, since a Scratch takes one call at a time.
func withApt(t *testing.T) *moduletest.Scratch {
	s := moduletest.New(t)
	for _, file := range []string{aptHelper, "/etc/apt/sources.list", aptListsDir + "/partial/keep", "/run/keep"} {
		s.WriteFile(file, "")
	}
	s.Answer("apt-config", aptDirs)
	s.Answer("apt-get --assume-yes -qq --print-uris", listed("http://mirror/git.deb", "git.deb", 3))
	s.Tools[aptHelper] = func(tool host.Tool) (string, error) {
		return "", os.WriteFile(tool.Argv[len(tool.Argv)-2], []byte("git"), 0o644)
	}
	return s
}

func wantWork(t *testing.T, s *moduletest.Scratch, want ...string) {
	t.Helper()
	var got []string
	for _, call := range s.Calls {
		if strings.HasPrefix(call, aptHelper) {
			got = append(got, "fetch")
		} else if !strings.Contains(call, "--") && !strings.HasPrefix(call, "apt-config") {
			got = append(got, strings.TrimPrefix(call, "apt-get "))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInstallationRepeatsOnlyWhatIsOutOfDate(t *testing.T) {
	const config = "packages: [git]"
	s := withApt(t)
	s.Run(planDownload, config)
	wantWork(t, s, "update", "fetch")
	s.Want("/var/cache/apt/archives/git.deb", "git")
	s.Run(planPackages, config)
	wantWork(t, s, "install git")
	s.Run(planPackages, config) // as "agent retry" does
	wantWork(t, s, "update", "fetch", "install git")

	for _, changed := range []string{"/etc/apt/sources.list.d/new.list", aptListsDir + "/other"} {
		s.Run(planDownload, config)
		s.WriteFile(changed, "")
		s.Run(planPackages, config)
		wantWork(t, s, "update", "fetch", "install git")
	}
	s.Run(planDownload, config)
	s.Must(os.Chtimes(s.Path(updatedFile), time.Time{}, time.Now().Add(-time.Hour)))
	s.Run(planPackages, config)
	wantWork(t, s, "update", "install git")
}

func TestFailedDownloadIsLeftToTheInstallation(t *testing.T) {
	const config = "packages: [git]"
	s := withApt(t)
	s.Exit("apt-get update", 100)
	s.Run(planDownload, config)
	wantWork(t, s, "update")

	s.Task.OnExec = nil
	s.Tools[aptHelper] = func(tool host.Tool) (string, error) {
		s.Must(os.WriteFile(tool.Argv[len(tool.Argv)-2], []byte("bad"), 0o644))
		return "", moduletest.ErrRefused
	}
	s.Run(planPackages, config)
	wantWork(t, s, "update", "fetch", "install git")
	s.WantNo("/var/cache/apt/archives/git.deb")
	s.WantNo("/var/cache/apt/archives/partial/git.deb.landfall")
	s.WantWarnings()

	s.Answer("apt-config", aptDirs+"HTTP_LIMIT='100'\n")
	s.Run(planPackages, config)
	wantWork(t, s, "update", "install git")
}

func TestHelperHasListsOfItsOwnWhileItRuns(t *testing.T) {
	s := withApt(t)
	var lists string
	s.Tools[aptHelper] = func(tool host.Tool) (string, error) {
		lists = strings.TrimPrefix(tool.Argv[2], "--option=Dir::State::lists=")
		if _, err := os.Stat(lists + "/auxfiles"); err != nil || !strings.HasPrefix(lists, s.Path("/run/landfall-apt-")) {
			t.Errorf("the helper is run as %q: %v", tool.Argv, err)
		}
		return "", moduletest.ErrRefused
	}
	s.Run(planDownload, "packages: [git]")
	wantWork(t, s, "update", "fetch")
	if _, err := os.Stat(lists); !os.IsNotExist(err) {
		t.Errorf("%s is left: %v", lists, err)
	}
}

func TestOnlyRemoteDebsWithAHashAndNoPasswordAreFetched(t *testing.T) {
	debs := parseDebs("NOTE: a remark\n" +
		listed("https://mirror:8443/pool/g%2b%2b.deb", "g++_4%3a14_amd64.deb", 5) +
		listed("mirror+file:/etc/apt/mirrors/debian.list/pool/a.deb", "a.deb", 1) +
		listed("https://me:secret@mirror/b.deb", "b.deb", 1) +
		listed("file:/srv/c.deb", "c.deb", 1) +
		listed("http://mirror/d.deb", "../d.deb", 1) +
		"'http://mirror/e.deb' e.deb 1 \n")
	if got := module.Mapped(debs, func(d deb) string { return d.name }); !slices.Equal(got, []string{"g++_4%3a14_amd64.deb", "a.deb"}) {
		t.Errorf("got %q", got)
	}
}

func TestLargeDebHasAConnectionToItself(t *testing.T) {
	lanes := spread(append(slices.Repeat([]deb{{size: 1 << 20}}, 2*(connections-1)), deb{size: 20 << 20}))
	if got := module.Mapped(lanes, func(lane []deb) int { return len(lane) }); !slices.Equal(got, []int{1, 2, 2, 2, 2, 2, 2, 2}) {
		t.Errorf("got %v", got)
	}
}

func runWithoutVolume(t *testing.T, s *moduletest.Scratch, plan func(*module.Planner) []module.Job, path string) {
	t.Helper()
	cfg, env := moduletest.Load(t, s.Distro, "packages: [git]\nlandfall: {volumes: [{name: late, device: LABEL=late, path: "+path+"}]}")
	env.Root, env.Mounted, s.Calls = os.DirFS(s.Path("/")), func(string) bool { return false }, nil
	s.Must(plan(moduletest.PlannerOf(cfg, env))[0].Run(t.Context(), s.Machine(env)))
}

func TestDownloadFillsNothingThatAVolumeWillCover(t *testing.T) {
	s := withApt(t)
	s.WriteFile("/data/apt/keep", "")
	s.Link("/var/cache/apt", "../../data/apt")
	for _, path := range []string{"/var/cache", "/var/cache/apt/archives", "/var/lib/apt", "/data"} {
		runWithoutVolume(t, s, planDownload, path)
		wantWork(t, s)
		runWithoutVolume(t, s, planPackages, path) // as for an optional one
		wantWork(t, s, "update", "install git")
	}
	runWithoutVolume(t, s, planDownload, "/home/dev")
	wantWork(t, s, "update", "fetch")
}

func TestDnfDownloadsWhileAVolumeIsLate(t *testing.T) {
	s := moduletest.New(t)
	s.Distro.ID = "fedora"
	s.WriteFile(dnfConf, "[main]\n")
	s.Run(planDownload, "packages: [git]")
	s.WantCalls()
	s.Run(planPackages, "packages: [git]")
	s.WantCalls("dnf -y --setopt=max_parallel_downloads=8 install git")

	s.WriteFile(dnfConf, "[main]\nmax_parallel_downloads = 2\ncachedir=/data/dnf\n")
	runWithoutVolume(t, s, planDownload, "/home/dev")
	s.WantCalls("dnf -y --setopt=timeout=10 --setopt=exit_on_lock=1 install --downloadonly git")
	runWithoutVolume(t, s, planDownload, "/data")
	s.WantCalls()
}

func TestDnfOutwaitsOtherTransactions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := moduletest.New(t)
		s.Distro.ID = "fedora"
		s.WriteFile(rpmLocks[0], "")
		var holders sync.WaitGroup
		defer holders.Wait()
		hold := func(duration time.Duration) {
			file, err := os.OpenFile(s.Path(rpmLocks[0]), os.O_RDWR, 0)
			s.Must(err)
			// A process does not see its own locks of the older kind.
			s.Must(unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
			holders.Go(func() {
				time.Sleep(duration)
				file.Close()
			})
		}
		s.Task.OnExec = func(bootstrap.Command) error {
			if len(s.Calls) > 4 {
				return nil
			}
			hold(time.Minute)
			return &bootstrap.ExitError{Code: 1}
		}
		s.Run(planPackages, "packages: [git]")
		s.WantCalls(slices.Repeat([]string{"dnf -y install git"}, 5)...)

		hold(time.Hour)
		moduletest.WantError(t, s.Try(planPackages, "packages: [git]"), "which holds /run/dnf/rpmtransaction.lock: end it and retry")
		s.WantCalls()
	})
}
