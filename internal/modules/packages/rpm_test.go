package packages

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestYumRepos(t *testing.T) {
	s := moduletest.New(t)
	s.Distro = userdata.Distro{ID: "rocky", Like: []string{"rhel"}}
	s.WriteFile("/etc/yum.repos.d/base.repo", "the image's")
	s.Run(planYumRepos, `yum_repos:
  my repo: {baseurl: [http://a, http://b], Skip-If-Unavailable: yes, enabled: false, priority: 10, name: "x\n[evil]"}
  base: {baseurl: http://c}
  nowhere: {name: n}
`)
	s.Want("/etc/yum.repos.d/my-repo.repo", "[my-repo]\nbaseurl=http://a\n\thttp://b\nskip_if_unavailable=1\nenabled=0\npriority=10\nname=x\n\t[evil]\n")
	s.Want("/etc/yum.repos.d/base.repo", "the image's")
	s.WantWarnings("repo_incomplete: yum repository nowhere")
}

func TestZypperSettings(t *testing.T) {
	s := moduletest.New(t)
	s.Distro = userdata.Distro{ID: "opensuse-leap", Like: []string{"suse"}}
	s.WriteFile("/etc/zypp/zypp.conf", "[main]\n# gpgcheck = 1\ngpgcheck = 0")
	for range 2 {
		s.Run(planZypper, "zypper: {config: {reposdir: /repos, gpgcheck: true}, repos: [{id: oss, baseurl: http://a, enabled: 0}]}")
		s.Want("/etc/zypp/zypp.conf", "[main]\n# gpgcheck = 1\ngpgcheck=1\nreposdir=/repos\n")
		s.Want("/repos/oss.repo", "[oss]\nbaseurl=http://a\nenabled=0\nautorefresh=1\n")
	}
}

func TestRPMToolsRetryOnlyFailures(t *testing.T) {
	wanted := []userdata.Package{{Name: "git"}, {Name: "vim", Version: "9.1"}}
	for _, test := range []struct {
		tool    func(*module.Machine) rpmTool
		results []error
		command string
		failure string
	}{
		{func(m *module.Machine) rpmTool { return dnf(m, "dnf") }, []error{&bootstrap.ExitError{Code: 1}, nil}, "dnf -y install git vim-9.1", ""},
		{func(m *module.Machine) rpmTool { return dnf(m, "yum") }, []error{bootstrap.ErrInterrupted}, "yum -y install git vim-9.1", "interrupted"},
		{zypper, []error{&bootstrap.ExitError{Code: 102}}, "zypper --non-interactive install --auto-agree-with-licenses git vim=9.1", ""},
		{zypper, slices.Repeat([]error{&bootstrap.ExitError{Code: 104}}, 3), "zypper --non-interactive install --auto-agree-with-licenses git vim=9.1", "zypper install failed 3 times: exit status 104"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := moduletest.New(t)
			s.Task.OnExec = func(bootstrap.Command) error { return test.results[len(s.Task.Commands)-1] }
			_, err := test.tool(s.Machine(module.Env{})).install(t.Context(), wanted)
			if test.failure != "" {
				moduletest.WantError(t, err, test.failure)
			} else {
				s.Must(err)
			}
			if want := slices.Repeat([]string{test.command}, len(test.results)); !slices.Equal(s.Task.Commands, want) {
				t.Errorf("got %q, want %q", s.Task.Commands, want)
			}
		})
	}
}
