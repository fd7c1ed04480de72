package userdata

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// isDecoded reports whether a Config has a place for the key at path.
func isDecoded(t reflect.Type, path []string) bool {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice && t != reflect.TypeFor[Settings]() {
		t = t.Elem()
	}
	switch {
	case len(path) == 0, t.Kind() == reflect.Map, t == reflect.TypeFor[Settings](), t == reflect.TypeFor[JSON]():
		return true
	case path[0] == "[]" || path[0] == entryKey:
		return isDecoded(t, path[1:])
	case t == reflect.TypeFor[Package]():
		return path[0] == "apt" || path[0] == "snap"
	}
	if f, ok := fieldsOf(t).named(path[0]); ok {
		return f.stored() && isDecoded(f.typ, path[1:])
	}
	_, takesRest := fieldsOf(t).special(otherKeys)
	return takesRest
}

func TestEveryKeyOfCloudInitsIsAppliedOrNamed(t *testing.T) {
	// The first is applied while the sources are read. The rest say how cloud-init itself runs and logs.
	quiet := strings.Fields(`conf_d
		version migrate def_log_file di_report log_basic log_cfgs logcfg syslog_fix_perms warnings
		reporting.*.event_types reporting.*.kvp_file_path reporting.*.level
		system_info.network.activators system_info.network.dhcp_client_priority system_info.paths.docs_dir`)
	list, err := os.ReadFile("testdata/cloud-init-keys.txt")
	if err != nil {
		t.Fatal(err)
	}
	var silent []string
	for line := range strings.Lines(string(list)) {
		parent, keys, _ := strings.Cut(line, ": ")
		if strings.HasPrefix(line, "#") {
			continue
		}
		for key := range strings.FieldsSeq(keys) {
			path := append(yamltree.SplitAt(strings.ReplaceAll(parent, "[]", ".[]"), "."), key)
			if isDecoded(reflect.TypeFor[Config](), path) {
				continue
			}
			yaml := "other"
			for _, step := range slices.Backward(path) {
				if yaml = fmt.Sprintf("{%q: %s}", step, yaml); step == "[]" {
					yaml = "[" + yaml[len(`{"[]": `):len(yaml)-1] + "]"
				}
			}
			for _, input := range []Input{{UserData: []byte(header + yaml)}, {Image: image(t, map[string]string{dropIns + "a.cfg": yaml})}} {
				_, findings := Load(t.Context(), input)
				if !slices.ContainsFunc(findings, func(f Finding) bool { return strings.HasSuffix(f.Key, key) }) {
					silent = append(silent, strings.Join(path, "."))
					break
				}
			}
		}
	}
	equal(t, slices.Sorted(slices.Values(silent)), slices.Sorted(slices.Values(quiet)))
}

func TestStockSettingsBringNoWarning(t *testing.T) {
	const logging = "_log: [&base text]\nlog_cfgs: [[*base]]\noutput: {all: '| tee -a /var/log/cloud-init-output.log'}"
	for name, settings := range map[string]string{
		"debian": `apt: {preserve_sources_list: true}
syslog_fix_perms: [root:adm]
cloud_init_modules: [migrator, seed_random, write-files, ca-certs, users-groups]
cloud_final_modules: [fan, lxd, reset_rmc, refresh_rmc_and_interface, rightscale_userdata, install-hotplug]
system_info:
  distro: debian
  paths: {cloud_dir: /var/lib/cloud/, templates_dir: /etc/cloud/templates/, upstart_dir: /etc/init/}
  network: {renderers: [netplan, eni], activators: [netplan, eni]}`,
		"ubuntu": `cloud_config_modules: [ubuntu_autoinstall, ubuntu-advantage, byobu]
warnings: {dsid_missing_source: off}
reporting: {logging: {type: log}, telemetry: {type: hyperv}}
system_info:
  network: {dhcp_client_priority: [dhcpcd]}
  package_mirrors: [{arches: [amd64], failsafe: {primary: http://a}, search: {primary: ["http://%(region)s.a/"], security: []}}]`,
		"rhel": `disable_root: 1
ssh_pwauth: 0
mount_default_fields: [~, ~, auto, "defaults,nofail,x-systemd.after=cloud-init-network.service,_netdev", "0", "2"]
resize_rootfs_tmp: /dev
syslog_fix_perms: ~
disable_vmware_customization: false
cloud_config_modules: [rh_subscription, spacewalk, yum-add-repo]`,
		"amzn": "repo_upgrade: none\nrepo_update: false\nallow_userdata: yes\ncloud_config_modules: [selinux, write-metadata]",
	} {
		t.Run(name, func(t *testing.T) {
			clean(t, Input{Image: image(t, map[string]string{"etc/cloud/cloud.cfg": settings, dropIns + "05_logging.cfg": logging})})
		})
	}
}

