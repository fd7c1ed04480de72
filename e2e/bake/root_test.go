//go:build e2e

package bake

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// The first two steps can only end if they run at the same time.
const workspace = `## template: jinja
#cloud-config
users: [{name: dev, groups: [team, engine], sudo: "ALL=(ALL) NOPASSWD:ALL"}]
apt: {sources: {tools: {source: "deb [trusted=yes] %s ./"}}}
packages: [toolbox, engine]
write_files:
  - {path: /opt/lent/install, permissions: "0755", content: "#!/bin/sh\necho $1 >>/opt/runs\n"}
  - {path: /etc/engine.conf, content: "ours\n"}
  - {path: /etc/environment, append: true, content: "LENT=yes\n"}
  - {path: /etc/issue, content: "replaced\n"}
  - {path: /etc/systemd/system/editor.service, content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"}
landfall:
  steps:
    - {name: go, per: image, after: [], run: "touch /opt/go; until test -e /opt/node; do sleep .05; done; /opt/lent/install go"}
    - {name: node, per: image, after: [], run: "touch /opt/node; until test -e /opt/go; do sleep .05; done; echo KEPT=yes >>/etc/environment"}
    - {name: dotfiles, per: image, user: dev, run: "toolbox >~/made; touch /tmp/scratch; sudo usermod -aG audio dev"}
    - {name: unit, per: image, run: "systemctl daemon-reload; systemctl enable --now editor; systemctl restart ssh"}
    - {name: greeting, run: echo greeting >>/opt/runs}
    - {name: named, per: image, run: "echo {{ v1.instance_id }} >/opt/name"}
`

var engine = rig.Package{Name: "engine", Files: map[string]string{
	"/etc/engine.conf":  "theirs\n",
	"/DEBIAN/conffiles": "/etc/engine.conf\n",
	"/DEBIAN/postinst":  "#!/bin/sh\ngetent group engine || groupadd --system engine\nssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key\n",
}}

var noSources = map[string]string{"/etc/apt/sources.list": ""}

func TestBootSkipsWhatIsBakedAndRunsTheRest(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	repo := newMirror(t, r, program("toolbox"), program("extra"), engine)
	userData := fmt.Sprintf(workspace, repo.public)
	image := r.Container(rig.Spec{Files: noSources})
	const untouched = "cat /etc/passwd /etc/shadow /etc/issue; readlink /etc/resolv.conf; ls /etc/sudoers.d /usr/local/sbin /tmp"
	before := image.Offline(untouched)

	wantIn(t, image.Bake(userData), "go: done in", "named is left to the boot", "are left to the boot: greeting\n", "removed the ssh identity", "editor.service is enabled, but", "baked /")
	if after := image.Offline(untouched); after != before {
		t.Errorf("the image had\n%s\nand has\n%s", before, after)
	}
	left := image.Offline(`cat /opt/runs /etc/engine.conf /home/dev/made; grep = /etc/environment; ls /opt
		grep -lE '(^|[:,])(dev|team)([:,]|$)' /etc/passwd* /etc/shadow* /etc/group* /etc/gshadow* /etc/sub?id* || true
		grep -c ^engine: /etc/group; find /etc/ssh /var/cache/apt -name 'ssh_host*' -o -name '*.deb'; ls /var/lib/landfall`)
	if want := "go theirs toolbox KEPT=yes go node runs 1 image"; strings.Join(strings.Fields(left), " ") != want {
		t.Errorf("want %q in the image, got:\n%s", want, left)
	}

	var plan []struct {
		Name    string
		Skipped bool
	}
	result := image.OnRoot("plan", userData, "--json").Wait()
	if err := json.Unmarshal([]byte(result.Stdout), &plan); err != nil {
		t.Fatal(result)
	}
	var skipped []string
	for _, entry := range plan {
		if entry.Skipped {
			skipped = append(skipped, entry.Name)
		}
	}
	baked := []string{aptStep, packagesStep, "go", "node", "dotfiles", "unit"}
	if !slices.Equal(skipped, baked) {
		t.Errorf("the plan skips %v, want %v", skipped, baked)
	}

	repo.requests.Store(0)
	wantIn(t, image.Bake(userData), "nothing new to bake")
	same := r.Boot(rig.Spec{From: image, UserData: userData, Files: noSources})
	s := same.WaitSettled(status.Ready)
	wantBaked(t, s, true, baked...)
	wantBaked(t, s, false, "greeting", "named")
	same.Want("cat /opt/runs /etc/engine.conf /opt/name; stat -c %U ~dev/made; id -nG dev | grep -ow audio", "go\ngreeting\nours\nmachine-2\ndev\naudio")
	same.Want("agent status | grep -c 'the image has done it'", "6")
	if n := repo.requests.Load(); n > 0 {
		t.Errorf("the mirror had %d requests", n)
	}

	// With another user first, dev has another number than in the bake.
	edited := strings.NewReplacer("[toolbox,", "[extra, toolbox,", "install go", "install go2", "users: [", "users: [{name: first}, ", repo.public, repo.private).Replace(userData)
	other := r.Boot(rig.Spec{From: image, UserData: edited, Files: noSources})
	s = other.WaitSettled(status.Ready)
	wantBaked(t, s, true, "node", "dotfiles")
	wantBaked(t, s, false, aptStep, packagesStep, "go")
	other.Want("extra; cat /opt/runs; stat -c %U:%G ~dev ~dev/made; wc -l </etc/apt/sources.list.d/tools.list", "extra\ngo\ngo2\ngreeting\ndev:dev\ndev:dev\n1")
	other.Want("grep Commandline /var/log/apt/history.log | tail -1 | grep -o ' install .*'", "install extra")

	output := image.Bake(edited)
	wantIn(t, output, "install extra\n", "go: done in", "node: the image has done it")
	r.Publish(rig.Package{Name: "toolbox", Version: "2.0"})
	upgraded := r.Boot(rig.Spec{From: image, UserData: edited + "package_upgrade: true\n", Files: noSources})
	wantBaked(t, upgraded.WaitSettled(status.Ready), true, "go")
	upgraded.Want("dpkg-query -Wf '${Version}' toolbox", "2.0")
}

func TestBakeThatFailsChangesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	image := r.Container(rig.Spec{})
	const listing = "find /etc /opt /var /home -printf '%p %s %m\n' | sort | sha256sum"
	before := image.Offline(listing)
	const token = "write_files: [{path: /root/.netrc, content: machine git login me password Git7Token9Abcdef}]\n"
	for config, want := range map[string]string{
		"landfall: {steps: [{name: bad, per: image, after: [], run: touch /opt/new; echo why; false}, {name: long, per: image, after: [], run: sleep 1000}]}": "step bad: exit status 1\n  | why",
		token + "landfall: {steps: [{name: copy, per: image, run: cp /root/.netrc /opt/copy}]}":                                                               "/opt/copy holds a credential from /root/.netrc",
		"a: b: c": "stdin:2",
	} {
		wantResult(t, image.OnRoot("bake", "#cloud-config\n"+config+"\n").Wait(), 1, want, "is as it was")
	}
	if image.Offline(listing) != before {
		t.Error("the root has changed")
	}
}

func TestBakeOnARunningBuilder(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	repo := newMirror(t, r, program("toolbox"))
	const home = "  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}]\n"
	userData := fmt.Sprintf(`#cloud-config
users: [{name: dev}]
apt: {sources: {tools: {source: "deb [trusted=yes] %s ./"}}}
packages: [toolbox]
runcmd: [toolbox >>/opt/runs]
landfall:
  overrides: {cloud-config/runcmd: {per: image}}
  steps: [{name: dotfiles, per: image, user: dev, run: touch ~/made}]
`+home, repo.private)
	builder := r.Boot(rig.Spec{
		UserData: "#cloud-config\nusers: []\nmounts: [[/dev/disk/by-id/scsi-0DO_Volume_data, /srv/data]]\n",
		Disks:    []*rig.Disk{r.Disk("data", 64*rig.MiB).Format("ext4")}, Files: noSources,
	})
	builder.WaitSettled(status.Ready)
	builder.Must("ln -s / /tmp/link")
	wantResult(t, builder.ExecWithInput("agent bake - --root /tmp/link", userData), 1, "this machine's own root")
	wantResult(t, builder.Exec("agent seal --root /tmp/link"), 1, "is mounted; run agent drain first")
	wantResult(t, builder.ExecWithInput("agent bake - --root /", userData), 1, "is mounted; run agent drain first")
	builder.Must("agent drain")
	// The second try has nothing to run, and must find the leak all the same.
	leaky := strings.Replace(userData, "touch ~/made", "touch ~/made; cp /etc/apt/sources.list.d/tools.list ~", 1)
	for range 2 {
		wantResult(t, builder.ExecWithInput("agent bake - --root /", leaky), 1, "/home/dev/tools.list holds a credential from apt")
	}
	builder.Must("rm /home/dev/tools.list")
	wantResult(t, builder.ExecWithInput("agent bake - --root /", userData), 0, "volume home will hide", "/home/dev/made", "baked this machine")
	builder.Want("grep -rls "+repoPassword+" /etc /var /root /tmp || true", "")
	builder.Shutdown()

	repo.requests.Store(0)
	m := r.Boot(rig.Spec{From: builder, UserData: userData, Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)}, Files: noSources})
	wantBaked(t, m.WaitSettled(status.Ready), true, packagesStep, "cloud-config/runcmd", "dotfiles")
	m.Want("cat /opt/runs; grep -c "+repoPassword+" /etc/apt/sources.list.d/tools.list", "toolbox\n1")
	if n := repo.requests.Load(); n > 0 {
		t.Errorf("the mirror had %d requests", n)
	}
}

