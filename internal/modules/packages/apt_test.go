package packages

import (
	"strconv"
	"strings"
	"testing"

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
