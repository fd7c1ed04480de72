//go:build vm

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

const (
	rounds = 3
	// The script runs at every boot, so that a later boot has an end too.
	scriptPath = "/var/lib/cloud/scripts/per-boot/mark"
	script     = "#!/bin/sh\nlogger -t mark ran; echo 'the script ran' >/dev/console\n"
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

// bare has its network and host keys baked in, and a unit that runs the script.
func bare() rig.Spec {
	return rig.Spec{
		Files: map[string]string{
			scriptPath:                         script,
			"/etc/systemd/network/eth.network": "[Match]\nType=ether\n[Network]\nDHCP=yes\n",
			"/etc/systemd/system/mark.service": "[Unit]\nAfter=multi-user.target\n[Service]\nType=oneshot\nExecStart=" + scriptPath + "\n[Install]\nWantedBy=graphical.target\n",
		},
		Prepare: "ssh-keygen -A; systemctl enable mark.service",
	}
}

// setting is what the three ways of booting have in common.
type setting struct{ inVM, stock bool }

func BenchmarkBootInVM(b *testing.B)        { compareBoots(b, setting{inVM: true, stock: true}) }
func BenchmarkBootInTrimmedVM(b *testing.B) { compareBoots(b, setting{inVM: true}) }
func BenchmarkBootInContainer(b *testing.B) { compareBoots(b, setting{}) }

func compareBoots(b *testing.B, where setting) {
	ways := []struct {
		name        string
		provisioner rig.Provisioner
	}{{"bare", rig.Nothing}, {"cloud-init", rig.CloudInit}, {"landfall", rig.Landfall}}
	medians := map[string][2]float64{}
	for _, way := range ways {
		b.Run(way.name, func(b *testing.B) {
			r := rig.New(b)
			var first, later, finished []float64
			for range rounds {
				one, two := bootTwice(b, r, way.provisioner, where)
				first, later, finished = append(first, one.up), append(later, two.up), append(finished, one.finished)
			}
			b.Logf("first boots %.3f s, finished at %.3f s; later boots %.3f s", first, finished, later)
			b.ReportMetric(median(finished), "s/first-finished")
			medians[way.name] = [2]float64{median(first), median(later)}
			for i, boot := range []string{"first", "later"} {
				b.ReportMetric(medians[way.name][i], "s/"+boot)
				if len(medians) == len(ways) {
					added := func(name string) float64 { return medians[name][i] - medians["bare"][i] }
					b.ReportMetric(added("landfall")/added("cloud-init"), "share/"+boot)
				}
			}
		})
	}
}

func bootTwice(b *testing.B, r *rig.Rig, provisioner rig.Provisioner, where setting) (first, later times) {
	var spec rig.Spec
	if provisioner == rig.Nothing {
		spec = bare()
	}
	// The bare machine gets the seed too, and ignores it, so that all have the same drives.
	spec.UserData = userData(r.SSHKey())
	// netplan and networkd are as in Debian's cloud images.
	spec.Image = rig.Image{Provisioner: provisioner, Stock: where.stock, Packages: []string{"netplan.io"}}
	spec.Prepare += "\nsystemctl enable systemd-networkd.service"
	spec.Disks = []*rig.Disk{r.Disk("home", 256*rig.MiB).Format("ext4")}
	var m *rig.Machine
	if where.inVM {
		spec.Addressing, spec.QEMU = rig.DHCP, []string{"-smp", "1", "-icount", "shift=0"}
		m = r.VM(spec)
	} else {
		// With a static address: without udev, cloud-init's netplan file never takes effect.
		m = r.Container(spec)
	}
	boot := func(number int) times {
		m.Start()
		// The machine is left alone until it is done: each question would cost it time.
		for giveUp := time.Now().Add(20 * time.Minute); strings.Count(m.Console(), "the script ran") < number; time.Sleep(200 * time.Millisecond) {
			if time.Now().After(giveUp) {
				b.Fatal("the script has not run")
			}
		}
		m.WaitBooted()
		if provisioner != rig.Nothing {
			m.Want("hostname; cat /etc/greeting; echo; id -un dev", "workspace\nhello\ndev")
		}
		// Without udev, cloud-init does not mount the volume, and is measured without that work.
		if provisioner == rig.Landfall || provisioner == rig.CloudInit && where.inVM {
			m.Want("findmnt -no FSTYPE /home/dev", "ext4")
		}
		took := bootTime(b, m, where.inVM)
		m.Shutdown()
		return took
	}
	return boot(1), boot(2)
}

// times are in seconds on the machine's own clock: from the kernel's start, or in a
// container from systemd's.
type times struct {
	// up is when the script had run and sshd was up, and finished when all of
	// cloud-config had ended.
	up, finished float64
}

func bootTime(b *testing.B, m *rig.Machine, inVM bool) times {
	var began, sshd, ran, finished float64
	text := m.Must(`systemctl show -P UserspaceTimestampMonotonic
		first() { journalctl -b -o export "$@" | sed -n 's/^__MONOTONIC_TIMESTAMP=//p' | head -n 1; }
		first UNIT=ssh.service JOB_TYPE=start JOB_RESULT=done
		first -t mark
		systemctl show -P ActiveEnterTimestampMonotonic cloud-init.target graphical.target | sort -n | tail -n 1`)
	if _, err := fmt.Sscan(text, &began, &sshd, &ran, &finished); err != nil || sshd == 0 {
		b.Fatalf("the machine's times are %q: %v", text, err)
	}
	if inVM {
		began = 0
	}
	return times{up: (max(sshd, ran) - began) / 1e6, finished: (finished - began) / 1e6}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
