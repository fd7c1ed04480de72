package system

import (
	"strconv"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func TestRedHatFiles(t *testing.T) {
	s := moduletest.New(t)
	s.Distro = userdata.Distro{ID: "fedora"}
	const config = `
fqdn: box.example.com
manage_etc_hosts: localhost
locale: de_DE.UTF-8
timezone: Europe/Berlin
manage_resolv_conf: true
resolv_conf: {nameservers: [192.0.2.1], searchdomains: [a, b], options: {timeout: 1, rotate: true, debug: false}}
`
	s.WriteFile("/etc/hosts", "127.0.0.1 localhost")
	s.WriteFile("/etc/locale.conf", "LANG=C\nLC_TIME=C\n")
	s.WriteFile("/usr/share/zoneinfo/Europe/Berlin", "TZif")
	for range 2 {
		for _, plan := range []func(*module.Planner) []module.Job{planEtcHosts, planLocale, planTimezone, planResolvConf} {
			s.Run(plan, config)
		}
		s.Want("/etc/hosts", "127.0.0.1 localhost\n127.0.0.1\tbox.example.com box\n")
		s.Want("/etc/locale.conf", "LANG=de_DE.UTF-8\nLC_TIME=C\n")
		s.Want("/etc/resolv.conf", "nameserver 192.0.2.1\nsearch a b\noptions rotate timeout:1\n")
		s.WantNo("/etc/timezone")
	}
	moduletest.WantError(t, s.Try(planTimezone, "timezone: Europe"), "there is no time zone Europe")
}

func TestNTPClientIsTheOneInstalled(t *testing.T) {
	for _, test := range []struct{ distro, config, installed, file, service string }{
		{"debian", "ntp:", "/usr/lib/systemd/systemd-timesyncd", "/etc/systemd/timesyncd.conf.d/cloud-init.conf", "systemd-timesyncd"},
		{"debian", "ntp:", "", "/etc/chrony/chrony.conf", "chrony"},
		{"rhel", "ntp:", "chronyd", "/etc/chrony.conf", "chronyd"},
		{"sles", "ntp: {ntp_client: ntp}", "chronyd", "/etc/ntp.conf", "ntpd"},
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: test.distro}, test.config)
		client, err := chooseNTPClient(moduletest.PlannerOf(cfg, env), func(program string) bool { return program == test.installed })
		if err != nil || client.file != test.file || client.service != test.service {
			t.Errorf("%+v: got %+v, %v", test, client, err)
		}
	}
}

func TestEachCertificateOfAnEntryGetsAFile(t *testing.T) {
	pem := func(body string) string {
		return "-----BEGIN CERTIFICATE-----\n" + body + "\n-----END CERTIFICATE-----\n"
	}
	const prefix = "/usr/local/share/ca-certificates/cloud-init-ca-cert-"
	s := moduletest.New(t)
	s.WriteFile("/etc/ca-certificates.conf", "# list\nmozilla/a.crt\n")
	s.Run(planCACerts, "ca_certs: {remove_defaults: true, trusted: ["+strconv.Quote("# root\n"+pem("AAAA")+strings.TrimSpace(pem("BBBB")))+", "+strconv.Quote(pem("CCCC"))+"]}")
	s.Want(prefix+"1.crt", "# root\n"+pem("AAAA"))
	s.Want(prefix+"1-2.crt", pem("BBBB"))
	s.Want(prefix+"2.crt", pem("CCCC"))
	s.Want("/etc/ca-certificates.conf", "# list\n!mozilla/a.crt\n")
	s.WantCalls("debconf-set-selections < ca-certificates ca-certificates/trust_new_crts select no\n", "update-ca-certificates")
}

func TestLocaleIsGeneratedOnlyWhereItIsMissing(t *testing.T) {
	s := moduletest.New(t)
	s.Answer("locale --all-locales", "C\nC.utf8\nen_US.utf8\n")
	s.WriteFile("/usr/share/i18n/SUPPORTED", "en_IN UTF-8\n")
	s.Run(planLocale, "locale: en_US.UTF-8")
	s.WantCalls("locale --all-locales")
	s.Run(planLocale, "locale: en_IN.UTF-8")
	s.WantCalls("locale --all-locales", "locale-gen --keep-existing")
	s.Want("/etc/locale.gen", "en_IN UTF-8\n")
	s.Run(planLocale, "")
	s.Want(debianLocaleFile, "LANG=en_IN.UTF-8\n")
	moduletest.WantError(t, s.Try(planLocale, "locale: xx_XX"), "there is no locale xx_XX")
}

func TestKeyboardTextStaysText(t *testing.T) {
	const config = `keyboard: {layout: no, variant: false, options: '$(a) "b"'}`
	s := moduletest.New(t)
	s.Run(planKeyboard, config)
	s.Want("/etc/default/keyboard", module.AsLines(`XKBMODEL="pc105"`, `XKBLAYOUT="no"`, `XKBVARIANT=""`, `XKBOPTIONS="\$(a) \"b\""`, `BACKSPACE="guess"`))
	s.Distro.ID = "rhel"
	s.Run(planKeyboard, config)
	s.WantCalls(`localectl set-x11-keymap -- no pc105  $(a) "b"`)
}

func TestRsyslogReloadOnlyWarns(t *testing.T) {
	s := moduletest.New(t)
	s.Exit("reload", 1)
	s.Run(planRsyslog, "rsyslog: {configs: [a], remotes: {b: logs}, service_reload_command: [reload]}")
	s.Want("/etc/rsyslog.d/20-cloud-config.conf", "a\n*.* @logs # b\n")
	s.WantWarnings("rsyslog_not_reloaded")
}

func TestWireGuard(t *testing.T) {
	s := moduletest.New(t)
	s.Exit("#!/bin/sh\nfirst", 1)
	err := s.Try(planWireGuard, "wireguard: {interfaces: [{name: wg0, content: secret}], readinessprobe: [first, second]}")
	moduletest.WantError(t, err, "readinessprobe 1: exit status 1")
	s.WantCalls("systemd: enable wg-quick@wg0.service", "systemd: restart wg-quick@wg0.service", "#!/bin/sh\nfirst\n", "#!/bin/sh\nsecond\n")
	s.WantMode("/etc/wireguard/wg0.conf", 0o600)
}

func TestRandomSeed(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/var/seed", "old ")
	for range 2 {
		s.Run(planRandomSeed, "random_seed: {file: /var/seed, data: bmV3, encoding: b64, command: [pollinate, -q]}")
		s.Want("/var/seed", "old new")
		s.WantCalls("RANDOM_SEED_FILE=/var/seed pollinate -q")
	}
	s.Missing = []string{"pollinate"}
	s.Run(planRandomSeed, "random_seed: {command: [pollinate]}")
	s.WantCalls()
	moduletest.WantError(t, s.Try(planRandomSeed, "random_seed: {command: [pollinate], command_required: true}"), "needs pollinate")
}
