package modules

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestWhatAModuleListLeavesOutIsNamed(t *testing.T) {
	for config, want := range map[string]string{
		"packages: [a]\ncloud_final_modules: [scripts-user]":              "no_effect 2:1 packages: is not applied, as in cloud-init, because cloud_final_modules (user-data:3) leaves out package_update_upgrade_install",
		"write_files: [{path: /a, defer: true}]\ncloud_final_modules: []": "no_effect 2:26 write_files[0].defer: is not applied",
		"runcmd: [a]\ncloud_config_modules: [ntp]":                        "no_effect 2:1 runcmd: is not applied",
		"landfall: {overrides: {cloud-config/nope: {retries: 1}}}":        "unknown_name 2:24 landfall.overrides.cloud-config/nope",
		"landfall: {overrides: {cloud-config/swap: {retries: 1}}}":        "",
		"ntp:\ncloud_config_modules: []\ncloud_init_modules: [ntp]":       "",
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, config)
		wantFinding(t, config, Check(cfg, Plan(cfg, env)), want)
	}
}

// wantFinding checks how the only finding begins, or with "" that there is none.
func wantFinding(t *testing.T, config string, findings userdata.Findings, want string) {
	t.Helper()
	got := module.Mapped(findings, func(f userdata.Finding) string {
		return fmt.Sprintf("%s %d:%d %s: %s", f.Code, f.Line, f.Column, f.Key, f.Message)
	})
	if len(got) != min(len(want), 1) || want != "" && !strings.HasPrefix(got[0], want) {
		t.Errorf("%s:\ngot  %q\nwant %q", config, got, want)
	}
}

func TestPreviewSaysWhatTheBootWouldRefuse(t *testing.T) {
	long := strings.Repeat("a", 65)
	for config, want := range map[string]string{
		"hostname: " + long:                                                                "bad_value 2:1 hostname: the host name will stay",
		"fqdn: " + long + ".example.com":                                                   "bad_value 2:1 fqdn: the host name will stay",
		"write_files: [{path: /a, owner: deploy}]":                                         "unknown_name 2:26 write_files[0].owner: nothing here creates the user deploy",
		"write_files: [{path: /a, owner: 'root:ops'}]":                                     "unknown_name 2:26 write_files[0].owner: nothing here creates the group ops",
		"{write_files: [{path: /a, owner: 'ada:ops'}], users: [{name: ada, groups: ops}]}": "",
		"{write_files: [{path: /a, owner: 'nginx:www-data'}, {path: /b, owner: '1000:users'}], packages: [nginx]}": "",
		"users: [{name: ada, sudo: ALL=(ALL) NOPASSWD ALL}]":                                                       "bad_value 2:21 users[0].sudo: rule 1 will be left out: NOPASSWD needs a colon",
		"user: {sudo: ALL}":                      "bad_value 2:8 user.sudo: rule 1 will be left out",
		"users: [{name: ada, doas: permit bob}]": "bad_value 2:21 users[0].doas: rule 1 must permit or deny ada",
		"users: [{name: ada, shell: /bin/zsh}]":  "unknown_name 2:21 users[0].shell: nothing here installs /bin/zsh",
		"{users: [{name: ada, shell: /bin/zsh}, {name: b, shell: /sbin/nologin}, {name: c, shell: /bin/bash}], packages: [zsh]}": "",
		"users: [{name: ada, expiredate: 2040-13-01}]":                            "bad_value 2:21 users[0].expiredate",
		"users: [{name: ada, expiredate: 2040-12-01}, {name: b, expiredate: -1}]": "",
		"ssh_authorized_keys: [ssh-ed25519 AAAA, <key>]":                          "bad_value 2:41 ssh_authorized_keys[1]: will be left out",
		"ssh_genkeytypes: [dsa]":                                                  "bad_value 2:19 ssh_genkeytypes[0]",
		"groups: [{ops: [ghost]}]":                                                "unknown_name 2:1 groups: nothing here creates ghost",
		"chpasswd: {list: ['ghost:a']}":                                           "unknown_name 2:1 chpasswd: nothing here creates the user ghost",
		"locale: en US":                                                           "bad_value 2:1 locale",
		"timezone: America/New York":                                              "unknown_name 2:1 timezone",
		"timezone: UTC":                                                           "",
		"fqdn: a..b":                                                              "bad_value 2:1 fqdn: no resolver",
		"ntp: {ntp_client: openntpd}":                                             "bad_value 2:7 ntp.ntp_client",
		"rsyslog: {remotes: {a: one two three}}":                                  "bad_value 2:11 rsyslog.remotes",
		"ca_certs: {trusted: [text]}":                                             "bad_value 2:22 ca_certs.trusted[0]",
		"apt: {sources: {a: {key: text}}}":                                        "bad_value 2:21 apt.sources.a.key",
		"apt: {add_apt_repo_match: '('}":                                          "bad_value 2:7 apt.add_apt_repo_match",
		"yum_repos: {a/b: {baseurl: c}}":                                          "bad_value 2:13 yum_repos.a/b",
		"zypper: {repos: [{id: a/b, baseurl: c}]}":                                "bad_value 2:19 zypper.repos[0].id",
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, config)
		wantFinding(t, config, Preview(cfg, env, Plan(cfg, env)), want)
	}
}

