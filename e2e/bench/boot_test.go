//go:build vm

package bench

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// quietAfterScript is on the host's clock, and lets a VM get from its script to its end.
	quietAfterScript = 30 * time.Second
	// The script runs at every boot, so that a later boot has an end too.
	scriptPath  = "/var/lib/cloud/scripts/per-boot/mark"
	script      = "#!/bin/sh\nlogger -t mark ran; echo 'the script ran' >/dev/console\n"
	markUnit    = "[Unit]\nAfter=multi-user.target\n[Service]\nType=oneshot\nExecStart=" + scriptPath + "\n[Install]\nWantedBy=graphical.target\n"
	networkPath = "/etc/systemd/network/eth.network"
	// withoutRSA is for VMs, where emulation makes the search for an RSA key far longer
	// than it is on a real CPU. Containers have the default keys.
	withoutRSA = "ssh_genkeytypes: [ecdsa, ed25519]\n"
	curveKeys  = `for kind in ecdsa ed25519; do ssh-keygen -q -N "" -t $kind -f /etc/ssh/ssh_host_${kind}_key; done`
)

var (
	rounds = flag.Int("rounds", 3, "how many runs each median is of")
	// timeline is for finding out where a boot's time goes.
	timeline = flag.Bool("timeline", false, "log each boot's journal")
)

func userData(key string) string {
	return fmt.Sprintf(`#cloud-config
hostname: workspace
users:
  - {name: dev, shell: /bin/bash, ssh_authorized_keys: [%q]}
mounts:
  - [/dev/disk/by-id/scsi-0DO_Volume_home, /home/dev, ext4, "defaults,nofail"]
write_files:
  - {path: /etc/greeting, content: hello}
  - {path: %s, permissions: "0755", content: %q}
`, key, scriptPath, script)
}

// serverUserData has no volume, and more modules.
func serverUserData(key string) string {
	return fmt.Sprintf(`#cloud-config
hostname: workspace
manage_etc_hosts: true
timezone: Europe/Berlin
ssh_pwauth: false
users:
  - default
  - {name: dev, groups: [adm], sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [%q]}
write_files:
  - {path: %s, permissions: "0755", content: %q}
runcmd: [printf hello >/etc/greeting]
`, key, scriptPath, script)
}

const staticNetwork = `version: 2
ethernets:
  first: {match: {macaddress: "%s"}, addresses: [192.0.2.101/24], routes: [{to: default, via: 192.0.2.1}], nameservers: {addresses: [192.0.2.1]}}
`

// setting is what the three ways of booting have in common.
type setting struct{ inVM, stock, static, server, dracut bool }

// way is what provisions a machine, if anything.
type way struct {
	name        string
	provisioner rig.Provisioner
}

var (
	nothing   = way{"bare", rig.Nothing}
	cloudInit = way{"cloud-init", rig.CloudInit}
	ignition  = way{"ignition", rig.Nothing}
	landfall  = way{"landfall", rig.Landfall}
)

func networkFile(where setting) string {
	network := "DHCP=yes\n"
	if where.static {
		network = "Address=192.0.2.101/24\nGateway=192.0.2.1\nDNS=192.0.2.1\n"
	}
	return "[Match]\nType=ether\n[Network]\n" + network
}

// bare has its network and host keys baked in, and a unit that runs the script.
func bare(where setting) rig.Spec {
	keygen := "ssh-keygen -A"
	if where.inVM {
		keygen = "rm -f /etc/ssh/ssh_host_*; " + curveKeys
	}
	return rig.Spec{
		Files:   map[string]string{scriptPath: script, networkPath: networkFile(where), "/etc/systemd/system/mark.service": markUnit},
		Prepare: keygen + "; systemctl enable mark.service",
	}
}

func BenchmarkBootWithDHCP(b *testing.B) { compareBoots(b, setting{inVM: true, stock: true}) }

func BenchmarkBootWithStaticAddress(b *testing.B) {
	compareBoots(b, setting{inVM: true, stock: true, static: true})
}

func BenchmarkBootOfServer(b *testing.B) {
	compareBoots(b, setting{inVM: true, stock: true, server: true})
}

func BenchmarkBootInTrimmedVM(b *testing.B) { compareBoots(b, setting{inVM: true}) }
func BenchmarkBootInContainer(b *testing.B) { compareBoots(b, setting{}) }

func compareBoots(b *testing.B, where setting) {
	peer, figures := cloudInit, []string{"first-login", "first-ready", "later-login", "later-ready"}
	if where.dracut {
		peer, figures = ignition, figures[:2]
	}
	ways := []way{nothing, peer, landfall}
	medians := map[string][]float64{}
	for _, way := range ways {
		b.Run(way.name, func(b *testing.B) {
			r := rig.New(b)
			samples := make([][]float64, len(figures))
			for range *rounds {
				boot := newBooter(b, r, way, where)
				first := boot()
				took := []float64{first.login, first.ready}
				if len(figures) > len(took) {
					later := boot()
					took = append(took, later.login, later.ready)
				}
				for i := range samples {
					samples[i] = append(samples[i], took[i])
				}
			}
			b.Logf("%s: %.3f", figures, samples)
			for i, figure := range figures {
				medians[way.name] = append(medians[way.name], median(samples[i]))
				b.ReportMetric(medians[way.name][i], "s/"+figure)
				if len(medians) == len(ways) {
					added := func(name string) float64 { return medians[name][i] - medians[nothing.name][i] }
					b.ReportMetric(added(landfall.name)/added(peer.name), "share/"+figure)
				}
			}
		})
	}
}

