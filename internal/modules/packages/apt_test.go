package packages

import (
	"strconv"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestDisableSuites(t *testing.T) {
	for text, want := range map[string]string{
		"deb [a=b c=d] http://m trixie-updates main\ndeb http://m trixie main\n":                      "# disable_suites: deb [a=b c=d] http://m trixie-updates main\ndeb http://m trixie main\n",
		"Types: deb\nSuites: trixie trixie-updates\n\nTypes: deb\nSuites: trixie-extra\nEnabled: 1\n": "Types: deb\nSuites: trixie\n\n",
	} {
		if got := withoutSuites(text, []string{"updates", "$RELEASE-extra"}, "trixie"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDearmor(t *testing.T) {
	const block = "-----BEGIN PGP PUBLIC KEY BLOCK-----\r\nVersion: 1\r\n\r\n  a2V5\r\ncw==\r\n=AbCd\r\n-----END PGP PUBLIC KEY BLOCK-----\r\n"
	if got, err := dearmor("# two\n" + block + block); err != nil || got != "keyskeys" {
		t.Errorf("got %q, %v", got, err)
	}
	_, err := dearmor("-----BEGIN PGP PUBLIC KEY BLOCK----- a2V5 -----END PGP PUBLIC KEY BLOCK-----")
	moduletest.WantError(t, err, "key: |")
}

func TestAptSourcesKeysAndProxies(t *testing.T) {
	key := strconv.Quote("-----BEGIN PGP PUBLIC KEY BLOCK-----\nVersion: 1\n\na2V5\n=AAAA\n-----END PGP PUBLIC KEY BLOCK-----\n")
	s := moduletest.New(t)
	s.Answer("gpg --homedir", "fetched")
	s.Run(planApt, `apt:
  proxy: http://proxy
  https_proxy: false
  conf: A "b";
  debconf_selections: {b: two, a: one}
  sources:
    own.list: {source: "deb [signed-by=$KEY_FILE] http://own $RELEASE main", key: `+key+`}
    modern: {source: "Types: deb\nURIs: http://modern", keyid: AB CD}
    ppa: {source: "ppa:a/b"}
`)
	s.Want("/etc/apt/apt.conf.d/90cloud-init-aptproxy", "Acquire::http::Proxy \"http://proxy\";\n")
	s.Want("/etc/apt/apt.conf.d/94cloud-init-config", `A "b";`)
	s.Want("/etc/apt/cloud-init.gpg.d/own.gpg", "key")
	s.Want(aptTrustedDir+"/modern.gpg", "fetched")
	s.Want(aptSourcesDir+"/own.list", "deb [signed-by=/etc/apt/cloud-init.gpg.d/own.gpg] http://own trixie main\n")
	s.Want(aptSourcesDir+"/modern.sources", "Types: deb\nURIs: http://modern\n")
	calls := strings.Join(s.Calls, "\n")
	for _, want := range []string{"debconf-set-selections < one\ntwo\n", "--recv-keys -- ABCD\n", "add-apt-repository --no-update ppa:a/b\napt-get update"} {
		if !strings.Contains(calls, want) {
			t.Errorf("no call has %q:\n%s", want, calls)
		}
	}
}

func TestAptPipelining(t *testing.T) {
	for value, depth := range map[string]string{"false": "0", "0": "0", "1": "1", "'5'": "5"} {
		s := moduletest.New(t)
		s.Run(planAptPipelining, "apt_pipelining: "+value)
		s.Want("/etc/apt/apt.conf.d/90cloud-init-pipelining", `Acquire::http::Pipeline-Depth "`+depth+"\";\n")
	}
	if len(planAptPipelining(moduletest.PlannerOf(moduletest.Load(t, userdata.Distro{}, "apt_pipelining: os")))) > 0 {
		t.Error("os must change nothing")
	}
}

func TestGrubDpkg(t *testing.T) {
	const feed, config = "debconf-set-selections < grub-pc ", "grub_dpkg: {enabled: true}"
	s := moduletest.New(t)
	s.Refuse("grub-probe")
	s.Run(planGrubDpkg, config)
	s.WantCalls("grub-probe -t disk /boot", feed+"grub-pc/install_devices string \ngrub-pc grub-pc/install_devices_empty boolean true\n")
	s.Run(planGrubDpkg, "grub_dpkg: {enabled: true, grub-pc/install_devices: /dev/sdb}")
	s.WantCalls(feed + "grub-pc/install_devices string /dev/sdb\ngrub-pc grub-pc/install_devices_empty boolean false\n")

	s.WriteFile("/sys/firmware/efi/vars", "")
	s.WriteFile("/dev/vda15", "")
	s.Answer("grub-probe", "/dev/vda15\n")
	s.Answer("udevadm", "/dev/disk/by-id/b /dev/disk/by-diskseq/1 /dev/disk/by-id/a\n")
	s.Run(planGrubDpkg, config)
	s.WantCalls("grub-probe -t device /boot/efi", "udevadm info --root --query=symlink /dev/vda15", feed+"grub-efi/install_devices string /dev/disk/by-id/a\n")
}

const imageMirrors = `system_info:
  package_mirrors:
  - arches: [amd64]
    failsafe: {primary: "http://main/ubuntu", security: "http://security/ubuntu"}
    search: {primary: ["http://%(ec2_region)s/ubuntu/", "http://%(region)s/ubuntu/"]}
`

func ubuntu(t *testing.T, version, codename string) *moduletest.Scratch {
	s := moduletest.New(t)
	s.Distro = userdata.Distro{ID: "ubuntu", Version: version, Codename: codename}
	s.Answer("dpkg --print-architecture", "amd64\n")
	return s
}

func TestUbuntuFollowsItsImagesMirrors(t *testing.T) {
	// An address needs no name server.
	for region, primary := range map[string]string{"192.0.2.1": "http://192.0.2.1/ubuntu/", "": "http://main/ubuntu"} {
		s := ubuntu(t, "24.04", "noble")
		s.Instance.Region = region
		s.Run(planApt, imageMirrors)
		s.Want(aptSourcesDir+"/ubuntu.sources", standardSources("ubuntu", "noble", aptMirrors{primary: primary, security: "http://security/ubuntu"}, "", ""))
	}
	for _, c := range []struct {
		distro, config string
		rewrites       bool
	}{
		{"ubuntu", "", false},
		{"ubuntu", imageMirrors + "apt: {preserve_sources_list: true}", false},
		{"linuxmint", imageMirrors, false},
		{"debian", imageMirrors, false},
		{"debian", "apt: {preserve_sources_list: false}", true},
	} {
		if jobs := planApt(moduletest.PlannerOf(moduletest.Load(t, userdata.Distro{ID: c.distro}, c.config))); len(jobs) > 0 != c.rewrites {
			t.Errorf("%+v: got %v", c, jobs)
		}
	}
}

func TestMirrorCandidates(t *testing.T) {
	templates := []string{"http://%(ec2_region)s.ec2/", "http://%(availability_zone)s.clouds/", "http://%(region)s.clouds/"}
	for want, instance := range map[string]userdata.Instance{
		"http://us-east-1.ec2/ http://us-east-1b.clouds/ http://us-east-1.clouds/": {Platform: "ec2", Zone: "us-east-1b", Region: "us-east-1"},
		"http://us-east-1b.clouds/": {Platform: "openstack", Zone: "us-east-1b"},
		"http://a-b-c-d.clouds/":    {Zone: "_a:b/c d"},
	} {
		if got := strings.Join(mirrorCandidates(templates, instance), " "); got != want {
			t.Errorf("%+v: got %s", instance, got)
		}
	}
}

func TestJammyKeepsItsOneLineSourcesAndTheirTemplate(t *testing.T) {
	const config = "apt: {primary: [{arches: [default], uri: http://m}]}"
	s := ubuntu(t, "22.04", "jammy")
	s.Run(planApt, config)
	if got := s.Machine(module.Env{}).ReadFile("/etc/apt/sources.list"); !strings.HasPrefix(got, "deb http://m jammy main restricted\n# deb-src http://m jammy main restricted\n") ||
		!strings.Contains(got, "\ndeb http://m jammy-security universe\n") {
		t.Errorf("got %s", got)
	}
	s.WriteFile("/etc/cloud/templates/sources.list.ubuntu.tmpl", "## template:jinja\ndeb {{mirror}} {{codename}} own\n")
	s.Run(planApt, config)
	s.Want("/etc/apt/sources.list", "deb http://m jammy own\n")
	s.WantNo(aptSourcesDir + "/ubuntu.sources")
}
