package modules

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/modules/scripts"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func planOf(t *testing.T, text string) []Step {
	t.Helper()
	return Plan(moduletest.Load(t, userdata.Distro{ID: "debian"}, text))
}

func find(t *testing.T, steps []Step, name string) Step {
	t.Helper()
	i := slices.IndexFunc(steps, func(step Step) bool { return step.Name == name })
	if i < 0 {
		t.Fatalf("there is no step %s", name)
	}
	return steps[i]
}

func TestWorkWaitsForItsUserOrVolume(t *testing.T) {
	steps := planOf(t, moduletest.HomeVolume+`
hostname: box
bootcmd: [a]
packages: [nginx]
runcmd: [b]
power_state: {mode: reboot}
write_files:
  - {path: /etc/early}
  - {path: /home/developer/not-on-the-volume}
  - {path: /opt/owned, owner: dev}
  - {path: /home/dev/.profile}
  - {path: /srv/site, owner: www}
  - {path: /etc/late, defer: true}
`)
	got := module.Mapped(steps, func(s Step) string { return fmt.Sprintf("%s %s: %s", s.Per, s.Name, s.Summary) })
	want := []string{
		"instance cloud-config/set_hostname: set the host name to box",
		"boot cloud-config/update_hostname: keep the host name, unless it was changed by hand",
		"boot cloud-config/bootcmd: run 1 entry",
		"instance cloud-config/write_files: write /etc/early, /home/developer/not-on-the-volume, /srv/site",
		"instance cloud-config/users_groups: create user dev",
		"instance cloud-config/write_files:users: write /opt/owned",
		"instance cloud-config/ssh: set up the host keys and the SSH keys of root",
		"boot cloud-config/spare_ssh_keys: accept the owners' keys until their homes are mounted",
		"instance cloud-config/write_files@home: write /home/dev/.profile",
		"instance cloud-config/users_groups:keys@home: set up the SSH keys of dev",
		"boot cloud-config/spare_ssh_keys@home: withdraw the spare keys",
		"instance cloud-config/locale: set the locale to C.UTF-8, unless one is set",
		"instance cloud-config/package_update_upgrade_install: refresh the package lists, install nginx",
		"instance cloud-config/write_files:owners: set the owner of /srv/site",
		"instance cloud-config/write_files_deferred: write /etc/late",
		"instance cloud-config/runcmd: run 1 entry",
		"instance cloud-config/keys_to_console: print the host keys on the console",
		"boot cloud-config/final_message: print the final message",
		"instance cloud-config/power_state_change: reboot now",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if runcmd := find(t, steps, "cloud-config/runcmd"); !runcmd.Script || runcmd.Timeout != 0 || runcmd.OnInterrupt != bootstrap.FailInterrupted {
		t.Errorf("runcmd is not planned as a user's script: %+v", runcmd)
	}
	if files := find(t, steps, "cloud-config/write_files@home"); files.Volume != "home" || files.OnInterrupt != bootstrap.RetryInterrupted {
		t.Errorf("got %+v", files)
	}
}

func TestOverridesAndModuleLists(t *testing.T) {
	steps := planOf(t, `
users: [dev]
packages: [left-out]
runcmd: [a]
write_files: [{path: /a}, {path: /home/dev/b}]
cloud_final_modules: [[scripts-user, always]]
landfall:
  overrides:
    cloud-config/write_files: {per: change, retries: 1}
    "cloud-config/write_files:users": {retries: 2}
    cloud-config/runcmd: {background: true, timeout: 1m}
`)
	if s := find(t, steps, "cloud-config/runcmd"); s.Per != bootstrap.PerBoot || !s.Background || s.Timeout != time.Minute {
		t.Errorf("got %+v", s)
	}
	if s := find(t, steps, "cloud-config/write_files:users"); s.Per != bootstrap.PerChange || s.Retries != 2 {
		t.Errorf("got %+v", s)
	}
	if slices.ContainsFunc(steps, func(s Step) bool { return strings.Contains(s.Name, "package") }) {
		t.Error("a module that the list leaves out is planned")
	}
}

func TestScriptDirectoriesIncludeWhatIsAboutToBeWritten(t *testing.T) {
	cfg, env := moduletest.Load(t, userdata.Distro{}, `write_files: [{path: /var/lib/cloud/scripts/per-boot/a, permissions: "0755"}]`)
	env.Root = fstest.MapFS{
		"var/lib/cloud/scripts/per-boot/b":      {Mode: 0o755},
		"var/lib/cloud/scripts/per-boot/README": {Mode: 0o644},
		"var/lib/cloud/scripts/per-once/z":      {Mode: 0o700},
	}
	scripts := slices.DeleteFunc(Plan(cfg, env), func(s Step) bool { return !s.Script })
	got := module.Mapped(scripts, func(s Step) string { return s.Name + " " + string(s.Per) })
	if want := []string{"script/per-once/z once", "script/per-boot/a boot", "script/per-boot/b boot"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTextFollowsOnlyItsOwnKeys(t *testing.T) {
	const base = "users: [{name: dev, uid: 1200}]\nwrite_files: [{path: /a, encoding: b64, content: %s}]"
	before, after := planOf(t, fmt.Sprintf(base, "/w==")), planOf(t, fmt.Sprintf(base, "/g=="))
	for i, step := range before {
		if changed := step.Text != after[i].Text; changed != (step.Name == "cloud-config/write_files") {
			t.Errorf("%s: changed is %v", step.Name, changed)
		}
	}
}

func TestPlansHoldNoSecrets(t *testing.T) {
	for _, step := range planOf(t, `
password: hunter2
users: [default, {name: dev, plain_text_passwd: hunter2}]
runcmd: [login hunter2]
packages: ["https://hunter2@example.com/a.rpm"]
apt: {proxy: "http://me:hunter2@proxy"}
phone_home: {url: "http://example.com/hunter2"}
write_files: [{path: /a, content: hunter2}]
`) {
		if strings.Contains(step.Name+step.Summary+step.Text, "hunter2") {
			t.Errorf("%s: %s", step.Name, step.Summary)
		}
	}
}

func TestOutputFile(t *testing.T) {
	for config, want := range map[string]string{
		"":                                     defaultOutput,
		"output: {all: '| tee -a /var/log/a'}": "/var/log/a",
		"output: {all: '> /a', final: '>>/b'}": "/b",
		"output: {all: '> /dev/null'}":         "",
		"output: {all: '| logger'}":            defaultOutput,
	} {
		cfg, _ := moduletest.Load(t, userdata.Distro{}, config)
		if got := outputFile(cfg.Output, stretch{Milestone: Scripts}, scripts.User); got != want {
			t.Errorf("%s: got %q", config, got)
		}
	}
}

func TestOutputFollowsNoLinkThatAUserCouldHaveMade(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/etc/secret", "root's\n")
	s.Must(os.Mkdir(s.Path("/tmp"), 0o755))
	s.Must(os.Chmod(s.Path("/tmp"), 0o777))
	// A hard link, since only root can make a symlink that is someone else's.
	s.Must(os.Link(s.Path("/etc/secret"), s.Path("/tmp/boot.log")))
	m := s.Machine(module.Env{})
	m.OutputFile = "/tmp/boot.log"
	m.AppendOutput("text\n")
	s.Want("/etc/secret", "root's\n")
	s.WantWarnings("output_unwritable")

	m.OutputFile = "/var/log/new/boot.log"
	m.AppendOutput("one\n")
	m.AppendOutput("two\n")
	s.Want(m.OutputFile, "one\ntwo\n")
}

func TestTextAppendedToAnAbsentTemplateAddsToTheBuiltInOne(t *testing.T) {
	const config = `
fqdn: box.example.com
manage_etc_hosts: true
manage_resolv_conf: true
resolv_conf: {nameservers: [192.0.2.1]}
ntp: {servers: [time.example.com]}
apt: {preserve_sources_list: false, primary: [{arches: [default], uri: "http://mirror"}]}
write_files:
  - {path: /etc/cloud/templates/hosts.debian.tmpl, append: true, content: "192.0.2.7 db db.{{ fqdn }}\n"}
  - {path: /etc/cloud/templates/resolv.conf.tmpl, append: true, content: "options edns0\n"}
  - {path: /etc/cloud/templates/chrony.conf.debian.tmpl, append: true, content: "maxslewrate 500\n"}
  - {path: /etc/cloud/templates/sources.list.debian.deb822.tmpl, append: true, content: "\nTypes: deb\nURIs: {{ mirror }}/extra\n"}
`
	s := moduletest.New(t)
	for _, plan := range []func(*module.Planner) []module.Job{files.Early.Plan, system.EtcHosts.Plan, system.ResolvConf.Plan, system.NTP.Plan, packages.Apt.Plan} {
		s.Run(plan, config)
	}
	for file, want := range map[string][]string{
		module.HostsFile:                         {"127.0.0.1 localhost\n", "127.0.1.1 box.example.com box\n", "192.0.2.7 db db.box.example.com\n"},
		"/etc/resolv.conf":                       {"nameserver 192.0.2.1\n", "options edns0\n"},
		"/etc/chrony/chrony.conf":                {"server time.example.com iburst\n", "maxslewrate 500\n"},
		"/etc/apt/sources.list.d/debian.sources": {"URIs: http://mirror\n", "URIs: http://mirror/extra\n"},
	} {
		for _, line := range want {
			if !module.HoldsLines(s.ReadFile(file), line) {
				t.Errorf("%s lacks %q:\n%s", file, line, s.ReadFile(file))
			}
		}
	}
}

func TestOnlyANewInstanceIsNamedAheadOfTheSteps(t *testing.T) {
	for _, test := range []struct{ last, config, want string }{
		{"", "hostname: box", "box"},
		{"i-0\n", "hostname: box", "box"},
		{"i-1\n", "hostname: box", ""},
		{"", "{hostname: box, preserve_hostname: true}", ""},
		{"", "{hostname: box, cloud_init_modules: [ssh]}", ""},
		{"", "hostname: two words", ""},
	} {
		s := moduletest.New(t)
		s.WriteFile("/var/lib/cloud/data/instance-id", test.last)
		cfg, env := moduletest.Load(t, s.Distro, test.config)
		system.NameHost(newPlanner(cfg, env), s.Machine(env))
		if s.Hostname != test.want || module.FirstWord(s.ReadFile("/etc/hostname")) != test.want {
			t.Errorf("%+v: got %q", test, s.Hostname)
		}
	}
}

func TestMetadataIsBlockedInEveryBoot(t *testing.T) {
	s := moduletest.New(t)
	s.Run(system.DisableEC2Metadata.Plan, "disable_ec2_metadata: true")
	s.WantCalls("ip route replace prohibit 169.254.169.254")
	if step := find(t, planOf(t, "disable_ec2_metadata: true"), "cloud-config/disable_ec2_metadata"); step.Per != bootstrap.PerBoot {
		t.Errorf("it runs per %s", step.Per)
	}
}
