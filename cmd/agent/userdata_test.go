package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type printed struct {
	stdout, stderr string
	code           int
}

// withUserData runs a command line on user-data from standard input.
func withUserData(userData string, args ...string) printed {
	var stdout, stderr strings.Builder
	root := newRoot()
	root.SetArgs(append(args, "-"))
	root.SetIn(strings.NewReader(userData))
	root.SetOut(&stdout)
	root.SetErr(&stderr)
	code := execute(root)
	return printed{stdout.String(), stderr.String(), code}
}

func (p printed) want(t *testing.T, code int, text string) {
	t.Helper()
	if p.code != code || !strings.Contains(p.stdout+p.stderr, text) {
		t.Errorf("got %+v, want exit %d and %q", p, code, text)
	}
}

func TestValidateExitCodes(t *testing.T) {
	const warned, wrong = "#cloud-config\nhostnme: a", "#cloud-config\nruncmd: a"
	withUserData("#cloud-config", "validate", "--strict").want(t, 0, "stdin: valid\n")
	withUserData(warned, "validate").want(t, 0, "stdin:2:1: warning: hostnme: ")
	withUserData(warned, "validate", "--strict").want(t, 1, "valid, with 1 warning")
	withUserData(wrong, "validate").want(t, 1, "1 error, 0 warnings")
	withUserData("#cloud-config\npackages: [{yum: a}]", "validate").want(t, 1, "would fail the step of each error, and apply the rest")
	withUserData("#cloud-config\nbootcmd: a", "validate").want(t, 1, "would apply none of it")
	withUserData("\n", "validate").want(t, 0, "the file is empty")
	withUserData("#!"+strings.Repeat("x", 17<<20), "validate").want(t, 1, "over 16 MiB")
	withUserData("", "validate", "extra").want(t, 2, "--help")
	withUserData("", "plan", "extra").want(t, 2, "Usage: agent plan FILE")
	withUserData("", "validate", "--root", "/no/such/image").want(t, 1, "cannot read the image")
}

