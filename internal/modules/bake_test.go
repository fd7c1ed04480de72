package modules

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func debianConfig(t *testing.T, text string) (*userdata.Config, Env) {
	t.Helper()
	config, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, text)
	env.Root = fstest.MapFS{"usr/lib/apt/apt-helper": {}}
	return config, env
}

const bakedConfig = `
apt: {sources: {tools: {source: "deb http://tools.example/debian stable main"}}}
packages: [git, [vim, "9"]]
`

// bakedEnv has the record that a bake of text leaves.
func bakedEnv(t *testing.T, text string) Env {
	t.Helper()
	config, env := debianConfig(t, text)
	record, err := json.Marshal(Image{
		Version: imageVersion, Packages: module.Mapped(config.Packages, func(pkg userdata.Package) string { return module.Fingerprint(pkg) }),
		Sources: map[string]imageSource{packages.Apt.Name: {Digest: sourceDigest(newPlanner(config, env), packages.Apt)}},
	})
	if err != nil {
		t.Fatal(err)
	}
	env.Root.(fstest.MapFS)[imageFile[1:]] = &fstest.MapFile{Data: record}
	return env
}

func TestBootPlansOnlyWhatTheImageLacks(t *testing.T) {
	const rest, refresh = "; the image has the rest", "refresh the package lists"
	proxied := func(password string) string {
		return strings.Replace(bakedConfig, "apt: {", "apt: {proxy: 'http://me:"+password+"@proxy', ", 1)
	}
	for name, c := range map[string]struct{ baked, booted, apt, packages string }{
		"same":         {bakedConfig, bakedConfig, "baked", "baked"},
		"fewer":        {bakedConfig, strings.Replace(bakedConfig, "git, ", "", 1), "baked", "baked"},
		"added":        {bakedConfig, strings.Replace(bakedConfig, "git", "git, tmux", 1), "baked", refresh + ", install tmux" + rest},
		"version":      {bakedConfig, strings.Replace(bakedConfig, "9", "10", 1), "baked", refresh + ", install vim" + rest},
		"update":       {bakedConfig, bakedConfig + "package_update: true", "baked", refresh + rest},
		"upgrade":      {bakedConfig, bakedConfig + "package_upgrade: true", "baked", refresh + ", upgrade" + rest},
		"source":       {bakedConfig, strings.Replace(bakedConfig, "stable", "testing", 1), "set up apt's sources", refresh + rest},
		"new password": {proxied("old"), proxied("new"), "set up apt's proxies" + rest, "baked"},
	} {
		t.Run(name, func(t *testing.T) {
			config, stock := debianConfig(t, c.booted)
			steps, digests := Plan(config, bakedEnv(t, c.baked)), map[string]string{}
			for _, step := range Plan(config, stock) {
				digests[step.Name] = step.Text
			}
			work := map[string]string{}
			for _, step := range steps {
				if work[step.Name] = step.Summary; step.Baked {
					work[step.Name] = "baked"
				}
				if step.Text != digests[step.Name] {
					t.Errorf("%s has another digest than on a stock image", step.Name)
				}
			}
			if got := [2]string{work["cloud-config/apt_configure"], work[PackagesStep]}; got != [2]string{c.apt, c.packages} {
				t.Errorf("got %q", got)
			}
			if _, downloads := work[packages.DownloadStep]; downloads == (c.packages == "baked") {
				t.Errorf("a download is planned: %t", downloads)
			}
		})
	}
}

func TestRecordThatCannotBeUsedSkipsNothing(t *testing.T) {
	config, _ := debianConfig(t, bakedConfig)
	for _, edit := range [][2]string{{`"version":1`, `"version":2`}, {"}}}", ""}} {
		env := bakedEnv(t, bakedConfig)
		record := env.Root.(fstest.MapFS)[imageFile[1:]]
		record.Data = []byte(strings.Replace(string(record.Data), edit[0], edit[1], 1))
		if slices.ContainsFunc(Plan(config, env), func(step Step) bool { return step.Baked }) {
			t.Errorf("%s is believed", record.Data)
		}
	}
}

