//go:build e2e

package cloudconfig

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

const downloadStep = "cloud-config/package_download"

// privateMirror is a proxy that wants a password for the rig's repository. It holds debs
// back until it is released, and damages the first copy of one.
type privateMirror struct {
	client   *http.Client
	upstream string
	released chan struct{}

	mu     sync.Mutex
	asked  int
	served map[string]int
}

func (p *privateMirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, password, _ := r.BasicAuth(); password != "secret" {
		http.Error(w, "who is it?", http.StatusUnauthorized)
		return
	}
	name := path.Base(r.URL.Path)
	if strings.HasSuffix(name, ".deb") {
		p.mu.Lock()
		p.asked++
		p.mu.Unlock()
		select {
		case <-p.released:
		case <-r.Context().Done():
			return
		}
	}
	response, err := p.client.Get(p.upstream + "/" + name)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // apt notices
	if response.StatusCode == http.StatusOK {
		p.mu.Lock()
		if p.served[name]++; p.served[name] == 1 && strings.HasPrefix(name, "damaged") {
			body[len(body)-1]++
		}
		p.mu.Unlock()
	}
	w.WriteHeader(response.StatusCode)
	_, _ = w.Write(body)
}

func (p *privateMirror) awaitRequests(r *rig.Rig, want int) {
	r.Eventually("requests for debs", func() error {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.asked < want {
			return fmt.Errorf("%d of %d have come", p.asked, want)
		}
		return nil
	})
}

