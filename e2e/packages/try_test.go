//go:build e2e

package packages_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// try starts `agent try` in the rig's namespace, which is then "the host's network".
func try(t *testing.T, r *rig.Rig, userData, input string, arguments ...string) (*rig.Process, *rig.Traces) {
	t.Helper()
	cmd := exec.Command(r.Binary("agent"), append([]string{"try", write(t, "user-data", userData)}, arguments...)...)
	cmd.Stdin = strings.NewReader(input)
	traces := r.Trace(cmd)
	return r.SpawnCommand(cmd), traces
}

func wantResult(t *testing.T, got rig.Result, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got.Code != code || !strings.Contains(got.Output(), text) {
			t.Fatalf("want exit code %d and %q, got %s", code, text, got)
		}
	}
}

func TestTryGivesEachVolumeADiskAndLeavesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	root := r.BaseDir("")
	const listing = "find . -printf '%p %s %m %C@\n' | sha256sum"
	before := run(t, root, "sh", "-c", listing)
	p, traces := try(t, r, `#cloud-config
users: [{name: dev}]
disk_setup: {/dev/sdc: {table_type: gpt, layout: [30, 70]}}
fs_setup: [{device: /dev/sdc, partition: 2, filesystem: ext4, label: second}]
mounts:
  - [LABEL=cache, /srv/cache, xfs]
  - [sdb1, /srv/kernel-name]
  - [LABEL=second, /srv/second]
  - [PARTLABEL=part, /srv/part]
landfall:
  volumes: [{name: home, device: vol-0123456789abcdef0, path: /home/dev, owner: dev, format: btrfs}]
  steps: [{name: write, user: dev, run: touch ~/file}]
`, "", "--root", root, "--json")
	result := p.Wait()
	wantResult(t, result, 0, "scratch disk for vol-0123456789abcdef0: blank", "scratch disk for LABEL=cache: empty xfs")
	var s status.Status
	if err := json.Unmarshal([]byte(result.Stdout), &s); err != nil {
		t.Fatal(err)
	}
	mounted := map[string]string{}
	for _, v := range s.Volumes {
		if v.State == status.Mounted {
			mounted[v.Path] = v.FS
		}
	}
	if want := "map[/home/dev:btrfs /srv/cache:xfs /srv/kernel-name:ext4 /srv/part:ext4 /srv/second:ext4]"; fmt.Sprint(mounted) != want {
		t.Errorf("want %s mounted, got %s", want, result)
	}
	traces.WantNone()
	if run(t, root, "sh", "-c", listing) != before {
		t.Error("the root directory has changed")
	}
}

func TestTryThatIsSlowToSeeANewPartitionIsWaitedFor(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p, traces := try(t, r, `#cloud-config
bootcmd: [sleep 1]
disk_setup: {/dev/sdc: {table_type: gpt, layout: [30, 70]}}
fs_setup: [{device: /dev/sdc, partition: 2, filesystem: ext4, label: second}]
mounts: [[LABEL=second, /srv/second]]
runcmd: [mountpoint /srv/second]
`, "", "--root", r.BaseDir(""))
	r.Eventually("bootcmd to begin", func() error {
		if p.Running() && !strings.Contains(p.Output(), "cloud-config/bootcmd") {
			return errors.New(p.Output())
		}
		return nil
	})
	// As on a busy host: the container goes on, and its fence stays as it is.
	p.Signal(syscall.SIGSTOP)
	time.Sleep(2500 * time.Millisecond)
	p.Signal(syscall.SIGCONT)
	result := p.Wait()
	if wantResult(t, result, 0, "ready"); strings.Contains(result.Output(), "not permitted") {
		t.Errorf("the partition was given up: %s", result)
	}
	traces.WantNone()
}

