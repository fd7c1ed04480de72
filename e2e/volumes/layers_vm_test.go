//go:build vm

package volumes

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

const secret = "open-sesame-4711"

// cutTool stands before mdadm, cryptsetup and mkfs. It stops each volume named cut-* at
// another point, so that one power cut finds them all in mid-work.
const cutTool = `#!/bin/sh
tool=/usr/sbin/${0##*/}
[ "$1" != luksFormat ] || tool=/etc/quick-luks
for last; do :; done
stop() { sync; : >"/run/cut-$1"; exec sleep 9999; }
zero() { dd if=/dev/zero of="$last" bs=4k seek="$1" count=1 conv=fsync 2>/dev/null; }
for file in dm/name device/vpd_pg80; do [ ! -e /sys/block/${last##*/}/$file ] || read -r name </sys/block/${last##*/}/$file; done
case "${0##*/} $* $name" in
"mdadm --create"*cut-intents*) stop intents ;;
"mdadm --create"*cut-half*) "$tool" "$@" && "$tool" --stop "$2" && zero 1 && stop half ;;
"mdadm --create"*cut-array*) "$tool" "$@" && stop array ;;
"cryptsetup luksFormat"*cut-keyless*) "$tool" "$@" && /usr/sbin/cryptsetup erase -q "$last" && stop keyless ;;
"cryptsetup luksFormat"*cut-luks*) "$tool" "$@" && stop luks ;;
"cryptsetup open"*cut-open*) "$tool" "$@" && stop open ;;
"mkfs.ext4 "*cut-mkfs*) "$tool" "$@" && zero 0 && stop mkfs ;;
esac
exec "$tool" "$@"
`

// quickLUKS spares an emulated CPU the derivation of each key but that of the volume a.
const quickLUKS = `#!/bin/sh
for last; do :; done
[ "$1" = luksFormat -a ! -e /sys/block/${last##*/}/dm/name ] || exec /usr/sbin/cryptsetup "$@"
for word; do
	shift
	case $word in --iter-time) word=--pbkdf-force-iterations ;; 1000) word=4 ;; 65536) word=32 ;; esac
	set -- "$@" "$word"
done
exec /usr/sbin/cryptsetup "$@"
`

// makeLVM lays out, by hand, a group of one volume on LUKS on a partition, as images
// have their root, and a group of two.
const makeLVM = `cd /dev/disk/by-id
echo 'label: gpt
,' | sfdisk -q scsi-0DO_Volume_deep
until [ -e scsi-0DO_Volume_deep-part1 ]; do sleep 1; done
/usr/sbin/cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 scsi-0DO_Volume_deep-part1 /etc/key
cryptsetup open -d /etc/key scsi-0DO_Volume_deep-part1 outer
vgcreate -q --setautoactivation n my-sole /dev/mapper/outer
lvcreate -q -y -l 100%FREE -n new my-sole
mkfs.ext4 -q /dev/my-sole/new
lvchange -an my-sole/new
lvrename -q my-sole new root
vgcreate -q --setautoactivation n shared $(realpath scsi-0DO_Volume_shared)
lvcreate -q -y -L 48M -n a shared
lvcreate -q -y -L 16M -n b shared
sync`

// layered boots small VMs that have the tools, on disks that outlast them. An emulated
// CPU is slow to look through disks, so each VM gets few.
type layered struct {
	r     *rig.Rig
	disks map[string]*rig.Disk
}

func newLayered(t *testing.T, names string) layered {
	l := layered{rig.New(t), map[string]*rig.Disk{}}
	for name := range strings.FieldsSeq(names) {
		l.disks[name] = l.r.Disk(name, 40*rig.MiB)
		if strings.HasPrefix(name, "local") {
			l.disks[name].QEMU = "vendor=Google,product=EphemeralDisk"
		}
	}
	return l
}

