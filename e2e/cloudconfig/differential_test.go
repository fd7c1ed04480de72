//go:build e2e

package cloudconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// A case is a file of user-data, whose comments direct the test:
//
//	# shows: TEXT       part of a fact that Landfall's machine must have
//	# differs: NAME     a row of the table of differences in docs/reference/cloud-config.md
//	# - FACT, # + FACT  what only cloud-init's machine has, and only Landfall's
//	# prepare: COMMAND  run in the image before the first boot
//	# stub: PROGRAM     stands in for a tool that cannot run here, and notes its calls; see testdata/stubs
//	# distro: ID        what both provisioners are told that the image is
//	# boots: 2          the test reboots the machine
//	# reboots           the machine reboots itself
//
// Facts are the lines that testdata/snapshot prints.
type testCase string

func (c testCase) directives(prefix string) []string {
	var values []string
	for line := range strings.Lines(string(c)) {
		if value, ok := strings.CutPrefix(line, "# "+prefix); ok {
			values = append(values, strings.TrimSpace(value))
		}
	}
	return values
}

// everyRun has a case for each family of modules. The others are long.
var everyRun = []string{
	"apt-sources.yaml", "ca-certs.yaml", "chpasswd.yaml", "default-user.yaml", "fqdn.yaml", "frequencies.yaml", "multipart.mime",
	"packages.yaml", "rhel.yaml", "runcmd-fails.yaml", "ubuntu-tools.yaml", "users.yaml", "write-files.yaml",
}

func TestSameMachineAsCloudInit(t *testing.T) { compareCases(t, "testdata/cases") }

// compareCases runs the cases in dir, on images that have packages as well.
func compareCases(t *testing.T, dir string, packages ...string) {
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	docs := readFile(t, "../../docs/reference/cloud-config.md")
	for _, file := range files {
		t.Run(file.Name(), func(t *testing.T) {
			if !slices.Contains(everyRun, file.Name()) {
				need.Long(t)
			}
			t.Parallel()
			w := newWorld(t)
			c := testCase(w.placeholders.Replace(readFile(t, filepath.Join(dir, file.Name()))))
			theirs, ours := c.provision(t, w, image(rig.CloudInit, packages...)), c.provision(t, w, image(rig.Landfall, packages...))

			shows := c.directives("shows:")
			if len(shows) == 0 {
				t.Error("the case must show something, or two idle machines would pass it")
			}
			for _, text := range shows {
				if !slices.ContainsFunc(ours, func(fact string) bool { return strings.Contains(fact, text) }) {
					t.Errorf("no fact has %q", text)
				}
			}
			explained := c.directives("differs:")
			for _, name := range explained {
				if !strings.Contains(docs, "\n| "+name+" |") {
					t.Errorf("docs/reference/cloud-config.md lists no difference %q", name)
				}
			}
			for sign, facts := range map[string][]string{"-": without(theirs, ours), "+": without(ours, theirs)} {
				var listed []string
				if len(explained) > 0 {
					listed = c.directives(sign + " ")
				}
				for _, fact := range without(facts, listed) {
					t.Errorf("unexplained: %s %s", sign, fact)
				}
				for _, fact := range without(listed, facts) {
					t.Errorf("no longer so: %s %s", sign, fact)
				}
			}
		})
	}
}

// without takes one of facts away for each of others.
func without(facts, others []string) []string {
	facts = slices.Clone(facts)
	for _, other := range others {
		if i := slices.Index(facts, other); i >= 0 {
			facts = slices.Delete(facts, i, i+1)
		}
	}
	return facts
}

// provision boots the case to its end, and returns the machine's facts.
func (c testCase) provision(t *testing.T, w *world, with rig.Image) []string {
	m := w.Container(c.spec(t, with))
	m.Start()
	wait := func() { m.WaitFor("test -e /run/cloud-init/result.json") }
	if c.directives("reboots") != nil {
		m.WaitFor(`test "$(wc -l </image/boots)" = 2`)
	}
	wait()
	if c.directives("boots: 2") != nil {
		m.Reboot()
		wait()
	}
	facts := strings.Split(m.Must("/image/snapshot"), "\n")
	for i, fact := range facts {
		facts[i] = strings.TrimSpace(fact)
	}
	return append(facts, w.postsOf(m)...)
}

const (
	metaData = `
instance-id: i-test
local-hostname: from-platform.example.com
public-keys: [ssh-ed25519 AAAAplatform platform]
`
	stub = `#!/bin/sh
echo "$(whoami): ${0##*/} $*" >>/var/tmp/order
`
	countBoots = `[Unit]
DefaultDependencies=no
After=systemd-remount-fs.service
Before=local-fs.target
[Service]
Type=oneshot
ExecStart=sh -c 'echo >>/image/boots'
[Install]
WantedBy=sysinit.target
`
	// noteImage records the image, so that the snapshot shows only what changed.
	noteImage = `
systemctl -q enable count-boots.service
install -m 666 /dev/null /var/tmp/order
cp /etc/passwd /etc/group /image
dpkg-query -W -f '${Package} ${Version} ${db:Status-Abbrev}\n' >/image/packages
find /etc /home /opt /root /srv /usr/local -type d >/image/directories
touch /image/stamp
`
)

func image(with rig.Provisioner, packages ...string) rig.Image {
	return rig.Image{Provisioner: with, Packages: append([]string{"dirmngr", "gpg", "locales", "systemd-timesyncd"}, packages...)}
}

func (c testCase) spec(t *testing.T, with rig.Image) rig.Spec {
	files := map[string]string{
		"/image/snapshot":                         readFile(t, "testdata/snapshot"),
		"/image/ignored":                          readFile(t, "testdata/ignored"),
		"/etc/systemd/system/count-boots.service": countBoots,
		"/etc/cloud/cloud.cfg.d/90-test.cfg":      "network: {config: disabled}\ndatasource_list: [NoCloud]\n",
	}
	for _, program := range c.directives("stub:") {
		files["/usr/local/sbin/"+program] = stub
		if own, err := os.ReadFile("testdata/stubs/" + program); err == nil {
			files["/usr/local/sbin/"+program] = string(own)
		}
	}
	prepare := c.directives("prepare:")
	for _, id := range c.directives("distro:") {
		files["/etc/cloud/cloud.cfg.d/91-distro.cfg"] = "system_info: {distro: " + id + "}\n"
		prepare = append(prepare, "sed -i 's/^ID=.*/ID="+id+"/' /usr/lib/os-release")
	}
	return rig.Spec{Image: with, UserData: string(c), MetaData: metaData, Files: files, Prepare: strings.Join(prepare, "\n") + noteImage}
}
