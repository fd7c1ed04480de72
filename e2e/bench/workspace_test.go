//go:build vm

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	homeDevice = "/dev/disk/by-id/scsi-0DO_Volume_home"
	homeDelay  = 15 * time.Second
	// endUnit lets the benchmark wait without asking, which would cost the machine time.
	endUnit = `[Unit]
After=cloud-init.target landfall-ready.target
DefaultDependencies=no
[Service]
ExecStart=sh -c "echo the machine is usable >/dev/console"
[Install]
WantedBy=cloud-init.target landfall-ready.target
`
)

// workload is Debian packages, and archives that are unpacked under /opt.
type workload struct {
	packages, toolchains []string
	// needed is what the packages depend on and cloud-init's image has, so Landfall's gets it too.
	needed []string
	// proof fails unless the packages work.
	proof string
}

var (
	workspace = workload{
		packages:   strings.Fields("git build-essential python3-venv vim tmux ripgrep unzip rsync htop man-db"),
		toolchains: []string{"golang-1.24-go", "libnode115", "libllvm19"},
		proof:      "git --version; echo 'int main() {}' | g++ -x c++ -o /tmp/a.out -",
	}
	// webServer is the control: nothing in the agent is tuned to it.
	webServer = workload{
		packages:   strings.Fields("nginx postgresql redis-server php-fpm php-pgsql certbot jq"),
		toolchains: []string{"libnode115"},
		needed:     strings.Fields("locales python3-configobj python3-cryptography python3-requests"),
		proof:      "systemctl is-active nginx postgresql redis-server; certbot --version",
	}
	// withPython has what both workloads need of cloud-init's image.
	withPython = rig.Image{Packages: []string{"python3"}}
)

// contest is a workload, and a mirror that has it.
type contest struct {
	workload
	r      *rig.Rig
	mirror string
}

func (c contest) unpack(name string) string {
	return fmt.Sprintf("mkdir -p /opt/%s && curl -fsS %s/%[1]s.tar.gz | tar -xzC /opt/%[1]s", name, c.mirror)
}

// each fills a format with each toolchain's name and command.
func (c contest) each(format string) (text string) {
	for _, name := range c.toolchains {
		text += fmt.Sprintf(format, name, c.unpack(name))
	}
	return text
}

func (c contest) cloudConfig() string {
	return fmt.Sprintf(`#cloud-config
hostname: workspace
users: [{name: dev, shell: /bin/bash, ssh_authorized_keys: [%q]}]
mounts: [[%s, /home/dev, ext4, defaults]]
packages: [%s]
`, c.r.SSHKey(), homeDevice, strings.Join(c.packages, ", "))
}

func (c contest) inTurn() string { return c.cloudConfig() + "runcmd:\n" + c.each("  - %[2]s\n") }

func (c contest) asSteps() string {
	return c.cloudConfig() + "landfall:\n  steps:\n" + c.each("    - {name: %s, per: image, after: [], run: %q}\n")
}

func (c contest) spec(how way, userData string) rig.Spec {
	spec := rig.Spec{Image: withPython, UserData: userData, Timeout: 10 * time.Minute, Files: map[string]string{
		"/etc/apt/sources.list":               "deb [by-hash=no] " + c.mirror + " trixie main\n",
		"/etc/apt/apt.conf.d/99zz-mirror":     "#clear Acquire::Languages;\nAcquire::Languages \"en\";\n",
		"/usr/lib/systemd/system/end.service": endUnit,
	}, Prepare: "systemctl enable end.service"}
	spec.Image.Packages = slices.Concat(spec.Image.Packages, c.needed)
	if how == cloudInit {
		spec.Image = rig.Image{Provisioner: rig.CloudInit}
		// Without udev its mounts do nothing, and systemd would wait for the device.
		spec.UserData = strings.Replace(userData, "mounts: [["+homeDevice+", /home/dev, ext4, defaults]]\n", "", 1)
	}
	return spec
}

// image returns a machine that is off, after a script has run in it.
func (c contest) image(how way, input, script string) *rig.Machine {
	spec := c.spec(how, "")
	spec.Files["/run-once"] = input
	m := c.r.Boot(spec)
	m.WaitBooted()
	m.Must("mv /run-once /run/input\n" + script)
	m.Shutdown()
	return m
}

