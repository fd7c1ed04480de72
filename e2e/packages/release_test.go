//go:build e2e

package packages_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// origin returns a git repository of this tree as it is now, tagged v1.2.3.
func origin(t *testing.T, r *rig.Rig) string {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, "sh", "-ec", `
		git init --quiet
		git --work-tree="$1" add --all
		git -c user.name=test -c user.email=test@fleet.test commit --quiet --message=release
		git tag v1.2.3`, "sh", r.Source("."))
	return "file://" + dir
}

func TestRelease(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	url, clone := origin(t, r), t.TempDir()
	run(t, clone, "sh", "-ec", `git clone --quiet "$1" . && make package PROVIDER_PLATFORMS=linux_amd64`, "sh", url)
	dist := filepath.Join(clone, "dist")
	sums := read(t, dist+"/SHA256SUMS")

	t.Run("has every package and its checksum", func(t *testing.T) {
		var want []string
		for _, name := range []string{"landfall", "landfall-controller"} {
			for _, suffix := range []string{"_1.2.3_amd64.deb", "_1.2.3_arm64.deb", "-1.2.3-1.x86_64.rpm", "-1.2.3-1.aarch64.rpm"} {
				want = append(want, name+suffix+": OK")
			}
		}
		got := strings.Split(run(t, dist, "sha256sum", "--check", "SHA256SUMS"), "\n")
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("is the same from another clone", func(t *testing.T) {
		other := t.TempDir()
		run(t, other, "sh", "-ec", `umask 077; git clone --quiet "$1" . && TZ=Asia/Tokyo make package ARCHES=amd64 PROVIDER_PLATFORMS=linux_amd64`, "sh", url)
		for line := range strings.Lines(read(t, other+"/dist/SHA256SUMS")) {
			if !strings.Contains(sums, line) {
				t.Errorf("this differs from the first build: %s", line)
			}
		}
	})

	t.Run("is signed when it is given a key", func(t *testing.T) {
		signed := t.TempDir()
		run(t, signed, "env", throwawayKeys(t), "sh", "-ec", `git clone --quiet "$1" .
			make package ARCHES=amd64 PROVIDER_PLATFORMS= SIGNING_KEY="$2"
			cd dist; sha256sum --check SHA256SUMS; gpg --verify apt/InRelease; gpg --verify rpm/repodata/repomd.xml.asc`, "sh", url, signer)
	})

	t.Run("installs under DESTDIR and PREFIX", func(t *testing.T) {
		stage := t.TempDir()
		run(t, clone, "make", "install", "DESTDIR="+stage, "PREFIX=/opt/lf")
		run(t, stage+"/opt/lf", "ls", "bin/cloud-init", "bin/landfall-controller", "share/man/man1/agent.1.gz", "share/bash-completion/completions/agent")
		if got := run(t, stage, "opt/lf/bin/landfall", "--version"); !strings.HasSuffix(got, " 1.2.3") {
			t.Errorf("the version is %q", got)
		}
		if unit := read(t, stage+"/opt/lf/lib/systemd/system/landfall.service"); !strings.Contains(unit, "ExecStart=/opt/lf/bin/agent run") {
			t.Errorf("the unit does not start the installed program:\n%s", unit)
		}
		page := run(t, stage, "zcat", "opt/lf/share/man/man1/landfall-controller.1.gz")
		if !strings.Contains(page, ".SS landfall\\-controller token create") {
			t.Errorf("the manual page lacks a nested command:\n%s", page)
		}
	})

	t.Run("runs on arm64", func(t *testing.T) {
		qemu, tree := need.Program(t, "qemu-aarch64"), t.TempDir()
		for _, name := range []string{"landfall", "landfall-controller"} {
			run(t, dist, "dpkg-deb", "--extract", name+"_1.2.3_arm64.deb", tree)
		}
		userData := write(t, "user-data", "#cloud-config\nlandfall: {steps: [{name: greet, run: echo hello}]}\n")
		if plan := run(t, tree, qemu, "usr/bin/agent", "plan", userData); !strings.Contains(plan, "greet") {
			t.Errorf("the plan lacks the step:\n%s", plan)
		}
		if got := run(t, tree, qemu, "usr/bin/landfall-controller", "--version"); !strings.HasSuffix(got, " 1.2.3") {
			t.Errorf("the version is %q", got)
		}
	})

	t.Run("passes lintian", func(t *testing.T) {
		run(t, dist, need.Program(t, "lintian"), "--allow-root", "--fail-on=error,warning",
			"landfall_1.2.3_amd64.deb", "landfall-controller_1.2.3_amd64.deb")
	})

	t.Run("passes rpmlint", func(t *testing.T) {
		run(t, dist, need.Program(t, "rpmlint"), "--strict", "--config", r.Source("packaging/rpm/rpmlint.toml"),
			"landfall-1.2.3-1.x86_64.rpm", "landfall-controller-1.2.3-1.x86_64.rpm")
	})

	t.Run("has sound units and a confined controller", func(t *testing.T) {
		m := rig.New(t).Boot(rig.Spec{
			Image: rig.Image{Provisioner: rig.Nothing},
			Files: map[string]string{
				"/root/agent.deb":      read(t, dist+"/landfall_1.2.3_amd64.deb"),
				"/root/controller.deb": read(t, dist+"/landfall-controller_1.2.3_amd64.deb"),
			},
			Prepare: "dpkg -i /root/*.deb; test ! -e /var/lib/landfall; test ! -e /etc/ssh/ssh_host_rsa_key",
		})
		m.WaitBooted()
		m.Want("systemd-analyze verify --man=no $(dpkg -L landfall landfall-controller | grep -E '/systemd/system/.*[.](service|target)$') 2>&1", "")
		m.Want("systemctl is-enabled landfall-controller || :", "disabled")

		const controller = "landfall-controller --data /var/lib/landfall-controller "
		m.Must("systemctl start landfall-controller")
		m.WaitFor("ss -Hltn sport 7443 | grep LISTEN")
		m.Must(controller + "token create --node web")
		m.Must("systemctl restart landfall-controller")
		m.WaitFor("ss -Hltn sport 7443 | grep LISTEN; " + controller + "nodes | grep web")
		m.Want(`cd /proc/$(systemctl show --value -p MainPID landfall-controller)
			stat -c %U .; awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2+0}' status; findmnt -F mountinfo -no VFS-OPTIONS / | cut -c-2`,
			"landfall-controller\n0\n1\n2\nro")
		m.Want("find /var/lib/landfall-controller ! -user landfall-controller", "")
	})
}
