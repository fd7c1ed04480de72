package system

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestHostNameIsKeptOnceChangedByHand(t *testing.T) {
	s := moduletest.New(t)
	s.Run(planSetHostname, "hostname: one")
	s.Run(planUpdateHostname, "hostname: two")
	s.Want(hostnameFile, "two\n")
	s.WriteFile(hostnameFile, "# mine\nby-hand\n")
	s.Run(planUpdateHostname, "hostname: three")
	if s.Hostname != "two" {
		t.Errorf("the kernel's name is %q", s.Hostname)
	}
}

func TestPlatformsHostNameIsNeverTrusted(t *testing.T) {
	for _, name := range []string{"web\n192.0.2.66 evil.example.com", "web.a\n192.0.2.66 evil", "evil\rweb", "web.a evil", "web#evil", "evil\x00"} {
		for _, config := range []string{"manage_etc_hosts: true", "manage_etc_hosts: localhost", "{manage_etc_hosts: true, hostname: box, prefer_fqdn_over_hostname: true}"} {
			s := moduletest.New(t)
			s.Instance.Hostname = name
			s.Run(planSetHostname, config)
			s.Run(planEtcHosts, config)
			all := s.Hostname + s.ReadFile(hostnameFile) + s.ReadFile(previousHostname) + s.ReadFile(module.HostsFile)
			if strings.Contains(all, "evil") || s.ReadFile(module.HostsFile) == "" {
				t.Errorf("%q with %s comes to %q", name, config, all)
			}
			s.WantWarnings("hostname_invalid")
		}
	}
}

func TestHostsTemplateIsThereForCommandsToEdit(t *testing.T) {
	const config, template = "{hostname: box, manage_etc_hosts: true, bootcmd: [sed -i 1p /etc/cloud/templates/hosts.*]}", "/etc/cloud/templates/hosts.debian.tmpl"
	s := moduletest.New(t)
	s.Run(planHostsTemplate, config)
	s.WriteFile(template, strings.Replace(s.ReadFile(template), "127.0.1.1", "192.0.2.9", 1))
	s.Run(planEtcHosts, config)
	if text := s.ReadFile(module.HostsFile); !module.HoldsLines(text, "192.0.2.9 ") || !strings.Contains(text, " box\n127.0.0.1 localhost\n") {
		t.Errorf("got %q", text)
	}

	// As `echo >>` left it under an earlier release.
	s.WriteFile(template, "192.0.2.7 db\n")
	s.Run(planEtcHosts, config)
	if text := s.ReadFile(module.HostsFile); !module.HoldsLines(text, "127.0.0.1 localhost\n") || !module.HoldsLines(text, "192.0.2.7 db\n") {
		t.Errorf("got %q", text)
	}
	s.WriteFile(template, "127.0.0.1 localhost $hostname\n")
	s.Run(planEtcHosts, config)
	s.Want(module.HostsFile, "127.0.0.1 localhost box\n")
}

func TestHostNames(t *testing.T) {
	for _, test := range []struct{ distro, platform, config, want string }{
		{"debian", "web.example.com", "", "web"},
		{"debian", "10.0.0.5", "", "ip-10-0-0-5"},
		{"debian", "web", "hostname: box.example.com", "box"},
		{"debian", "web", "{fqdn: box.example.com, prefer_fqdn_over_hostname: true}", "box.example.com"},
		{"debian", "web", "preserve_hostname: true", ""},
		{"debian", "", "", ""},
		{"rhel", "web.example.com", "", "web.example.com"},
		{"rhel", "web", "hostname: box", "box"},
		{"rhel", "web." + strings.Repeat("long.", 13) + "com", "", "web"},
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: test.distro}, test.config)
		env.Instance.Hostname = test.platform
		if got := wantedHostname(moduletest.PlannerOf(cfg, env)); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
