//go:build e2e

package volumes

import (
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// The storage keys have the shapes of Coder's workspace templates for each cloud.
func TestAWorkspaceKeepsItsHomeFromOneMachineToTheNext(t *testing.T) {
	for cloud, storage := range map[string]string{
		"DigitalOcean": `
mounts:
  - ["LABEL=work", /home/dev, auto, "defaults,uid=1000,gid=1000"]`,
		"Hetzner": `
fs_setup:
  - {device: /dev/disk/by-id/scsi-0HC_Volume_4711, filesystem: ext4, label: work, overwrite: false}
mounts:
  - [/dev/disk/by-id/scsi-0HC_Volume_4711, /home/dev, ext4, "defaults,uid=1000,gid=1000"]`,
		"Azure": `
device_aliases: {workdisk: /dev/disk/azure/scsi1/lun10}
disk_setup:
  workdisk: {table_type: gpt, layout: true}
fs_setup:
  - {device: workdisk.1, filesystem: ext4, label: work}
mounts:
  - ["LABEL=work", /home/dev]`,
		"Linode": `
disk_setup:
  KERNEL_NAME: {table_type: gpt, layout: true, overwrite: false}
fs_setup:
  - {device: KERNEL_NAME, filesystem: ext4, label: work, partition: auto}
mounts:
  - [KERNEL_NAME, /home/dev, ext4, defaults, "0", "2"]`,
	} {
		t.Run(cloud, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			disk := r.Disk("work", 128*rig.MiB)
			disk.Links = []string{"by-id/scsi-0HC_Volume_4711", "azure/scsi1/lun10"}
			if cloud == "DigitalOcean" {
				disk.Format("ext4", "-L", "work")
			}
			spec := rig.Spec{Disks: []*rig.Disk{disk}, Prepare: "useradd first", UserData: `#cloud-config
users: [{name: dev, shell: /bin/bash}]
runcmd: ["mount -a && touch /run/mount-a-worked"]` + strings.ReplaceAll(storage, "KERNEL_NAME", disk.Device())}

			m := r.Boot(spec)
			s := m.WaitSettled(status.Ready)
			if strings.Contains(storage, "uid=") {
				wantWarning(t, s, "option_dropped", "uid=1000,gid=1000")
			}
			// The image's own user has uid 1000, and the option yields to dev's.
			m.Want("stat -c '%U %u' /home/dev /home/dev/.bashrc", "dev 1001\ndev 1001")
			m.Want("findmnt -no LABEL,FSTYPE /home/dev | xargs", "work ext4")
			m.Must("test -e /run/mount-a-worked; runuser -u dev -- sh -c 'echo mine > ~dev/notes; rm ~dev/.bashrc'")
			m.Shutdown()

			m = r.Boot(spec)
			m.WaitSettled(status.Ready)
			m.Want("cat /home/dev/notes; test ! -e /home/dev/.bashrc", "mine")
		})
	}
}