// newBooter makes a machine, and returns a function that boots it and shuts it down.
func newBooter(b *testing.B, r *rig.Rig, how way, where setting) func() times {
	var spec rig.Spec
	if how == nothing {
		spec = bare(where)
	}
	// The bare machine gets the seed too, and ignores it, so that all have the same drives.
	if spec.UserData = userData(r.SSHKey()); where.server {
		spec.UserData = serverUserData(r.SSHKey())
	}
	if where.inVM {
		spec.UserData += withoutRSA
	}
	// netplan and networkd are as in Debian's cloud images.
	spec.Image = rig.Image{Provisioner: how.provisioner, Stock: where.stock, Packages: []string{"netplan.io"}}
	if where.dracut {
		spec.Image.Packages = append(spec.Image.Packages, "dracut", "dracut-network", "ignition", "policycoreutils")
	}
	spec.Prepare += "\nsystemctl enable systemd-networkd.service"
	spec.Disks = []*rig.Disk{r.Disk("home", 256*rig.MiB).Format("ext4")}
	var m *rig.Machine
	if where.inVM {
		spec.Addressing, spec.QEMU = rig.DHCP, []string{"-smp", "1", "-icount", "shift=0"}
		if where.static {
			spec.Addressing, spec.MACs = rig.Unaddressed, []string{"52:54:00:00:00:01"}
			spec.Seed = map[string]string{"network-config": fmt.Sprintf(staticNetwork, spec.MACs[0])}
		}
		if how == ignition {
			withIgnition(b, &spec, r.SSHKey())
		}
		m = r.VM(spec)
	} else {
		// With a static address: without udev, cloud-init's netplan file never takes effect.
		m = r.Container(spec)
	}
	number := 0
	return func() times {
		number++
		m.Start()
		// The machine is left alone until it is done: each question would cost it time.
		for giveUp := time.Now().Add(20 * time.Minute); strings.Count(m.Console(), "the script ran") < number; time.Sleep(200 * time.Millisecond) {
			if time.Now().After(giveUp) || !m.Running() {
				b.Fatal("the script has not run")
			}
		}
		if where.inVM {
			time.Sleep(quietAfterScript)
		}
		m.WaitBooted()
		if how != nothing {
			m.Want("hostname; cat /etc/greeting; echo; id -un dev", "workspace\nhello\ndev")
		}
		// Without udev, cloud-init does not mount the volume, and is measured without that work.
		if !where.server && (how == landfall || how != nothing && where.inVM) {
			m.Want("findmnt -no FSTYPE /home/dev; grep -rq ssh- /home/dev/.ssh", "ext4")
		}
		if how == landfall {
			m.WaitSettled(status.Ready)
		}
		m.Must("ip route | grep -q 'default via 192.0.2.1 '")
		m.Want("test -s /etc/ssh/ssh_host_rsa_key && echo false || echo true", fmt.Sprint(where.inVM))
		if *timeline {
			b.Log(m.Must("journalctl -b -o short-monotonic --no-hostname _TRANSPORT=journal + _TRANSPORT=stdout + _TRANSPORT=syslog; ! type agent || agent status"))
		}
		took := bootTime(b, m, where.inVM)
		m.Shutdown()
		return took
	}
}

// times are in seconds on the machine's own clock: from the kernel's start, or in a
// container from systemd's.
type times struct {
	// login is when sshd was up and the script had run. ready is when the node was
	// ready, or else when cloud-init or the boot had ended.
	login, ready float64
}

func bootTime(b *testing.B, m *rig.Machine, inVM bool) times {
	var began, sshd, ran, finished float64
	text := m.Must(`systemctl show -P UserspaceTimestampMonotonic
		logged() { journalctl -b -o export "$@" | sed -n 's/^__MONOTONIC_TIMESTAMP=//p'; }
		logged UNIT=ssh.service JOB_TYPE=start JOB_RESULT=done | head -n 1
		logged -t mark | head -n 1
		systemctl show -P ActiveEnterTimestampMonotonic landfall-ready.target cloud-init.target graphical.target | sort -n | tail -n 1`)
	if _, err := fmt.Sscan(text, &began, &sshd, &ran, &finished); err != nil || sshd == 0 {
		b.Fatalf("the machine's times are %q: %v", text, err)
	}
	if inVM {
		began = 0
	}
	return times{login: (max(sshd, ran) - began) / 1e6, ready: (finished - began) / 1e6}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