func TestValidateAsJSON(t *testing.T) {
	withUserData("#cloud-config", "validate", "--json").want(t, 0, "[]\n")
	var got []map[string]any
	if err := json.Unmarshal([]byte(withUserData("#cloud-config\nlxd: {a: b}", "validate", "--json").stdout), &got); err != nil {
		t.Fatal(err)
	}
	want := []map[string]any{{
		"severity": "warning", "code": "unsupported", "file": "stdin", "line": 2.0, "column": 1.0, "key": "lxd",
		"message": "cloud-init acts on this key and Landfall does not; do the same with runcmd or landfall.steps",
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestValidateMergesTheImage(t *testing.T) {
	root := t.TempDir()
	if err := os.MkdirAll(root+"/etc/landfall", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(root+"/etc/landfall/config.yaml", []byte("landfall: {volumes: [{name: home, device: a, path: /home}]}"), 0o644); err != nil {
		t.Fatal(err)
	}
	const userData = "#cloud-config\nlandfall: {volumes: [{name: home, device: b}]}"
	withUserData(userData, "plan").want(t, 1, "path: is required")
	withUserData(userData, "plan", "--root", root).want(t, 0, "mount b at /home")

	const owned = "#cloud-config\nlandfall: {volumes: [{name: home, owner: alice}]}"
	withUserData(owned, "validate", "--strict", "--root", root).want(t, 1, "nothing here creates the user alice")
	if err := os.WriteFile(root+"/etc/passwd", []byte("alice:x:1000:1000::/home/alice:/bin/sh\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	withUserData(owned, "validate", "--strict", "--root", root).want(t, 0, "stdin: valid\n")
}

func TestThePlanOfADisabledImageHasNoCloudConfig(t *testing.T) {
	root := t.TempDir()
	if err := errors.Join(os.MkdirAll(root+"/etc/cloud", 0o755), os.WriteFile(root+"/etc/cloud/cloud-init.disabled", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	const userData = "#cloud-config\nruncmd: [ls]\nlandfall: {volumes: [{name: home, device: a, path: /home}], steps: [{name: own, run: ls}]}"
	const warning = "cloud-config is disabled by /etc/cloud/cloud-init.disabled"
	withUserData(userData, "validate", "--strict", "--root", root).want(t, 1, warning)
	plan := withUserData(userData, "plan", "--root", root)
	for _, text := range []string{warning, "mount a at /home", " own "} {
		plan.want(t, 0, text)
	}
	if strings.Contains(plan.stdout, "runcmd") {
		t.Errorf("the plan is:\n%s", plan.stdout)
	}
}

func TestValidateUsesTheNetworkOnlyWhenAsked(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.URL.Path != "/a" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, "#cloud-config\nhostnme: a")
	}))
	defer server.Close()
	withUserData("#include\n"+server.URL+"/a", "validate").want(t, 0, "without --fetch")
	withUserData("#include-once\n"+server.URL+"/a", "validate", "--fetch").want(t, 0, "only once")
	if requests.Load() != 0 {
		t.Error("a URL was fetched")
	}
	withUserData("#include\n"+server.URL+"/a?signature", "validate", "--fetch").want(t, 0, server.URL+"/... (included on line 2):2:1: warning: hostnme")
	withUserData("#include\n"+server.URL+"/b", "validate", "--fetch").want(t, 1, "404")

	loop := filepath.Join(t.TempDir(), "loop")
	if err := os.WriteFile(loop, []byte("#include\nfile://"+loop), 0o644); err != nil {
		t.Fatal(err)
	}
	withUserData("#include\nfile://"+loop, "validate").want(t, 1, "includes itself")
	withUserData("#include\nfile:///dev/zero", "validate").want(t, 0, "cannot be read on this machine")
}

func TestPlanIsInTheOrderOfTheBootAndHoldsNoSecret(t *testing.T) {
	const userData = `#cloud-config
landfall:
  teardown: [{name: push, run: push s3cr3t}]
  checks: [{name: web, http: "http://u:s3cr3t@127.0.0.1/?s3cr3t"}]
  steps: [{name: mine, run: [login, s3cr3t], env: {A: s3cr3t}, per: volume}]
  volumes: [{name: home, device: d, path: /home/dev}]
  controller: {domain: d, token: s3cr3t}
power_state: {mode: reboot}
runcmd: [login s3cr3t]
users: [{name: dev, plain_text_passwd: s3cr3t}]
bootcmd: [login s3cr3t]
`
	want := []string{"cloud-config/bootcmd", "home", "cloud-config/users_groups", "cloud-config/runcmd", "mine", "cloud-config/power_state_change", "web", "teardown/push"}
	asJSON, asText := withUserData(userData, "plan", "--json"), withUserData(userData, "plan")
	var entries []planEntry
	if err := json.Unmarshal([]byte(asJSON.stdout), &entries); err != nil {
		t.Fatal(err, asJSON)
	}
	var got []string
	for _, entry := range entries {
		if slices.Contains(want, entry.Name) {
			got = append(got, entry.Name)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	asText.want(t, 0, "per volume home")
	if strings.Contains(fmt.Sprint(asJSON, asText), "s3cr3t") {
		t.Errorf("a secret is shown: %v", asText)
	}
}

func TestPlanWarnsOfAnOverrideThatMissesItsStep(t *testing.T) {
	const userData = "#cloud-config\nruncmd: [a]\nlandfall: {overrides: {%s: {background: true}}}"
	withUserData(fmt.Sprintf(userData, "cloud-config/runcmd"), "plan").want(t, 0, "per instance, background")
	withUserData(fmt.Sprintf(userData, "cloud-config/run_cmd"), "plan").want(t, 0, "did you mean cloud-config/runcmd?")
}
