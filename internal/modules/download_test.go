package modules

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/modules/moduletest"
	"github.com/landfall-agent/landfall/internal/modules/packages"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// follows reports whether a node cannot start while another has not ended.
func follows(boot *Boot, node, other string) bool {
	i, _ := boot.Index(node)
	survey := boot.Survey(func(j int) graph.State {
		if name := boot.Nodes[j].Name; name == node || name == other {
			return graph.Due
		}
		return graph.Done
	})
	return len(survey.Unmet(i)) > 0
}

func TestDownloadStartsOnceTheSourcesAreFinal(t *testing.T) {
	const source = "apt: {sources: {a: {source: 'deb http://a b c'}}}"
	volume, multiUser, apt := VolumeNodeName("home"), MultiUser.Node(), "cloud-config/apt_configure"
	for _, test := range []struct {
		config, file string
		want         []string
	}{
		{"", "", nil},
		{"ssh_import_id: [gh:a]", "", nil},
		{source, "", []string{apt}},
		{"", "etc/systemd/system/first-boot.service", []string{multiUser}},
		{source + "\nbootcmd: [a]", "", []string{multiUser, apt}},
		{source + "\nsnap: {commands: [list]}", "", []string{volume, multiUser, apt}},
		{"apt: {sources: {a: {source: 'ppa:a/b'}}}", "", []string{volume, multiUser, apt}},
		{"apt: {sources: {a: {source: 'deb http://a b c', keyid: ABCD}}}", "", []string{volume, multiUser, apt}},
	} {
		cfg, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, moduletest.HomeVolume+"packages: [git]\n"+test.config)
		root := fstest.MapFS{"usr/lib/apt/apt-helper": {}}
		if env.Root = root; test.file != "" {
			root[test.file] = &fstest.MapFile{}
		}
		boot := PlanBoot(cfg, env, Ready)
		got := slices.DeleteFunc([]string{volume, multiUser, apt}, func(other string) bool { return !follows(boot, packages.DownloadStep, other) })
		if !slices.Equal(got, test.want) {
			t.Errorf("with %q and %q, the download follows %q, want %q", test.config, test.file, got, test.want)
		}
		for _, other := range append(test.want, volume, multiUser, Network.Node(), packages.DownloadStep) {
			if !follows(boot, PackagesStep, other) {
				t.Errorf("with %q, the packages do not follow %s", test.config, other)
			}
		}
		if !follows(boot, packages.DownloadStep, Login.Node()) || !follows(boot, packages.DownloadStep, Network.Node()) {
			t.Errorf("with %q, the download is ahead of the early files or the network", test.config)
		}
	}
}

func TestOnlyAUsersPackageStepIsKeptFromTheDownload(t *testing.T) {
	cfg, env := moduletest.Load(t, userdata.Distro{ID: "debian"}, `packages: [git]
users: [{name: dev, ssh_import_id: [gh:dev]}]
landfall: {steps: [{name: mine, after: [], lock: packages, run: apt-get update}]}`)
	env.Root = fstest.MapFS{"usr/lib/apt/apt-helper": {}}
	boot := PlanBoot(cfg, env, Ready)
	survey := boot.Survey(func(i int) graph.State {
		if boot.Nodes[i].Name == packages.DownloadStep {
			return graph.Running
		}
		return graph.Due
	})
	for name, want := range map[string]bool{"mine": true, "cloud-config/ssh_import_id": false} {
		i, planned := boot.Index(name)
		if _, _, locked := survey.LockHolder(i); !planned || locked != want {
			t.Errorf("%s is planned: %t, and locked out: %t", name, planned, locked)
		}
	}
}

func TestDownloadIsPlannedOnlyAheadOfAFirstInstallation(t *testing.T) {
	s := moduletest.New(t)
	s.WriteFile("/usr/lib/apt/apt-helper", "")
	plan := func(instance, more string) []Step {
		cfg, env := moduletest.Load(t, s.Distro, "packages: [git]\n"+more)
		env.Root, env.Instance.ID = os.DirFS(s.Path("/")), instance
		return Plan(cfg, env)
	}
	want := func(when string, steps []Step, planned bool) {
		t.Helper()
		if slices.ContainsFunc(steps, func(s Step) bool { return s.Name == packages.DownloadStep }) != planned {
			t.Errorf("%s: the download is planned: %t", when, !planned)
		}
	}
	want("for packages in the background", plan("i-1", "landfall: {overrides: {"+PackagesStep+": {background: true}}}"), false)

	runner, err := bootstrap.Open(bootstrap.Config{StateDir: s.Path(host.StateDir), RunDir: s.Path(host.StepsDir), LogDir: t.TempDir(), InstanceID: "i-1", NoFlush: true})
	s.Must(err)
	steps := plan("i-1", "")
	for _, name := range []string{packages.DownloadStep, PackagesStep} {
		step := find(t, steps, name).Step
		step.Run = func(context.Context, *bootstrap.Task) error { return nil }
		runner.Run(t.Context(), step)
	}
	want("later in the first boot", plan("i-1", ""), true)
	s.Must(os.RemoveAll(s.Path(filepath.Dir(host.RunDir))))
	want("in the next boot", plan("i-1", ""), false)
	want("on a new instance", plan("i-2", ""), true)
}