func TestBakeHasTheImagesPartOfTheGraph(t *testing.T) {
	const text = bakedConfig + `users: [{name: dev, plain_text_passwd: x}]
write_files: [{path: /opt/script}, {path: /proc/sys/vm/swappiness}]
runcmd: [a]
landfall:
  overrides: {cloud-config/ssh: {per: image}}
  steps:
    - {name: early, per: image, after: [], run: a}
    - {name: had, per: image, after: [], run: a}
    - {name: instance, run: a}
    - {name: late, per: image, run: a}
    - {name: named, per: image, after: [], run: echo HOST}
    - {name: follower, per: image, after: [named], run: a}
`
	config, env := debianConfig(t, text)
	elsewhere, _ := debianConfig(t, strings.Replace(text, "HOST", "OTHER", 1))
	bake, err := PlanBake(BakeInput{Config: config, Elsewhere: elsewhere, Env: env, Has: func(step bootstrap.Step) bool { return step.Name == "had" }})
	if err != nil {
		t.Fatal(err)
	}
	var rounds []string
	for states := make([]graph.State, len(bake.Steps)); slices.Contains(states, graph.Due); {
		survey, round := bake.Survey(func(i int) graph.State { return states[i] }), ""
		for i, step := range bake.Steps {
			if states[i] == graph.Due && survey.Reached(i) {
				states[i], round = graph.Done, round+" "+strings.TrimPrefix(step.Name, "cloud-config/")
			}
		}
		rounds = append(rounds, round[1:])
	}
	if diff := cmp.Diff([]string{"write_files", "users_groups", "apt_configure", "package_update_upgrade_install early", "late"}, rounds); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]string{
		"had: the image has done it",
		"cloud-config/ssh is left to the boot: it belongs to an instance",
		"follower is left to the boot: it follows named",
		"named is left to the boot: a template fills it in for each instance",
	}, bake.Notes); diff != "" {
		t.Error(diff)
	}
	if len(config.WriteFiles) != 1 || config.Accounts()[0].PlainTextPasswd != "" {
		t.Errorf("the bake has the kernel's file, or a password: %v %v", config.WriteFiles, config.Accounts())
	}
}

func TestCredentialsAreKeptOutOfTheImage(t *testing.T) {
	config, env := debianConfig(t, `
apt:
  debconf_selections: {db: mysql mysql/root password Db1Password2, plain: tzdata tzdata/Areas select Etc}
  sources:
    open: {source: "deb https://download.example/repositories/xUbuntu_24.04/ ./"}
    login: {source: "deb https://me:pass@example.com/ ./"}
    path: {source: "deb https://dl.example/aB3dE5gH7jK9mN1p/org/repo ./"}
yum_repos: {open: {baseurl: "https://example.com/$releasever"}, closed: {baseurl: "https://example.com", password: Yum1Password}}
write_files:
  - {path: /root/token, permissions: "0600", content: "whole content\n"}
  - {path: /opt/run, permissions: "0700", content: "#!/bin/sh\ntoken=get_the_token\nTOKEN=Script1Token\n"}
landfall: {steps: [{name: s, per: image, env: {API_TOKEN: Step1Token2, VERSION: "1.26.0-rc1+build"}, run: a}]}
`)
	public, _ := splitSources(newPlanner(config, env))
	if got := fmt.Sprint(len(public.Apt.Sources), public.Apt.Sources[0].Name, len(public.YumRepos), public.YumRepos[0].ID, public.Apt.DebconfSelections); got != "1open1open[{plain tzdata tzdata/Areas select Etc}]" {
		t.Errorf("the image would keep %s", got)
	}
	got := module.Mapped(Secrets(config, "http_proxy=http://a:b@proxy"), func(secret Secret) string { return secret.Text })
	want := []string{"a:b@", "me:pass@", "aB3dE5gH7jK9mN1p", "Db1Password2", "Yum1Password", "whole content", "Script1Token", "Step1Token2"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
