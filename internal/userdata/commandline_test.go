package userdata

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/layers"
)

func TestSettingsOnTheCommandLine(t *testing.T) {
	for line, want := range map[string][2]string{
		"ro quiet":                                          {"image", "image"},
		"gcc:timezone: A acc: x":                            {"image", "image"},
		"cc:timezone: A":                                    {"A", "image"},
		"ro cc: timezone: A end_cc quiet":                   {"A", "image"},
		`cc: timezone: A\nfqdn: b end_cc`:                   {"A", "b"},
		"cc:timezone: A end_cc ro cc:fqdn: b end_cc":        {"A", "b"},
		"cc:{'timezone': 'A', 'fqdn': 'b'}end_cc":           {"A", "b"},
		"cc:fqdn:%20b%0Atimezone:%20Europe%2F100% end_cc\n": {"Europe/100%", "b"},
	} {
		c := clean(t, Input{Image: image(t, map[string]string{"proc/cmdline": line, "etc/landfall/config.yaml": "{timezone: image, fqdn: image}"})})
		if got := [2]string{c.Timezone, c.FQDN}; got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestUserDataOutranksTheCommandLine(t *testing.T) {
	c := clean(t, Input{Image: image(t, map[string]string{"proc/cmdline": "cc: timezone: A"}), UserData: []byte(header + "timezone: B")})
	equal(t, c.Timezone, "B")
}

func TestAContainerHasItsOwnCommandLine(t *testing.T) {
	c := clean(t, Input{Image: image(t, map[string]string{
		"run/systemd/container": "lxc", "proc/cmdline": "cc: timezone: host", "proc/1/cmdline": "/sbin/init\x00cc:\x00timezone:\x00A\x00",
	})})
	equal(t, c.Timezone, "A")
}

func TestWhatTheCommandLineAsksInVainIsWarnedOf(t *testing.T) {
	for line, want := range map[string][2]string{
		"cc: {timezone: A} quiet splash":            {"syntax", "nothing between cc: and end_cc is applied"},
		"ro cloud-config-url=http://192.0.2.1/seed": {"unsupported", "ds=nocloud;s=URL"},
	} {
		c, findings := Load(t.Context(), Input{Image: image(t, map[string]string{"proc/cmdline": line})})
		if len(findings) != 1 || findings[0].Severity != Warning || findings[0].Code != want[0] ||
			findings[0].File != layers.CommandLineFile || !strings.Contains(findings[0].Message, want[1]) || c.Timezone != "" {
			t.Errorf("%s: got the timezone %q and %+v", line, c.Timezone, findings)
		}
	}
}