func TestAnImagesSettingThatIsNotAppliedIsNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"allow_userdata: false":                      "warning unsupported 1:1 allow_userdata",
		"repo_upgrade: security":                     "warning unsupported 1:1 repo_upgrade",
		"selinux: {mode: enforcing}":                 "warning unsupported 1:1 selinux",
		"cloud_config_modules: [yum-variables]":      "warning unsupported 1:24 cloud_config_modules[0]",
		"cloud_init_modules: [[resizefs, once, no]]": "warning unsupported 1:22 cloud_init_modules[0]",
		"system_info: {paths: {cloud_dir: /a}}":      "warning unsupported 1:23 system_info.paths.cloud_dir",
		"preserve_hostnme: true":                     "warning unknown_key 1:1 preserve_hostnme",
	} {
		_, findings := Load(t.Context(), Input{Image: image(t, map[string]string{dropIns + "a.cfg": settings})})
		equal(t, summarise(findings), []string{want})
	}
}

func TestDebiansPreservedSourcesListIsNamedWithTheCure(t *testing.T) {
	for _, keys := range []string{"sources_list: deb a b c", "disable_suites: [updates]", "primary: [{uri: http://m}]", "security: [{uri: http://m}]"} {
		_, findings := load(t, header+"apt: {"+keys+"}")
		if len(findings) != 1 || findings[0].Code != yamltree.CodeNoEffect || !strings.Contains(findings[0].Message, "set preserve_sources_list: false") {
			t.Errorf("%s: got %v", keys, findings)
		}
		cleanConfig(t, "apt: {preserve_sources_list: false, "+keys+"}")
	}
	cleanConfig(t, "apt: {primary: [{uri: http://m}], sources: {a: {source: deb $MIRROR a b}}}")
}

func TestNodeadmsPartIsLeftToIt(t *testing.T) {
	config := clean(t, Input{UserData: []byte(multipart("Content-Type: application/node.eks.aws\n\n---\nkind: NodeConfig", configPart("hostname: a")))})
	equal(t, config.Hostname, "a")
}

func TestAMistakeIsConfinedUnlessDisksOrLoginsAreAtStake(t *testing.T) {
	const wrong = "packages: [git, {yum: gcc-c++}]\n"
	for yaml, confined := range map[string]bool{
		wrong: true, wrong + "timezone: [a]\n": true,
		wrong + "mounts: [a]\n": false, "bootcmd: a\n": false, "write_files: a\n": false, "password: [a]\n": false,
		"runcmd:\n  mounts: [[a, /b]]\n": false, "packages:\n- a\n- fs_setup: []\n": false, "ntp: {mounts: [], pools: {a: b}}\n": false,
	} {
		input := Input{UserData: []byte(header + yaml + "hostname: a")}
		config, findings := Load(t.Context(), input)
		if findings.HasErrors() == confined || config.Partial == confined || config.Hostname == "a" != confined || len(config.Mistakes) > 0 != confined || len(config.Packages) > 0 {
			t.Errorf("%q: a machine gets %v, and the mistakes %v", yaml, findings, config.Mistakes)
		}
		input.Preview = true
		if _, findings = Load(t.Context(), input); !findings.HasErrors() || findings.StopsAll() == confined {
			t.Errorf("%q: a preview gets %v", yaml, findings)
		}
	}
	config, _ := Load(t.Context(), Input{VendorData: [][]byte{[]byte(header + wrong)}})
	equal(t, config.Mistakes, []Mistake(nil))
}