func (l layered) boot(disks []string, files map[string]string, userData string) *rig.Machine {
	spec := rig.Spec{
		Image: rig.Image{Packages: []string{"cryptsetup-bin", "lvm2", "mdadm"}}, QEMU: []string{"-m", "512"}, Addressing: rig.NoNIC,
		Files: map[string]string{
			"/etc/key": secret + "\n", "/etc/crypttab": "outer /dev/disk/by-id/scsi-0DO_Volume_deep-part1 /etc/key noauto\n",
			"/etc/quick-luks": quickLUKS, "/usr/local/sbin/cryptsetup": quickLUKS,
		},
		Prepare:  "systemctl mask systemd-networkd-wait-online.service systemd-networkd.service systemd-resolved.service ssh.service lvm2-monitor.service",
		UserData: "#cloud-config\nssh_genkeytypes: [ed25519]\nusers: [{name: dev}]\n" + userData,
	}
	maps.Copy(spec.Files, files)
	for _, name := range disks {
		spec.Disks = append(spec.Disks, l.disks[name])
	}
	return l.r.BootVM(spec)
}

func TestTheNextMachineFinishesLayersAfterAPowerCutAtEachStage(t *testing.T) {
	need.Long(t)
	t.Parallel()
	const names = "cut-intents1 cut-intents2 cut-half1 cut-half2 cut-array1 cut-array2 cut-keyless cut-luks cut-open cut-mkfs"
	l, disks := newLayered(t, names), strings.Fields(names)
	cuts := strings.Fields("cut-intents cut-half cut-array cut-keyless cut-luks cut-open cut-mkfs")
	userData := "landfall:\n  volumes:\n"
	for i, name := range cuts {
		layers := fmt.Sprintf("devices: [%s1, %[1]s2]", name)
		if i >= 3 {
			layers = fmt.Sprintf("device: %s, encrypt: {key_file: /etc/key}", name)
		}
		userData += fmt.Sprintf("    - {name: %s, path: /%[1]s, format: ext4, optional: true, %s}\n", name, layers)
	}
	m := l.boot(disks, map[string]string{
		"/usr/local/sbin/mdadm": cutTool, "/usr/local/sbin/cryptsetup": cutTool, "/usr/local/sbin/mkfs.ext4": cutTool,
	}, userData)
	m.WaitFor(fmt.Sprintf("set -- /run/cut-*; test $# = %d", len(cuts)))
	m.Crash()

	slices.Reverse(disks)
	m = l.boot(disks, nil, userData)
	m.WaitFor(fmt.Sprintf("test $(grep -c ' /cut-.* ext4 rw' /proc/mounts) = %d", len(cuts)))
	m.Must("sync")
	m.Crash()
	for name, d := range l.disks {
		if l.r.Run("grep", "-qa", "Landfall began", d.Device()).Code != 1 {
			t.Errorf("%s still has its intent", name)
		}
	}
}