func TestTryExitsAsStatusDoes(t *testing.T) {
	for _, c := range []struct {
		name, config, want string
		arguments          []string
		code               int
	}{
		{name: "failing step", config: "landfall: {steps: [{name: bad, run: echo why; false}]}", code: 1, want: "| why"},
		{name: "broken yaml", config: "a: b: c", code: 1, want: "was not applied"},
		{name: "timeout", config: "runcmd: [sleep 1000]", arguments: []string{"--timeout", "1s"}, code: 3, want: "gave up waiting"},
		{name: "reboot", config: "landfall: {steps: [{name: again, run: 'test -e /again || { touch /again; exit 194; }'}]}", want: "ready"},
		{name: "power off", config: "runcmd: [systemctl poweroff, sleep 1000]", code: 3, want: "powered itself off"},
		{name: "two roots", arguments: []string{"--image", "disk.raw"}, code: 2, want: "image"},
		{name: "no system", arguments: []string{"--root", "."}, code: 1, want: "not a root filesystem with systemd"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			p, traces := try(t, r, "#cloud-config\n"+c.config+"\n", "", append([]string{"--root", r.BaseDir("")}, c.arguments...)...)
			wantResult(t, p.Wait(), c.code, c.want)
			traces.WantNone()
		})
	}
}

func TestTryLeavesNothingWhenEnded(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			p, traces := try(t, r, "#cloud-config\nmounts: [[LABEL=a, /srv/a]]\nruncmd: [sleep 1000]\n", "", "--root", r.BaseDir(""))
			r.Eventually("the step to run", func() error {
				if !strings.Contains(p.Output(), "runcmd") {
					return errors.New(p.Output())
				}
				return nil
			})
			p.Signal(signal)
			if result := p.Wait(); signal == syscall.SIGINT {
				wantResult(t, result, 130, "runcmd")
				traces.WantNone()
			} else {
				traces.WantNothingHeld()
			}
		})
	}
}

func TestTryHasNoNetworkUnlessAskedAndNoneOfTheHostsDisks(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	url := r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "served") }))
	controller := r.Controller()
	hostDisk := r.Must("stat", "--format=%Hr %Lr", r.Disk("host", rig.MiB).Device())
	userData := "#cloud-config\nhostname: inside\nlandfall:\n" + joinAs(controller, "real")
	shell := fmt.Sprintf(`echo at $(hostname); curl -s %s || echo unreachable
		agent disks --json; mknod /dev/theirs b %s; ip link set lo mtu 9000`, url, hostDisk)

	p, _ := try(t, r, userData, shell, "--root", r.BaseDir(""), "--shell")
	wantResult(t, p.Wait(), 0, "give --network", "at inside", "unreachable\n[]", "/dev/theirs: Operation not permitted")

	p, _ = try(t, r, userData, shell, "--root", r.BaseDir(""), "--shell", "--network")
	wantResult(t, p.Wait(), 0, "served\n[]", "RTNETLINK answers: Operation not permitted")
	wantResult(t, controller.Run("status", "real"), status.ExitOther, "expected")
}

func TestTryBootsAnImageAndLeavesItAsItWas(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	image := filepath.Join(t.TempDir(), "disk.raw")
	// The root is neither the first partition nor the largest.
	run(t, ".", "sh", "-ec", `truncate -s 1200M "$1"
		printf 'label: gpt\nstart=1M, size=600M\nstart=601M, size=500M\n' | sfdisk --quiet "$1"
		mkfs.ext4 -q -F -E offset=1048576,nodiscard "$1" 600M
		mkfs.ext4 -q -F -E offset=630194176,nodiscard -d "$2" "$1" 500M`, "sh", image, r.BaseDir("bookworm"))
	before := run(t, ".", "cksum", image)
	p, traces := try(t, r, "#cloud-config\nruncmd: [grep bookworm /etc/os-release, touch /usr/new]\n", "", "--image", image)
	wantResult(t, p.Wait(), 0, "ready")
	traces.WantNone()
	if run(t, ".", "cksum", image) != before {
		t.Error("the image has changed")
	}

	// The image has /srv already, with ext4's flags.
	run(t, ".", "qemu-img", "convert", "-O", "qcow2", image, image+".qcow2")
	p, traces = try(t, r, "#cloud-config\nlandfall: {volumes: [{name: data, device: virtio-data, path: /srv, format: ext4}]}\n",
		"agent drain; touch /srv/lost", "--image", image+".qcow2", "--shell")
	wantResult(t, p.Wait(), 0, "ready", "'/srv/lost': Operation not permitted")
	traces.WantNone()

	for content, want := range map[string]string{"QFI\xfb": "cannot make a raw copy", strings.Repeat("text", 4096): "holds no Linux root filesystem"} {
		p, _ = try(t, r, "#cloud-config\n", "", "--image", write(t, "image", content))
		wantResult(t, p.Wait(), 1, want)
	}
}