func TestPreviewTakesTheImagesWord(t *testing.T) {
	image := fstest.MapFS{
		"etc/passwd": {Data: []byte("deploy:x:900:900::/:/bin/sh\n")}, "etc/group": {Data: []byte("ops:x:900:\n")},
		"bin/zsh": {}, "usr/share/zoneinfo/UTC": {},
	}
	for config, want := range map[string]string{
		"{write_files: [{path: /a, owner: 'deploy:ops'}], users: [{name: a, shell: /bin/zsh}], timezone: UTC}": "",
		"timezone: Europe/Pariss":              "unknown_name 2:1 timezone",
		"users: [{name: a, shell: /bin/bash}]": "unknown_name 2:19 users[0].shell",
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, config)
		env.Root = image
		wantFinding(t, config, Preview(cfg, env, nil), want)
	}
}

func TestPreviewSearchesForOnlySoManyNames(t *testing.T) {
	config := "write_files:\n"
	for i := range 100 {
		config += fmt.Sprintf("- {path: /a%d, owner: u%d}\n", i, i/2)
	}
	cfg, env := moduletest.Load(t, userdata.Distro{}, config)
	if findings := Preview(cfg, env, nil); len(findings) != 40 {
		t.Errorf("got %d findings, want two for each of 20 names", len(findings))
	}
}

func TestMistakeInAToolsKeyCostsThatKeyAlone(t *testing.T) {
	for _, config := range []string{
		"chef: {run_list: [a]}", "chef: {server_url: a, validation_name: b, log_level: 'a; b'}", "puppet: [a]", "puppet: {conf: {agent: a}}",
		"ansible: {pull: {url: a}}", "ansible: {install_method: brew}", "salt_minion: {conf: text}", "apt_pipelining: 9", "apt_pipelining: true",
		"wireguard: {interfaces: [{name: ../a, content: b}]}", "random_seed: {data: text, encoding: gzip}", "random_seed: {command_required: true}",
		"rh_subscription: {username: a}", "grub-dpkg: {enabled: maybe}", "disable_ec2_metadata: maybe", "write_metadata: [{data: [a]}]",
	} {
		input := userdata.Input{UserData: []byte("#cloud-config\nusers: [ada]\n" + config)}
		cfg, findings := userdata.Load(t.Context(), input)
		key, _, _ := strings.Cut(config, ":")
		if len(findings) == 0 || findings.HasErrors() || !strings.HasSuffix(findings[0].Message, "; so "+key+" is not applied") {
			t.Errorf("%s: got %v", config, findings)
		}
		if got, want := len(Plan(cfg, module.Env{})), len(planOf(t, "users: [ada]")); got != want {
			t.Errorf("%s: got %d steps, want %d", config, got, want)
		}
	}
}
