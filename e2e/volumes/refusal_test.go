//go:build e2e

package volumes

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestDoubtfulDisksAreLeftAloneAndTheNodeSaysWhy(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const size = 32 * rig.MiB
	damaged, relabelled := withWork(r.Disk("damaged", size).Format("ext4"), 0), withWork(r.Disk("relabelled", size).Format("ext4", "-L", "old"), 0)
	r.Must("dd", "if=/dev/zero", "of="+damaged.Device(), "bs=4096", "count=1")
	noise := r.Disk("noise", size)
	r.Must("dd", "if=/dev/urandom", "of="+noise.Device(), "bs=1M", "count=32")
	disks := []*rig.Disk{
		damaged, relabelled, noise, r.Disk("blank", size), r.Disk("option", size).Format("ext4"),
		r.Disk("twin1", size).Format("ext4", "-L", "twin"), r.Disk("twin2", size).Format("ext4", "-L", "twin"),
	}
	var digests []string
	for _, d := range disks {
		digests = append(digests, d.Digest())
	}
	m := r.Boot(rig.Spec{Disks: disks, UserData: `#cloud-config
users: [{name: dev}]
fs_setup: [{device: /dev/disk/by-id/scsi-0DO_Volume_relabelled, partition: none, filesystem: ext4, label: new, overwrite: false}]
mounts: [[LABEL=new, /home/dev]]
landfall:
  volumes:
    - {name: damaged, device: damaged, path: /damaged, format: ext4}
    - {name: noise, device: noise, path: /noise, format: ext4}
    - {name: blank, device: blank, path: /blank}
    - {name: option, device: option, path: /option, options: [nosuchoption]}
    - {name: twin, device: LABEL=twin, path: /twin, format: ext4}
`})
	wantText(t, waitVolume(m, "damaged", status.Failed, "content_unknown").Reason, "damaged ext4", "e2fsck -n "+damaged.Device())
	wantText(t, waitVolume(m, "noise", status.Failed, "content_unknown").Reason, "random_is_blank")
	wantText(t, waitVolume(m, "blank", status.Failed, "no_filesystem").Reason, "is blank")
	wantText(t, waitVolume(m, "option", status.Failed, "mount_failed").Reason, "Unknown parameter 'nosuchoption'")
	wantText(t, waitVolume(m, "twin", status.Failed, "device_ambiguous").Reason, "scsi-0DO_Volume_twin1", "scsi-0DO_Volume_twin2")
	wantText(t, waitVolume(m, "home-dev", status.Waiting, "device_missing").Reason, `with the label "old"`)
	m.WaitState(status.Failed)
	for i, d := range disks {
		if d.Digest() != digests[i] {
			t.Errorf("disk %s was written to", d.Serial)
		}
	}

	var listed []struct {
		Path, Content, Type, Label string
		IDs                        []string
		Size                       int64
	}
	if err := json.Unmarshal([]byte(m.Must("agent disks --json")), &listed); err != nil || len(listed) != len(disks) {
		t.Errorf("agent disks lists %+v: %v", listed, err)
	}
	wantText(t, fmt.Sprint(listed),
		fmt.Sprintf("{%s filesystem ext4 old [scsi-0DO_Volume_relabelled] %d}", relabelled.Device(), size),
		"unknown   [scsi-0DO_Volume_damaged]", "blank   [scsi-0DO_Volume_blank]")

	// Each is mounted once its cause is gone.
	m.Must(fmt.Sprintf("e2fsck -y -b 8193 %s || test $? = 1; e2label %s new", damaged.Device(), relabelled.Device()))
	m.Detach(disks[6])
	for _, name := range []string{"damaged", "home-dev", "twin"} {
		waitVolume(m, name, status.Mounted, "")
	}
	m.Want("cat /damaged/precious /home/dev/precious", work+work)
}

