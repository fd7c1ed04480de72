package userdata

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func TestNoPartOfAnIncludesURLButItsHostReachesAFinding(t *testing.T) {
	for _, address := range []string{
		"http://h/t/" + secret + "/user-data", "https://h/" + secret, "http://h?" + secret, "http://h/a#" + secret,
		"ftp://u:" + secret + "@h/a", "http://" + secret + "@h", "http://h/a b/" + secret,
	} {
		for name, answer := range map[string]func() (string, error){
			"a warning":    func() (string, error) { return header + "hostnme: a", nil },
			"an error":     func() (string, error) { return gzipped(multipart(configPart("a: ["))), nil },
			"a loop":       func() (string, error) { return "#include\n" + address, nil },
			"two parts":    func() (string, error) { return multipart(configPart("runcmd: [a]"), configPart("runcmd: [b]")), nil },
			"a refusal":    func() (string, error) { return "", fmt.Errorf("get %q: refused", address) },
			"a redirect":   func() (string, error) { return "", errors.New("get https://h/" + secret + "/b: refused") },
			"left out":     func() (string, error) { return "", fmt.Errorf("%s: %w", address, ErrNotFetched) },
			"its own path": func() (string, error) { return "", errors.New("550 " + pathOf(address) + ": no such file") },
		} {
			config, findings := Load(t.Context(), Input{UserData: []byte("#include\n" + address), Fetch: func(context.Context, string, bool) ([]byte, error) {
				text, err := answer()
				return []byte(text), err
			}})
			if text := fmt.Sprint(findings, config.SharedWarnings, config.PartialCause); strings.Contains(text, secret) || !strings.Contains(text, "://h") {
				t.Errorf("%s from %s must name the host alone: %s", name, address, text)
			}
		}
	}
}

func pathOf(address string) string {
	_, rest, _ := strings.Cut(address, "://h/")
	rest, _, _ = strings.Cut(rest, "#")
	return "/" + rest
}

func TestANearMissKeepsAJobFromRunning(t *testing.T) {
	for _, list := range []string{"steps", "teardown", "checks"} {
		for key, meant := range map[string]string{"usr": "user", "User": "user", "users": "user", "username": "user", "run_as": "user", "timeuot": "timeout"} {
			config, findings := load(t, fmt.Sprintf("%slandfall: {%s: [{name: a, run: x, %s: 1s}]}", header, list, key))
			l := config.Landfall
			if len(findings) != 1 || findings[0].Code != yamltree.CodeNearMiss || !strings.Contains(findings[0].Message, "did you mean "+meant+"?") ||
				len(l.Steps)+len(l.Teardown)+len(l.Checks) > 0 {
				t.Errorf("%s in %s: got %v and %+v", key, list, findings, l)
			}
		}
	}
}

func TestAStrayKeyWarnsWithTheNearestOrTheValidOnes(t *testing.T) {
	for yaml, says := range map[string]string{
		step("name: a, run: x, retry: 2"):                   "did you mean retries?",
		step("name: a, run: x, command: y"):                 "did you mean run?",
		step("name: a, run: x, colour: y"):                  "the keys here are name, run, user, dir, env, secrets, timeout, per,",
		volume("device: d, path: /a, mountpoint: /a"):       "did you mean path?",
		"landfall: {teardown: [{name: a, run: x, per: 1}]}": "the keys here are name, run, user, dir, env, secrets, timeout",
		"users: [{name: a, colour: y}]":                     "ssh_authorized_keys",
		"time_and_zone: UTC":                                "the nearest key is timezone, and 'agent schema' lists them all",
	} {
		_, findings := load(t, header+yaml)
		if len(findings) != 1 || findings.HasErrors() || !strings.Contains(findings[0].Message, says) {
			t.Errorf("%s: got %v, want a warning with %q", yaml, findings, says)
		}
	}
}

func TestUnfilledPlaceholders(t *testing.T) {
	const controller = "landfall:\n  controller:\n    domain: d\n    token: "
	for yaml, key := range map[string]string{
		controller + "${token}":        "landfall.controller.token",
		controller + "'{{ token }}'":   "landfall.controller.token",
		controller + "<JOIN TOKEN>":    "landfall.controller.token",
		controller + "$TOKEN":          "landfall.controller.token",
		controller + "CHANGE_ME":       "landfall.controller.token",
		"password: ${" + secret + "}":  "password",
		"users:\n- name: ${var.name}":  "users[0].name",
		"ssh_authorized_keys:\n- ${k}": "ssh_authorized_keys[0]",

		volume("device: 'scsi-0DO_Volume_${name}', path: /a"):     "landfall.volumes[0].device",
		step("name: a, run: x, env: {A: '${a}'}"):                 "landfall.steps[0].env.A",
		"mounts: [['LABEL=${label}', /a]]":                        "mounts[0][0]",
		"write_files:\n- path: /home/${user}/a":                   "write_files[0].path",
		"write_files:\n- path: /a\n  content: |\n    ${script}\n": "write_files[0].content",
		"apt: {proxy: '${proxy}'}":                                "apt.proxy",

		"runcmd: ['${a}', [echo, '${b}']]\nbootcmd: ['echo {{a}}']": "",
		step("name: a, run: '${EDITOR}', env: {PS1: 'a ${PWD}'}"):   "",
		"write_files: [{path: /a, content: 'echo ${HOME}'}]":        "",
		"final_message: ${uptime}":                                  "",
		"phone_home: {url: 'http://h/${INSTANCE_ID}'}":              "",
		"apt: {sources: {a: {source: 'deb ${MIRROR} $RELEASE a'}}}": "",
		"users: [{name: a, passwd: $6$A$B, gecos: A <a@b>}]":        "",
	} {
		_, findings := load(t, header+yaml)
		var got string
		for _, f := range findings {
			if f.Code == "placeholder" && f.Severity == Warning {
				got += f.Key
			}
		}
		if got != key || strings.Contains(fmt.Sprint(findings), secret) {
			t.Errorf("%s: got %v, want a placeholder at %q", yaml, findings, key)
		}
	}
}

func TestAPreviewWarnsOfAnOwnerThatNobodyCreates(t *testing.T) {
	owner := func(name string) string { return volume("device: d, path: /a, owner: '"+name+"'") + "\n" }
	for yaml, warned := range map[string]bool{
		owner("alice"): true,
		owner("alice") + "packages: [git]\nruncmd: [chown alice /a]": true,
		owner("alice") + "runcmd: [useradd malice]":                  true,
		owner("alice") + "users: [alice]":                            false,
		owner("alice") + "bootcmd: [[useradd, -m, alice]]":           false,
		owner("postgres") + "packages: [postgresql-15]":              false,
		owner("1000:1000"): false, owner("root"): false, owner("www-data"): false, owner("debian"): false,
	} {
		_, findings := Load(t.Context(), Input{Image: debian, Preview: true, UserData: []byte(header + yaml)})
		var want []string
		if warned {
			want = []string{"warning unknown_name 4:36 landfall.volumes[0].owner"}
		}
		t.Run(yaml, func(t *testing.T) { equal(t, summarise(findings), want) })
	}
}

func TestAUnitWithoutATypeIsAService(t *testing.T) {
	for unit, want := range map[string]string{
		"dockerd": "dockerd.service", "php8.2-fpm": "php8.2-fpm.service", "getty@tty1": "getty@tty1.service",
		"docker.socket": "docker.socket", "a.service": "a.service", "home.mount": "home.mount",
	} {
		equal(t, cleanConfig(t, "landfall: {checks: [{name: a, unit: "+unit+"}]}").Landfall.Checks[0].Unit, want)
	}
}