func TestPackagesAreDownloadedWhileTheHomeIsLate(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	mirror := &privateMirror{client: r.HTTPClient(), released: make(chan struct{}), served: map[string]int{}}
	mirror.upstream = r.Publish(rig.Package{Name: "one"}, rig.Package{Name: "two++"}, rig.Package{Name: "damaged"})
	home := r.Disk("home", 64*rig.MiB).Format("ext4")
	newer, err := os.ReadFile(r.Deb("0.0.2"))
	if err != nil {
		t.Fatal(err)
	}
	// As in Debian's cloud images, the cache is gone and the mirrors are in a file.
	m := r.Boot(rig.Spec{Prepare: "rm -rf /var/cache/apt/* /etc/apt/sources.list", Files: map[string]string{"/newer.deb": string(newer)}, UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev}]
mounts: [[/dev/disk/by-id/%s, /home/dev]]
write_files:
  - {path: /etc/apt/auth.conf.d/private.conf, permissions: "0600", content: "machine http://private.invalid login me password secret"}
  - {path: /etc/apt/mirrors/private.list, content: "http://private.invalid\n"}
apt:
  http_proxy: %s
  sources: {private: {source: "deb [trusted=yes] mirror+file:///etc/apt/mirrors/private.list ./"}}
packages: [one, two++, damaged]
`, home.ID(), r.Serve(rig.Host+":0", mirror))})

	mirror.awaitRequests(r, 3)
	if step := rig.StepOf(m.Status(), downloadStep); step.State != status.Running || !strings.Contains(step.Reason, "downloading 3 packages") {
		t.Errorf("the download is %+v", step)
	}
	m.Must("systemctl restart landfall.service")
	mirror.awaitRequests(r, 6)
	m.Must("agent drain")
	m.Want("pgrep -c -f '^/usr/lib/apt/methods/' || true", "0")
	m.Must("agent resume")
	mirror.awaitRequests(r, 9)
	m.Must("dpkg --install /newer.deb")
	mirror.awaitRequests(r, 12)
	close(mirror.released)
	s := m.WaitStatus("the download to end", func(s status.Status) bool { return rig.StepOf(s, downloadStep).State == status.Done })
	if s.State != status.Starting || s.Code != "volume_waiting" {
		t.Errorf("the node is %s: %s", s.State, s.Reason)
	}
	m.Want("ls /run | grep landfall-apt- || :", "")
	m.Want("cd /var/cache/apt/archives; stat -c '%n %U %a' *; ls partial; ! dpkg --status one 2>/dev/null",
		"one_1.0_all.deb root 644\npartial _apt 700\ntwo++_1.0_all.deb root 644")

	m.Attach(home)
	if s = m.WaitSettled(status.Ready); len(s.Warnings) > 0 {
		t.Errorf("got warnings %v", s.Warnings)
	}
	m.Want("dpkg-query --show --showformat '${db:Status-Status} ' one two++ damaged", "installed installed installed")
	m.Want("grep -c '^Reading package lists' /var/log/landfall/*package_update_upgrade_install.log", "1")

	m.Reboot()
	if step := rig.StepOf(m.WaitSettled(status.Ready), downloadStep); step.Name != "" {
		t.Errorf("a later boot has %+v", step)
	}
	mirror.mu.Lock()
	defer mirror.mu.Unlock()
	if want := map[string]int{"Packages": 1, "one_1.0_all.deb": 1, "two++_1.0_all.deb": 1, "damaged_1.0_all.deb": 2}; !maps.Equal(mirror.served, want) {
		t.Errorf("the mirror served %v, want %v", mirror.served, want)
	}
}

func TestDownloadWaitsForTheVolumeThatHoldsAptsCache(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Publish(rig.Package{Name: "one"})
	data := r.Disk("data", 64*rig.MiB).Format("ext4")
	m := r.Boot(rig.Spec{
		Files:    map[string]string{"/etc/apt/apt.conf.d/cache": `Dir::Cache::archives "/data/debs";`},
		UserData: fmt.Sprintf("#cloud-config\nlandfall: {volumes: [{name: data, device: %s, path: /data}]}\npackages: [one]\n", data.ID()),
	})
	m.WaitStatus("the volume alone to be awaited", func(s status.Status) bool {
		return rig.StepOf(s, downloadStep).State == status.Done && s.Code == "volume_waiting"
	})
	m.Want("ls -A /data; cat /var/log/landfall/*package_download.log | grep -c 'a volume that is not mounted'", "1")
	m.Attach(data)
	m.WaitSettled(status.Ready)
	m.Want("dpkg --status one >/dev/null; ls /data/debs/*.deb; grep -c '^downloaded 1 package' /var/log/landfall/*_install.log", "/data/debs/one_1.0_all.deb\n1")
}

// This is Debian's dnf 4. The lock is the one on which dnf5 would fail.
func TestDnfDownloadsWhileTheHomeIsLateAndWaitsForALock(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	need.Program(t, "rpmbuild")
	need.Program(t, "createrepo_c")
	dir := t.TempDir()
	spec := "Name: one\nVersion: 1\nRelease: 1\nSummary: made for a test\nLicense: none\nBuildArch: noarch\n%description\n%files\n"
	if err := os.WriteFile(dir+"/one.spec", []byte(spec), 0o644); err != nil {
		t.Fatal(err)
	}
	r.Must("env", "HOME="+dir, "rpmbuild", "--quiet", "-bb", dir+"/one.spec")
	r.Must("createrepo_c", "--quiet", "--general-compress-type=gz", dir)
	var downloads atomic.Int32
	url := r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if strings.HasSuffix(request.URL.Path, ".rpm") {
			downloads.Add(1)
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, request)
	}))
	home := r.Disk("home", 64*rig.MiB).Format("ext4")
	m := r.Boot(rig.Spec{
		Image:   rig.Image{Packages: []string{"dnf", "rpm"}},
		Files:   map[string]string{"/etc/dnf/vars/releasever": "1\n"},
		Prepare: "sed -i 's/^ID=.*/ID=fedora/' /usr/lib/os-release",
		UserData: fmt.Sprintf(`#cloud-config
users: [{name: dev}]
mounts: [[/dev/disk/by-id/%s, /home/dev]]
yum_repos: {test: {name: test, baseurl: %q, gpgcheck: false}}
packages: [one]
`, home.ID(), url),
	})
	m.WaitStatus("the download to end", func(s status.Status) bool { return rig.StepOf(s, downloadStep).State == status.Done })
	m.Want("find /var/cache/dnf -name '*.rpm' -printf %f", "one-1-1.noarch.rpm")

	m.Must(`mkdir -p /run/dnf; systemd-run --unit other python3 -c 'import fcntl, signal
lock = open("/run/dnf/rpmtransaction.lock", "w"); fcntl.lockf(lock, fcntl.LOCK_EX); open("/run/locked", "w"); signal.pause()'`)
	m.WaitFor("test -e /run/locked")
	m.Attach(home)
	m.WaitStatus("the lock's holder to be named", func(s status.Status) bool { return strings.Contains(s.Reason, "waiting for python3 (pid ") })
	m.Must("systemctl stop other")
	m.WaitSettled(status.Ready)
	m.Want("HOME=/root rpm -q one; find /var/cache/dnf -name '*.rpm'", "one-1-1.noarch")
	if got := downloads.Load(); got != 1 {
		t.Errorf("the package was downloaded %d times", got)
	}
}

func TestEveryConnectionReadsTheListOfMirrors(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"file", "http"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			names := strings.Fields("p1 p2 p3 p4 p5 p6 p7 p8")
			var debs []rig.Package
			for _, name := range names {
				debs = append(debs, rig.Package{Name: name})
			}
			list, uri := r.Publish(debs...)+"\n", "file:///etc/apt/mirrors.list"
			if kind == "http" {
				uri = r.Serve(rig.Host+":0", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					_, _ = io.WriteString(w, list)
				})) + "/mirrors.list"
			}
			m := r.Boot(rig.Spec{
				Files:    map[string]string{"/etc/apt/mirrors.list": list},
				Prepare:  "rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] mirror+" + uri + " ./' >/etc/apt/sources.list",
				UserData: "#cloud-config\npackages: [" + strings.Join(names, ", ") + "]\n",
			})
			m.WaitSettled(status.Ready)
			if log := m.Must("agent logs"); !strings.Contains(log, "downloaded 8 packages") || strings.Contains(log, "left to") {
				t.Errorf("the steps have logged:\n%s", log)
			}
			m.Want("ls /run | grep landfall-apt- || :", "")
		})
	}
}