func BenchmarkWorkspace(b *testing.B) {
	same := func(c contest, how way) rig.Spec { return c.spec(how, c.inTurn()) }
	b.Run("same-cloud-config", func(b *testing.B) { compareWork(b, workspace, 0, same) })
	b.Run("steps", func(b *testing.B) {
		compareWork(b, workspace, 0, func(c contest, how way) rig.Spec {
			if how == landfall {
				return c.spec(how, c.asSteps())
			}
			return c.spec(how, c.cloudConfig()+"runcmd:\n"+c.each("  - (%[2]s) &\n")+"  - wait\n")
		})
	})
	b.Run("baked", func(b *testing.B) {
		images := map[way]*rig.Machine{}
		compareWork(b, workspace, 0, func(c contest, how way) rig.Spec {
			userData, script := c.asSteps(), "agent bake /run/input --root /"
			if how == cloudInit {
				userData = c.cloudConfig() + "runcmd:\n" + c.each("  - test -d /opt/%s || { %s; }\n")
				// A real mirror would have newer lists by the time of the boot, and this one never has.
				script = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install " + strings.Join(c.packages, " ") + "\n" +
					c.each("%[2]s\n") + "cloud-init clean; rm -rf /etc/ssh/ssh_host_* /var/lib/apt/lists/*"
			}
			if images[how] == nil {
				images[how] = c.image(how, userData, script)
				images[how].Offline(": >/etc/machine-id")
			}
			spec := c.spec(how, userData)
			spec.From = images[how]
			return spec
		})
	})
	b.Run("web-server", func(b *testing.B) { compareWork(b, webServer, 0, same) })
	b.Run("late-home", func(b *testing.B) {
		compareWork(b, workspace, homeDelay, func(c contest, how way) rig.Spec {
			spec := same(c, how)
			if how == cloudInit {
				spec.UserData += fmt.Sprintf("bootcmd: ['until test -e %s; do sleep 0.1; done; mount --mkdir %[1]s /home/dev']\n", homeDevice)
			}
			return spec
		})
	})
}

// compareWork takes turns between the two tools, so that a change in the host's load hits both.
func compareWork(b *testing.B, work workload, late time.Duration, specOf func(contest, way) rig.Spec) {
	r := rig.New(b)
	c := contest{work, r, r.Mirror(withPython, [][]string{workspace.packages, webServer.packages}, workspace.toolchains)}
	seconds := map[way][]float64{}
	for range *rounds {
		for _, how := range []way{cloudInit, landfall} {
			seconds[how] = append(seconds[how], c.timeBoot(b, how, specOf(c, how), late))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds[cloudInit]), "s/cloud-init")
	b.ReportMetric(median(seconds[landfall]), "s/landfall")
	b.ReportMetric(median(seconds[landfall])/median(seconds[cloudInit]), "share")
}

func (c contest) timeBoot(b *testing.B, how way, spec rig.Spec, late time.Duration) float64 {
	m, home := c.r.Container(spec), c.r.Disk("home", 256*rig.MiB).Format("ext4")
	defer m.Discard()
	if late == 0 {
		m.Attach(home)
	}
	started := time.Now()
	m.Start()
	if late > 0 {
		time.Sleep(time.Until(started.Add(late)))
		m.Attach(home)
	}
	for !strings.Contains(m.Console(), "the machine is usable") {
		if time.Since(started) > spec.Timeout || !m.Running() {
			b.Fatal("the boot has not ended")
		}
		time.Sleep(200 * time.Millisecond)
	}
	cpu := number(b, m, "sed -n 's/^usage_usec //p' /sys/fs/cgroup/cpu.stat") / 1e6
	ended := number(b, m, "systemctl show -P ActiveEnterTimestampMonotonic landfall-ready.target cloud-init.target | sort -n | tail -n 1")
	took := (ended - number(b, m, "systemctl show -P UserspaceTimestampMonotonic")) / 1e6
	b.Logf("%s: %.2f s, and %.2f s of CPU time", how.name, took, cpu)

	m.Must(c.proof + "\n" + c.each("test -d /opt/%[1]s/usr/lib\n") + "grep -q ssh- /home/dev/.ssh/authorized_keys")
	if how == landfall {
		m.WaitSettled(status.Ready)
		m.Want("findmnt -no FSTYPE /home/dev", "ext4")
	}
	b.Logf("%s has installed %s packages", how.name, m.Must("grep ^Install: /var/log/apt/history.log | tail -n 1 | tr -cd '(' | wc -c"))
	if *timeline {
		b.Log(m.Must("if type agent >/dev/null; then agent analyze; else cloud-init analyze blame | head; fi"))
	}
	return took
}
