package userdata

import (
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// secret stands in the cases for values that no finding may quote.
const secret = "s3cr3t"

func volume(keys string) string { return "landfall:\n  volumes:\n  - {name: v, " + keys + "}" }
func step(keys string) string   { return "landfall:\n  steps:\n  - {" + keys + "}" }

func TestEachMistakeHasOneFinding(t *testing.T) {
	for _, c := range []struct{ yaml, want, says string }{
		{"write_files:\n- path: /a\n  permissionz: '0600'", "warning unknown_key 4:3 write_files[0].permissionz", "did you mean permissions?"},
		{"powerstate: {mode: halt}", "warning unknown_key 2:1 powerstate", "did you mean power_state?"},
		{"write-files: []", "warning unknown_key 2:1 write-files", "did you mean write_files?"},
		{"users:\n- name: a\n  ssh_pwauth: true", "warning unknown_key 4:3 users[0].ssh_pwauth", "top level"},
		{"users: [{name: a, home: /a}]", "warning unknown_key 2:19 users[0].home", "did you mean homedir?"},
		{"lock_passwd: false", "warning unknown_key 2:1 lock_passwd", "an entry of users"},
		{"steps: []", "warning unknown_key 2:1 steps", "under landfall"},
		{"coreos: {}", "warning unknown_key 2:1 coreos", "ignored"},
		{"fonts: []", "warning unknown_key 2:1 fonts", "ignored"},
		{"lxd: {a: b}", "warning unsupported 2:1 lxd", "Landfall does not"},
		{"output: {all: '| logger'}", "warning unsupported 2:10 output.all", "tee"},
		{"network: {version: 2}", "warning no_effect 2:1 network", "network-config"},
		{"landfall: {platform: ec2}", "warning no_effect 2:12 landfall.platform", "image"},
		{"hostname: a\nhostname: b", "warning duplicate_key 3:1 hostname", "line 2"},
		{"write_files: [{path: /a, permissions: 644}]", "warning decimal_mode 2:26 write_files[0].permissions", "1204"},
		{"resolv_conf: {domain: a}", "warning no_effect 2:1 resolv_conf", "manage_resolv_conf"},
		{"users: [a]\npassword: " + secret, "warning no_effect 3:1 password", "default"},
		{"users: [{name: a, passwd: " + secret + "}]", "warning bad_value 2:19 users[0].passwd", "not a password hash"},
		{"final_message: “a”", "warning encoding 2:16", "curly quotes"},

		{"landfal: {}", "error near_miss 2:1 landfal", "did you mean landfall?"},
		{"Landfall: {}", "error near_miss 2:1 Landfall", "did you mean landfall?"},
		{"mount: []", "error near_miss 2:1 mount", "did you mean mounts?"},
		{"volumes: []", "error near_miss 2:1 volumes", "under landfall"},
		{"landfall: {volume: []}", "error near_miss 2:12 landfall.volume", "did you mean volumes?"},
		{"landfall: {mounts: []}", "error near_miss 2:12 landfall.mounts", "top level"},
		{"users:\n- name: a\n  landfall: {}", "error near_miss 4:3 users[0].landfall", "top level"},
		{volume("device: d, path: /a, onwer: a"), "error near_miss 4:36 landfall.volumes[0].onwer", "did you mean owner?"},
		{volume("device: d, path: /a, colour: a"), "warning unknown_key 4:36 landfall.volumes[0].colour", "ignored"},
		{volume("device: /dev/sdb, path: /a"), "error kernel_name 4:15 landfall.volumes[0].device", "by-id"},
		{volume("device: nvme1n1p1, path: /a"), "error kernel_name 4:15 landfall.volumes[0].device", "by-id"},
		{volume("device: d"), "error missing_key 4:5 landfall.volumes[0].path", "required"},
		{volume("device: d, path: home"), "error bad_value 4:26 landfall.volumes[0].path", "absolute"},
		{volume("device: d, path: /var/"), "error bad_value 4:26 landfall.volumes[0].path", "before any volume"},
		{volume("device: d, path: /a, format: etx4"), "error bad_value 4:36 landfall.volumes[0].format", "did you mean ext4?"},
		{volume("device: LABEL=a, path: /a, format: ext4"), "warning no_effect 4:42 landfall.volumes[0].format", "blank"},
		{volume("device: d, path: /a, owner: debain"), "warning unknown_name 4:36 landfall.volumes[0].owner", "did you mean debian?"},
		{volume("device: d, path: /a") + "\nmounts: [[e, /a/]]", "error duplicate 5:10 mounts[0]", "line 4"},
		{"mounts: [[sdb, /a]]", "warning kernel_name 2:10 mounts[0]", "by-id"},
		{"device_aliases: {a: /dev/xvdf}", "warning kernel_name 2:18 device_aliases.a", "by-id"},
		{"mounts: [[d, /a, ext4, 'defaults,uid=1000']]", "warning mount_option 2:10 mounts[0]", "owner"},
		{"mounts: [[d, /a, ext4, defaults, nofail]]", "error bad_value 2:10 mounts[0]", "in quotes"},
		{"mounts: [[d, a]]", "error bad_value 2:10 mounts[0]", "absolute"},
		{"mounts: [d /a]", "error wrong_type 2:10 mounts[0]", "list"},
		{"mounts: [[d, /a], [e, /a]]", "warning replaced 2:10 mounts[0]", "later"},
		{"fs_setup: [{device: d, filesystem: ext4, overwrite: true}]", "warning overwrite 2:42 fs_setup[0].overwrite", "can destroy"},
		{"disk_setup: {d: {overwrite: yes}}", "warning overwrite 2:18 disk_setup.d.overwrite", "can destroy"},
		{"disk_setup: {d: {layout: [60, 50, 10]}}", "error bad_value 2:18 disk_setup.d.layout", "120"},
		{"fs_setup: [{device: d}]", "error missing_key 2:12 fs_setup[0].filesystem", "required"},

		{step("name: a/b, run: x"), "error bad_value 4:6 landfall.steps[0].name", "slash"},
		{step("run: x"), "error missing_key 4:5 landfall.steps[0].name", "required"},
		{step("name: a"), "error missing_key 4:5 landfall.steps[0].run", "required"},
		{step("name: a, run: x}\n  - {name: a, run: y"), "error duplicate 5:6 landfall.steps[1].name", "line 4"},
		{step("name: a, run: x, per: volume"), "error missing_key 4:5 landfall.steps[0].volume", "there is none"},
		{step("name: a, run: x, volume: home"), "error unknown_name 4:23 landfall.steps[0].volume", "no volume is named home"},
		{step("name: a, run: x, timeout: 30"), "error bad_value 4:23 landfall.steps[0].timeout", "unit"},
		{step("name: a, run: x, retries: -1"), "error bad_value 4:23 landfall.steps[0].retries", "from 0"},
		{step("name: a, run: x, env: {A=B: " + secret + "}"), "error bad_value 4:23 landfall.steps[0].env", "letters"},
		{step("name: a, run: x, backgrund: true"), "error near_miss 4:23 landfall.steps[0].backgrund", "background"},
		{"landfall: {checks: [{name: a, tcp: 'h:1', unit: u}]}", "error bad_value 2:21 landfall.checks[0]", "exactly one"},
		{"landfall: {checks: [{name: a, http: 'u:" + secret + "@h'}]}", "error bad_value 2:31 landfall.checks[0].http", "URL"},
		{"landfall: {controller: {token: " + secret + "}}", "warning missing_key 2:12 landfall.controller", "no domain"},
		{"landfall: {controller: {token: t, addresses: [h]}}", "error bad_value 2:47 landfall.controller.addresses[0]", "host:port"},
		{"landfall: {controller: {token: t, domain: d, allow: [exce]}}", "error bad_value 2:54 landfall.controller.allow[0]", "did you mean exec?"},

		{"bootcmd:\n- echo token: " + secret, "error wrong_type 3:3 bootcmd[0]", "put it in quotes"},
		{"bootcmd: echo " + secret, "error wrong_type 2:1 bootcmd", "a list"},
		{"users:\n  name: a", "error wrong_type 2:1 users", "'- '"},
		{"users: [{name: --root}]", "error bad_value 2:10 users[0].name", "dash"},
		{"users: [{name: a, sudo: true}]", "warning bad_value 2:19 users[0].sudo", "NOPASSWD"},
		{`password: "` + secret + `\nroot:x"`, "error bad_value 2:1 password", "one line"},
		{"chpasswd: {list: [" + secret + "]}", "error bad_value 2:19 chpasswd.list[0]", "NAME:PASSWORD"},
		{"package_update: " + secret, "warning wrong_type 2:1 package_update", "true or false, not text; so its step fails"},
		{"timezone: ../../etc/shadow", "warning bad_value 2:1 timezone", "Europe/Paris; so its step fails"},
		{"write_files: [{path: /a, encoding: b64, content: '#" + secret + "'}]", "error bad_value 2:41 write_files[0].content", "base64"},
		{"write_files: [{path: /a, encoding: b64, content: YWJj...}]", "warning encoding 2:41 write_files[0].content", "skipped"},
		{"merge_how: append", "error bad_value 2:12 merge_how", "list(append)"},
		{"- a", "error wrong_type 2:1", "mapping"},

		{"users:\n  - name: a\n\tshell: b", "error syntax 4:1", "tab"},
		{"a: 1\nusers:\n  - name: a\n    shell: b\n   sudo: c\nb: 2\n", "error syntax 6:4", "indentation"},
		{"a: 1\npassword: *" + secret + "\nb: 2", "error syntax 3:1", "quotes"},
		{"password: !" + secret, "error syntax 2:11", "quotes"},
		{"a: 1\npassword: '" + secret + "\nb: 2\nc: 3", "error syntax 3:1", "never closed"},
		{"a: 1\nfinal_message: caf\xe9", "error encoding 3:1", "UTF-8"},
		{"users:\n\u00a0\u00a0- a\nb: 1", "error syntax 3:1", "no-break space"},
		{"hostname:\u00a0a\nfqdn: b", "error syntax 2:1", "no-break space"},
		{"hostname:\u00a0a", "error encoding 2:1", "no-break space"},
		{"hostname: café", "warning bad_value 2:1 hostname", "ASCII"},
		{"hostname: a\n---\nfqdn: b", "error syntax 3:1", "second YAML document"},
	} {
		t.Run(c.yaml, func(t *testing.T) {
			_, findings := load(t, header+c.yaml)
			equal(t, summarise(findings), []string{c.want})
			if text := fmt.Sprint(findings); !strings.Contains(text, c.says) || strings.Contains(text, secret) {
				t.Errorf("%s must say %q, and not the secret", text, c.says)
			}
		})
	}
}

func TestAllFindingsComeAtOnceAndInOrder(t *testing.T) {
	_, findings := load(t, header+"runcmd: a\nlandfall: {deadline: x}\nhostnme: a\nusers: [{uid: x}]\n")
	equal(t, summarise(findings), []string{
		"error wrong_type 2:1 runcmd", "error bad_value 3:12 landfall.deadline",
		"warning unknown_key 4:1 hostnme", "error wrong_type 5:10 users[0].uid",
	})
	equal(t, findings[2].String(), "user-data:4:1: warning: hostnme: unknown key, ignored; did you mean hostname? [unknown_key]")
}

func TestAFloodOfWarningsHidesNoError(t *testing.T) {
	var yaml strings.Builder
	for i := range 500 {
		fmt.Fprintf(&yaml, "key%d: 1\n", i)
	}
	_, findings := load(t, header+yaml.String()+"landfal: {}")
	if !findings.HasErrors() || len(findings) != yamltree.MaxFindings+2 {
		t.Errorf("got %d findings, errors: %v", len(findings), findings.HasErrors())
	}
}

func TestFindingsCannotMoveTheCursor(t *testing.T) {
	_, findings := load(t, header+`"a\e[2J\nb": 1`)
	equal(t, findings[0].Key, "a\ufffd[2J b")
}

func TestKeysThatAskForNothingAreNotUnsupported(t *testing.T) {
	cleanConfig(t, "disable_ec2_metadata: false\nssh_publish_hostkeys: {enabled: false}\nchef:\nversion: v1")
}

func TestOnlyWarningsThatCloudInitGivesAreShared(t *testing.T) {
	config, findings := load(t, header+"hostnme: a\nlxd: {a: b}\nmounts: [[sdb, /a]]\nlandfall: {colour: red}")
	equal(t, len(findings), 4)
	equal(t, config.SharedWarnings, []string{findings[0].Text()})
}

func TestUnusedOverrides(t *testing.T) {
	config := cleanConfig(t, "landfall:\n  overrides:\n    script/a.sh: {per: boot}\n    cloud-config/write-files: {per: change}\n"+
		"    cloud-config/ntp: {retries: 1}\n    script/setup: {per: boot}\n    tools: {per: boot}")
	findings := config.Landfall.UnusedOverrides([]string{"script/a.sh", "cloud-config/write_files"}, []string{"bootcmd", "runcmd", "ntp", "swap"})
	equal(t, summarise(findings), []string{
		"warning unknown_name 5:5 landfall.overrides.cloud-config/write-files",
		"warning unknown_name 7:5 landfall.overrides.script/setup", "warning unknown_name 8:5 landfall.overrides.tools",
	})
	if !strings.Contains(findings[0].Message, "did you mean cloud-config/write_files?") {
		t.Error(findings[0])
	}
}