func TestLayersAreOpenedGrownClosedAndFoundByTheNextMachine(t *testing.T) {
	need.Long(t)
	t.Parallel()
	l := newLayered(t, "both1 both2 local1 local2 local3 old plain spare")
	r, disks := l.r, l.disks
	disks["deep"], disks["shared"] = r.Disk("deep", 72*rig.MiB), r.Disk("shared", 72*rig.MiB)
	withWork(disks["plain"].Format("ext4"), 0)
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte(secret+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Must("cryptsetup", "luksFormat", "-q", "--type", "luks1", "--pbkdf-force-iterations", "1000", disks["old"].Device(), keyFile)

	const volumes = `landfall:
  volumes:
    - {name: home, devices: [both1, both2], path: /home/dev, format: ext4, encrypt: {key_command: cat /etc/key}}
    - {name: scratch, devices: [ephemeral], path: /scratch, format: ext4, encrypt: {key_file: /etc/key}, optional: true}
    - {name: a, device: /dev/shared/a, path: /a, format: ext4, encrypt: {key_file: /etc/key}, optional: true}
`
	oldBefore, plainBefore := disks["old"].Digest(), disks["plain"].Digest()
	m := l.boot(strings.Fields("local2 local1 both1 both2 old plain deep shared"), nil, "growpart: {devices: [/, /dev/shared/b]}\n"+volumes+`
    - {name: old, device: old, path: /old, format: ext4, encrypt: {key_file: /run/late}, optional: true}
    - {name: plain, device: plain, path: /plain, format: ext4, encrypt: {key_file: /etc/key}, optional: true}
    - {name: deep, device: /dev/mapper/my--sole-root, path: /deep, optional: true}
    - {name: b, device: /dev/shared/b, path: /b, format: ext4, optional: true}
`)
	m.WaitFor("test -e /dev/disk/by-id/" + disks["deep"].ID() + " -a -e /dev/disk/by-id/" + disks["shared"].ID())
	m.Must(makeLVM)
	for _, name := range []string{"home", "scratch", "deep", "a", "b"} {
		waitVolume(m, name, status.Mounted, "")
	}
	wantText(t, waitVolume(m, "plain", status.Failed, "not_encrypted").Reason, "ext4", "remove encrypt")
	wantText(t, waitVolume(m, "old", status.Waiting, "key_missing").Reason, "/run/late")
	m.Must(": >/run/late")
	m.WaitFor("agent status | grep 'is empty'")
	m.Must("head -c -1 /etc/key >/run/late")
	m.WaitFor("agent status | grep 'key is wrong'")
	if disks["old"].Digest() != oldBefore || disks["plain"].Digest() != plainBefore {
		t.Error("a disk that was refused has changed")
	}
	m.Must("cp /etc/key /run/late")
	waitVolume(m, "old", status.Mounted, "")
	m.WaitState(status.Ready)
	m.Must("for dir in /home/dev /scratch /deep /a /old; do echo $dir >$dir/mine; done; sync")
	m.Want("cryptsetup luksDump /dev/shared/a | awk '/^Version/ {print $2} /Memory:/ {print ($2 <= 65536)}'", "2\n1")
	m.Want("{ set +e; agent status --json; journalctl -b; cat /proc/[0-9]*/cmdline; grep -rsh '' /var/lib/landfall /var/log/landfall /run/landfall /etc/fstab; } "+
		"2>/dev/null | grep -ac 'open-[s]esame' || :", "0")
	var listed []struct {
		Layer string
		On    []string
	}
	if err := json.Unmarshal([]byte(m.Must("agent disks --json")), &listed); err != nil {
		t.Fatal(err)
	}
	for _, layer := range []string{"luks on 1", "lvm on 1", "raid0 on 2"} {
		if !slices.ContainsFunc(listed, func(d struct {
			Layer string
			On    []string
		}) bool {
			return fmt.Sprint(d.Layer, " on ", len(d.On)) == layer
		}) {
			t.Errorf("agent disks shows no %s in %v", layer, listed)
		}
	}

	for _, name := range []string{"deep", "shared", "old"} {
		m.Resize(disks[name], 256*rig.MiB)
	}
	for _, path := range []string{"/deep", "/b", "/old"} {
		m.WaitFor("test $(df -m --output=size " + path + " | tail -1) -gt 150")
	}
	m.Want("blockdev --getsize64 /dev/shared/a", fmt.Sprint(48*rig.MiB))

	m.Detach(disks["both2"])
	waitVolume(m, "home", status.Failed, "volume_vanished")
	m.Attach(disks["both2"])
	waitVolume(m, "home", status.Mounted, "")
	m.Want("cat /home/dev/mine", "/home/dev")

	m.Must("agent drain --timeout 5m")
	m.Want("udevadm settle; ls /dev/mapper; grep -c ^md /proc/mdstat || :", "control\nouter\n0")
	if r.Run("grep", "-qa", "/home/dev", disks["both1"].Device(), disks["both2"].Device()).Code != 1 {
		t.Error("the home's disks hold plain text")
	}
	m.Crash()

	// The next has the disks in another order, a new local disk, and a set that does not fit.
	before := map[string]string{}
	for _, name := range []string{"local1", "spare", "old"} {
		before[name] = disks[name].Digest()
	}
	disks["local1"].QEMU = ""
	m = l.boot(strings.Fields("both2 local3 shared local2 both1 spare old"), nil, volumes+`
    - {name: blank, devices: [local1, spare], path: /blank, format: ext4, optional: true}
    - {name: old, device: old, path: /old, format: ext4, optional: true}
`)
	for _, name := range []string{"home", "scratch", "a"} {
		waitVolume(m, name, status.Mounted, "")
	}
	m.Want("cat /home/dev/mine /a/mine; ls /scratch", "/home/dev\n/a\nlost+found")
	m.Attach(disks["local1"]) // only now, or udev would assemble the old scratch array
	wantText(t, waitVolume(m, "blank", status.Failed, "devices_mismatch").Reason, "only 1 of its 2", "blank: /dev/sd")
	wantText(t, waitVolume(m, "old", status.Waiting, "no_filesystem").Reason, "crypto_LUKS", "with encrypt")
	for name, digest := range before {
		if disks[name].Digest() != digest {
			t.Errorf("%s has changed", name)
		}
	}
}
