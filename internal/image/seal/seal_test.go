package seal_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/internal/image/seal"
)

const (
	platformKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIPlatformPlatformPlatformPlatformPlatformPla builder\n"
	ownKey      = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOwnOwnOwnOwnOwnOwnOwnOwnOwnOwnOwnOwnOwnOwnO admin\n"
	passwd      = "root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/home/dev:/bin/sh\n"
)

type files map[string]string

func plant(t *testing.T, sets ...files) string {
	t.Helper()
	dir := t.TempDir()
	for _, set := range append(sets, files{"etc/passwd": passwd}) {
		for name, content := range set {
			path := filepath.Join(dir, name)
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

// wantAfterSealing compares all files but the two that every image has.
func wantAfterSealing(t *testing.T, dir string, options seal.Options, want files) seal.Report {
	t.Helper()
	report, err := seal.Directory(dir, options)
	if err != nil {
		t.Fatal(err)
	}
	got := files{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		got[name] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	all := files{"etc/passwd": passwd, "etc/machine-id": ""}
	maps.Copy(all, want)
	if diff := cmp.Diff(all, got); diff != "" {
		t.Error(diff)
	}
	return report
}

func TestRemovesTheBuildersStateAndKeepsTheImagesSettings(t *testing.T) {
	settings := files{
		"etc/landfall/config.yaml": "x", "var/lib/landfall/image/journal": "x", "etc/ssh/sshd_config": "", "etc/netplan/10-own.yaml": "x",
		"etc/NetworkManager/conf.d/10-own.conf": "x", "etc/sysconfig/network-scripts/ifcfg-own": "DEVICE=own",
		"var/lib/cloud/scripts/per-boot/own": "x", "var/lib/cloud/seed/nocloud-net/user-data": "for the clones",
	}
	dir := plant(t, settings, files{
		"etc/machine-id": "0123", "var/lib/dbus/machine-id": "0123", "etc/ssh/ssh_host_rsa_key": "x", "etc/ssh/.landfall-new-rsa": "x", "etc/ssh/landfall_keys/dev": ownKey,
		"etc/netplan/50-cloud-init.yaml": "x", "var/lib/landfall/identity/key": "x", "var/log/landfall/a.log": "x",
		"var/log/journal/0123/system.journal": "x", "var/lib/cloud/instances/i-1/user-data.txt": "the builder's",
		"var/lib/cloud/seed/nocloud/user-data": "the builder's", "var/lib/cloud/seed/nocloud/meta-data": "x",
		"etc/NetworkManager/conf.d/99-cloud-init.conf": "x", "etc/NetworkManager/conf.d/30-cloud-init-ip6-addr-gen-mode.conf": "x",
		"etc/sysconfig/network-scripts/ifcfg-eth0": "# Created by cloud-init automatically, do not edit.\n",
		"var/lib/waagent/ovf-env.xml":              "x", "var/lib/waagent/provisioned": "x",
	})
	for range 2 {
		report := wantAfterSealing(t, dir, seal.Options{}, settings)
		if len(report.Kept) != 1 || !strings.Contains(report.Kept[0], "nocloud-net") {
			t.Errorf("want only the unused seed reported as kept, got %q", report.Kept)
		}
	}
}

func TestRemovesThePlatformsKeysWhereverSSHDLooks(t *testing.T) {
	const sshdConfig = "AuthorizedKeysFile /etc/keys/%u\n"
	keys := files{
		"etc/ssh/sshd_config": sshdConfig, "etc/keys/dev": platformKey,
		"root/.ssh/authorized_keys":     `command="echo no" ` + platformKey,
		"home/dev/.ssh/authorized_keys": "# mine\n" + ownKey + platformKey,
	}
	want := files{"etc/ssh/sshd_config": sshdConfig, "etc/keys/dev": "", "root/.ssh/authorized_keys": "", "home/dev/.ssh/authorized_keys": "# mine\n" + ownKey}

	t.Run("booted by Landfall", func(t *testing.T) {
		wantAfterSealing(t, plant(t, keys, files{"var/lib/landfall/platform/instance.json": platformKey}), seal.Options{}, want)
	})
	t.Run("booted by cloud-init", func(t *testing.T) {
		want := maps.Clone(want)
		want["run/cloud-init/instance-data.json"] = platformKey
		wantAfterSealing(t, plant(t, keys, files{"run/cloud-init/instance-data.json": platformKey}), seal.Options{}, want)
	})
	t.Run("all keys", func(t *testing.T) {
		want := maps.Clone(want)
		want["home/dev/.ssh/authorized_keys"] = "# mine\n"
		report := wantAfterSealing(t, plant(t, keys), seal.Options{AllKeys: true}, want)
		if !slices.Contains(report.Removed, "2 keys from /home/dev/.ssh/authorized_keys") {
			t.Errorf("the report is %q", report.Removed)
		}
	})
}

func TestFollowsNoSymlinkOutOfTheRoot(t *testing.T) {
	outside := plant(t, files{"authorized_keys": platformKey, "a.log": "x"})
	dir := plant(t, files{"var/log/syslog": "x", "home/dev/file": "x"})
	for _, link := range []string{"var/log/landfall", "home/dev/.ssh"} {
		if err := os.Symlink(outside, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	wantAfterSealing(t, dir, seal.Options{AllKeys: true}, files{"var/log/syslog": "x", "home/dev/file": "x"})
	for name, want := range (files{"authorized_keys": platformKey, "a.log": "x"}) {
		if got, err := os.ReadFile(filepath.Join(outside, name)); string(got) != want {
			t.Errorf("%s outside the root now holds %q (%v)", name, got, err)
		}
	}
}

func TestRefusesWhatIsNoRootFilesystem(t *testing.T) {
	if _, err := seal.Directory(t.TempDir(), seal.Options{}); err == nil || !strings.Contains(err.Error(), "not a root filesystem") {
		t.Errorf("got %v", err)
	}
}

func TestNamesWhatKeepsClonesFromTheirSeeds(t *testing.T) {
	dir := plant(t, files{"etc/cloud/cloud.cfg.d/99-installer.cfg": "datasource_list: [None]\n", "etc/cloud/cloud-init.disabled": "", "etc/cloud/clean.d/README": "no program"})
	report, err := seal.Image(t.Context(), dir, seal.Options{})
	if err != nil || len(report.Ran) > 0 || len(report.Kept) != 2 ||
		!strings.Contains(report.Kept[0], "cloud-init.disabled") || !strings.Contains(report.Kept[1], "datasource_list: [None]") {
		t.Errorf("got %+v, %v", report, err)
	}
}
