//go:build e2e

package controllers

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// firstRelease is the commit of the oldest agent that a controller serves.
const firstRelease = "8f765d3"

// upgrade runs the manual's command, with install in the place of `dpkg -i /var/tmp/landfall.deb`.
func (p pool) upgrade(install string) rig.Result {
	return p.r.Run("sh", "-c", `"$0" --data "$1" exec --group ci --state ready --parallel 10 -- sh -c "$2" <"$3"`,
		p.r.Binary("landfall-controller"), p.Data, "cat >/var/tmp/landfall.deb && "+install, p.r.Deb("0.0.2"))
}

const installedVersion = "dpkg-query -W -f '${Status} ${Version}' landfall"

func TestAPoolsAgentsAreUpgradedWithATrueExitCode(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p := newPool(t, r)
	p.set("--group ci", "tools")
	failing := p.member("b", "")
	failing.Files = map[string]string{"/fail": ""}
	members := []*rig.Machine{r.Boot(p.member("a", "")), r.Boot(failing)}
	want(t, p.run("wait ci-a ci-b"), 0)

	want(t, p.upgrade("dpkg -i /var/tmp/landfall.deb && echo installed && if test -e /fail; then exit 7; fi"), 7,
		"ci-a: the agent has stopped", "ci-a: installed\n", "ci-b: installed\n", `1 of 2 succeeded; failed: ci-b \(exit 7\)`)
	want(t, p.run("wait --group ci"), 0, "2 ready")
	for _, m := range members {
		m.Want(installedVersion, "install ok installed 0.0.2")
		m.Want("xargs </ran", "runcmd tools")
	}
}

// firstReleaseDeb builds the package of firstRelease, as version 0.0.0.
func firstReleaseDeb(t *testing.T, r *rig.Rig) string {
	git, dir := need.Program(t, "git"), t.TempDir()
	if err := exec.CommandContext(t.Context(), git, "-C", r.Source("."), "cat-file", "-e", firstRelease+"^{commit}").Run(); err != nil {
		t.Skipf("this checkout lacks commit %s: %v", firstRelease, err)
	}
	build := exec.CommandContext(t.Context(), "sh", "-ec", `"$0" -C "$1" archive "$2" | tar -x
make --silent BIN=bin VERSION=0.0.0 bin/agent
COMPRESSION=none BIN=bin scripts/package landfall 0.0.0 amd64 . deb`, git, r.Source("."), firstRelease)
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("cannot build %s: %v\n%s", firstRelease, err, output)
	}
	deb, err := os.ReadFile(filepath.Join(dir, "landfall_0.0.0_amd64.deb"))
	check(t, err)
	return string(deb)
}

func TestTheFirstReleaseJoinsAPoolAndIsUpgraded(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	deb := firstReleaseDeb(t, r)
	p := newPool(t, r)
	p.set("--group ci", "tools")
	home := r.Disk("home", 64*rig.MiB)
	spec := p.member("old", `  volumes: [{name: home, path: /home/dev, owner: dev, format: ext4, device: `+home.ID()+`}]
  steps:
    - {name: dotfiles, user: dev, volume: home, run: "echo dotfiles >>/home/dev/ran"}
    - {name: always, per: boot, run: "echo always >>/ran"}
timezone: Europe/Paris
write_files: [{path: /ran, append: true, content: "file\n"}]
`)
	spec.Image.Provisioner, spec.Disks = rig.Nothing, []*rig.Disk{home}
	spec.Files, spec.Prepare = map[string]string{"/root/old.deb": deb}, "dpkg -i /root/old.deb"
	m := r.Boot(spec)
	want(t, p.run("wait ci-old"), 0)
	p.set("--group ci", "tools more")
	want(t, p.run("wait --group ci"), 0, `ci-old +ready .* 0\.0\.0 `)
	const (
		ran   = "cat /ran /home/dev/ran | xargs"
		once  = "file runcmd always tools more dotfiles"
		mount = "findmnt -no ID,SOURCE /home/dev"
	)
	m.Want(ran, once)
	mounted := m.Must(mount)

	want(t, p.upgrade("systemd-run dpkg -i /var/tmp/landfall.deb"), 0)
	p.await("nodes --group ci", "ci-old +ready .* "+rig.Version+" ")
	m.WaitFor(fmt.Sprintf(`test "$(%s)" = "install ok installed 0.0.2"`, installedVersion))
	want(t, p.run("config status --group ci"), 0, "complete: 1 of 1")
	if current := m.WaitSettled(status.Ready); len(current.Warnings) > 0 {
		t.Errorf("the upgrade has left the warnings %+v", current.Warnings)
	}
	m.Want(ran, once)
	m.Want(mount, mounted)
}