func TestPackersMachinesSkipWhatItHasBaked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(program("git"), program("build-essential"))
	files := map[string]string{}
	for name, source := range map[string]string{
		"landfall.deb": r.Deb(rig.Version), "landfall.yaml": r.Source("examples/packer/config.yaml"),
		"install.sh": r.Source("examples/packer/install.sh"), "user-data.yaml": r.Source("examples/packer/user-data.yaml"),
	} {
		content, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		files["/root/"+name] = string(content)
	}
	builder := r.Boot(rig.Spec{Image: rig.Image{Provisioner: rig.CloudInit}, UserData: "#cloud-config\n", Files: files})
	builder.WaitBooted()
	builder.Must("mv /root/landfall.* /tmp; mv /root/user-data.yaml /run; USER_DATA=/run/user-data.yaml /root/install.sh")
	builder.Shutdown()

	s := r.Boot(rig.Spec{From: builder, UserData: files["/root/user-data.yaml"]}).WaitSettled(status.Ready)
	wantBaked(t, s, true, packagesStep, "git-defaults")
	wantBaked(t, s, false, "project")
}

func TestEachMachineMakesTheKeyOfAPackageItself(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	deb, err := os.ReadFile(r.DebianPackage("trixie", "ssl-cert"))
	if err != nil {
		t.Fatal(err)
	}
	const key = "/etc/ssl/private/ssl-cert-snakeoil.key"
	const userData = "#cloud-config\nlandfall: {steps: [{name: cert, per: image, run: dpkg --force-depends -i /opt/ssl-cert.deb; cp " + key + " /opt/other.key}]}\n"
	image := r.Container(rig.Spec{Image: rig.Image{Provisioner: rig.CloudInit}, Files: map[string]string{"/opt/ssl-cert.deb": string(deb)}})
	wantIn(t, image.Bake(userData, "--package", r.Deb(rig.Version)), "removed the snakeoil identity", "/opt/other.key holds a private key")
	image.Offline("test ! -e " + key)

	m := r.Boot(rig.Spec{From: image, UserData: userData})
	wantBaked(t, m.WaitSettled(status.Ready), true, "cert")
	m.Must("openssl pkey -noout -in " + key + "; ! cmp -s /opt/other.key " + key)
}

func TestPlainDirectoryGetsAllOfABakeOrNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir, outside := t.TempDir()+"/a:root, odd", t.TempDir()
	r.Must("cp", "--archive", r.BaseDir(""), dir)
	r.Must("ln", "-s", outside, dir+"/opt/link")
	start := func(run string) (*rig.Process, *rig.Traces) {
		// The link leads to a directory of the host's, which must get nothing.
		userData := "#cloud-config\nlandfall: {steps: [{name: work, per: image, run: rm /opt/link; mkdir /opt/link; touch /opt/link/new; " + run + "}]}\n"
		return startBake(r, userData, "--root", dir, "--package", r.Deb(rig.Version))
	}
	p, traces := start("sleep 1000")
	awaitOutput(r, p, "work: run")
	p.Signal(syscall.SIGTERM)
	wantResult(t, p.Wait(), 130, "interrupted", "is as it was")
	traces.WantNone()
	r.Must("test", "!", "-e", dir+"/usr/bin/agent")

	p, traces = start("exit 0")
	wantResult(t, p.Wait(), 0, "baked "+dir)
	traces.WantNone()
	if got := r.Must("find", outside, dir+"/opt", "-type", "f"); got != dir+"/opt/link/new" {
		t.Errorf("the step's file is at %q", got)
	}
}
