//go:build e2e

package packages_test

import (
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// azureLinks has udev run its rules on a made-up /sys with one partition, and prints its
// links in /dev/disk/cloud. The arguments are the controller's id and the disk's LUN.
const azureLinks = `#!/bin/sh -e
mount -t tmpfs none /sys; mount -t tmpfs none /run; mount -t tmpfs none /dev/disk
device() { mkdir -p "$1" "/sys/$2"; ln -s "/sys/$2" "$1/subsystem"; printf "$3" >"$1/uevent"; }
bus=/sys/devices/controller; lun=$bus/host0/target0:0:0/0:0:0:$2
device $bus bus/vmbus ''; echo "{$1}" >$bus/device_id
device $lun bus/scsi 'DEVTYPE=scsi_device\n'
device $lun/block/made class/block 'DEVTYPE=disk\nDEVNAME=made\nMAJOR=240\nMINOR=0\n'
device $lun/block/made/made1 class/block 'DEVTYPE=partition\nDEVNAME=made1\nMAJOR=240\nMINOR=1\n'
for path in $lun/block/made $lun/block/made/made1; do
	SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test $path 2>/dev/null | grep -o '/dev/disk/cloud/[a-z0-9_-]*' | sort -u
done
`

func TestWhatCameWithCloudInitsPackageStillWorks(t *testing.T) {
	t.Parallel()
	m := rig.New(t).Boot(rig.Spec{
		UserData: "#cloud-config\nssh_genkeytypes: [ed25519]\n",
		Files: map[string]string{
			// Without nofail, local-fs.target waits for this mount.
			"/etc/fstab":                          "none /srv tmpfs x-systemd.requires=cloud-init.service 0 0\n",
			"/azure-links":                        azureLinks,
			"/etc/systemd/system/needs.service":   "[Unit]\nRequires=cloud-config.service cloud-init-network.service\n" + oneshot("true"),
			"/etc/systemd/system/follows.service": "[Unit]\nAfter=cloud-config.service\n" + oneshot("id debian"),
			"/etc/cloud/clean.d/hook":             "#!/bin/sh\ntest ! -e /var/lib/cloud/instance && echo hook ran\n",
		},
		Prepare: "systemctl enable needs follows",
	})
	m.WaitSettled(status.Ready)
	m.WaitBooted()
	m.Want("findmnt -no FSTYPE /srv; systemctl --failed --no-legend; journalctl -b -q | grep 'ordering cycle' || :", "tmpfs")
	m.Want("systemctl is-active needs follows cloud-init cloud-config | sort -u", "active")
	m.Want(`systemctl show --value -p After -p Before cloud-final | tr ' ' '\n' | grep -Ex 'apt-daily.service|rc-local.service|time-sync.target' | sort`,
		"apt-daily.service\nrc-local.service\ntime-sync.target")
	m.Want("systemctl start sshd-keygen; ls /etc/ssh/*.pub", "/etc/ssh/ssh_host_ed25519_key.pub")

	for arguments, name := range map[string]string{
		"00000000-0000-8899-0000-000000000000 0": "azure_root",
		"00000000-0001-8899-0000-000000000000 0": "azure_resource",
		"f8b3781a-1e82-4818-a1c3-63d806ec15bb 0": "azure_root",
		"f8b3781a-1e82-4818-a1c3-63d806ec15bb 1": "azure_resource",
		"f8b3781a-1e82-4818-a1c3-63d806ec15bb 2": "",
		"f8b3781b-1e82-4818-a1c3-63d806ec15bb 1": "", // a data disk
	} {
		want := ""
		if name != "" {
			want = "/dev/disk/cloud/" + name + "\n/dev/disk/cloud/" + name + "-part1"
		}
		m.Want("unshare --mount /azure-links "+arguments, want)
	}
	m.Want("cloud-init clean", "hook ran")
}

// oneshot returns the end of a unit that runs a command at each boot.
func oneshot(command string) string {
	return "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=" + command + "\n[Install]\nWantedBy=multi-user.target\n"
}