func TestOverwriteActsOnceAndNeverOnAFormerHome(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	home, scratch := withWork(r.Disk("home", 32*rig.MiB).Format("ext4"), 0), withWork(r.Disk("scratch", 32*rig.MiB).Format("ext4"), 0)
	noise := r.Disk("noise", 32*rig.MiB)
	r.Must("dd", "if=/dev/urandom", "of="+noise.Device(), "bs=1M", "count=32")
	spec := rig.Spec{Disks: []*rig.Disk{home, scratch, noise}, UserData: `#cloud-config
users: [{name: dev}]
fs_setup:
  - {device: /dev/disk/by-id/scsi-0DO_Volume_home, partition: none, filesystem: ext4, overwrite: true}
  - {device: /dev/disk/by-id/scsi-0DO_Volume_scratch, partition: none, filesystem: ext4, overwrite: true}
mounts:
  - [/dev/disk/by-id/scsi-0DO_Volume_home, /home/dev]
  - [/dev/disk/by-id/scsi-0DO_Volume_scratch, /scratch]
landfall:
  random_is_blank: true
  volumes: [{name: noise, device: noise, path: /noise, format: ext4}]
`}
	m := r.Boot(spec)
	m.WaitSettled(status.Ready)
	m.Must("test ! -e /home/dev/precious; test ! -e /scratch/precious; echo home > /home/dev/file; echo scratch > /scratch/file")
	m.WriteFile(rig.SeedDir+"/user-data", strings.ReplaceAll(spec.UserData, "/dev/disk/by-id/", ""))
	m.Reboot()
	m.WaitSettled(status.Ready)
	m.Want("cat /home/dev/file /scratch/file", "home\nscratch")

	m.Must("echo junk > /var/lib/landfall/volumes/state.json")
	m.Reboot()
	wantWarning(t, m.WaitSettled(status.Ready), "volume_state_damaged", "overwrite: true is off")
	m.Want("cat /home/dev/file /scratch/file", "home\nscratch")
	m.Shutdown()

	m = r.Boot(spec)
	wantWarning(t, m.WaitSettled(status.Ready), "overwrite_refused", "has been used as a home")
	m.Want("test ! -e /scratch/file; cat /home/dev/file", "home")
}

func TestAFormatOutlivesTheAgentAndIsRedoneAfterACrash(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	spec := rig.Spec{
		Disks: []*rig.Disk{r.Disk("home", 32*rig.MiB)},
		Files: map[string]string{"/usr/local/bin/slow-mkfs": `#!/bin/sh
echo half a filesystem | dd of="$1" bs=64k seek=1 conv=notrunc,fsync
echo started >> /run/starts
until test -e /run/go-on; do sleep 0.1; done
exec mkfs.ext4 -E nodiscard "$1"
`},
		UserData: `#cloud-config
users: [{name: dev}]
fs_setup: [{device: /dev/disk/by-id/scsi-0DO_Volume_home, cmd: "slow-mkfs %(device)s"}]
mounts: [[/dev/disk/by-id/scsi-0DO_Volume_home, /home/dev]]
`,
	}
	m := r.Boot(spec)
	m.WaitFor("test -e /run/starts")
	m.Crash()

	m = r.Boot(spec)
	m.WaitFor("test -e /run/starts")
	m.Must("systemctl kill --kill-whom=main --signal=KILL landfall.service")
	m.WaitFor("test $(systemctl show -P NRestarts landfall.service) = 1; touch /run/go-on")
	m.WaitState(status.Ready)
	m.Want("cat /run/starts; stat -c %U /home/dev; findmnt -no FSTYPE /home/dev", "started\ndev\next4")
}

func TestTheCuresForABlankAndADamagedDiskWork(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	damaged := withWork(r.Disk("damaged", 64*rig.MiB).Format("ext4"), 0)
	r.Must("dd", "if=/dev/zero", "of="+damaged.Device(), "bs=2048", "count=1", "conv=fsync")
	const userData = `#cloud-config
landfall:
  volumes:
    - {name: damaged, device: damaged, path: /damaged}
    - {name: blank, device: blank, path: /blank, format: ext4}
`
	m := r.Boot(rig.Spec{Disks: []*rig.Disk{damaged, r.Disk("blank", 32*rig.MiB)}, UserData: strings.Replace(userData, ", format: ext4", "", 1)})
	repair := "e2fsck " + damaged.Device()
	wantText(t, waitVolume(m, "damaged", status.Failed, "content_unknown").Reason, "repair it with `"+repair+"`")
	m.Must(repair + " -y || test $? = 1")
	waitVolume(m, "damaged", status.Mounted, "")
	m.Want("cat /damaged/precious", work)

	waitVolume(m, "blank", status.Failed, "no_filesystem")
	m.WriteFile("/root/new.yaml", userData)
	m.Must("agent apply /root/new.yaml && mountpoint /blank")
}
