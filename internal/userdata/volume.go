package userdata

import (
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Volume is an entry of landfall.volumes.
type Volume struct {
	Name   string `key:"name" is:"required,vital" doc:"Steps and the status call the volume by this name, which is unique and has no slash."`
	Device string `key:"device" is:"vital,line" doc:"The disk is found by this id: a name in /dev/disk/by-id, a serial number, a cloud's volume id, /dev/GROUP/VOLUME, 'LABEL=', 'UUID=' or 'PARTUUID='. A name such as /dev/sdb is an error. 'agent disks' shows each disk's ids."`
	// With Devices, Device is their list, for people to read.
	Devices []string `key:"devices" is:"vital,line" doc:"In place of 'device', up to 64 disks are striped as one RAID 0. The list '[ephemeral]' stands for the platform's local disks."`
	// Path is absolute and clean.
	Path     string   `key:"path" is:"required,vital,line" doc:"The volume is mounted at this absolute path."`
	Owner    string   `key:"owner" is:"vital,line" doc:"A new filesystem is given to this user, who is written as a name, a uid or 'UID:GID'."`
	Format   string   `key:"format" is:"vital" enum:"ext4|xfs|btrfs|ext3|ext2|f2fs|vfat|exfat" doc:"A blank disk gets this filesystem. Without the key, nothing is ever formatted."`
	Options  []string `key:"options" is:"vital,commas,line" doc:"The volume is mounted with these options, such as 'noatime'."`
	Optional bool     `key:"optional" is:"vital" doc:"If true, the node can be ready without the volume."`
	// OnOwnerMismatch is empty, "fail" or Chown.
	OnOwnerMismatch string      `key:"on_owner_mismatch" is:"vital" enum:"fail|chown" doc:"If a home, or the volume of 'owner', belongs to another uid, 'fail' fails the volume and 'chown' gives that uid's files to the right user. By default a home fails, and any other volume gets a warning."`
	Encrypt         *Encryption `key:"encrypt" is:"vital,bare" doc:"An encrypted volume is opened with LUKS, and a blank disk becomes LUKS2 if the volume has 'format'. Give exactly one source for the key. A key from 'key_file' or 'key_command' is used byte for byte, so a final newline counts, and it may be up to 8 MiB long."`
}

// Chown is the OnOwnerMismatch that gives the old owner's files to the new one.
const Chown = "chown"

// Ephemeral stands for the platform's local disks, when it is alone in a volume's Devices.
const Ephemeral = "ephemeral"

// maxDevices is the most disks that a volume stripes.
const maxDevices = 64

// Encryption says where a volume's key comes from. Exactly one field is set.
type Encryption struct {
	Secret     string  `key:"secret" is:"vital,line" doc:"The key is the secret of this name."`
	KeyFile    string  `key:"key_file" is:"vital,line" doc:"The key is the content of this file, which is waited for."`
	KeyCommand Command `key:"key_command" is:"vital" doc:"The key is the output of this command. It runs as root until it succeeds, for at most 30 seconds each time."`
}

func (e *Encryption) finish(d *decoder) {
	switch {
	case e.Secret != "" && (e.KeyFile != "" || !e.KeyCommand.IsZero()):
		d.invalid(&e.Secret, "cannot be used with key_file or key_command; keep one of them")
	case e.Secret != "":
		if !isSecretName(e.Secret) {
			d.invalid(&e.Secret, notASecretName)
		}
	case e.KeyFile == "" && e.KeyCommand.IsZero():
		d.refuse(d.places[&e.KeyFile], yamltree.CodeMissingKey, "is required unless there is a secret or a key_command")
	case e.KeyFile != "" && !e.KeyCommand.IsZero():
		d.invalid(&e.KeyCommand, "cannot be used with key_file; keep one of them")
	case e.KeyFile != "" && !path.IsAbs(e.KeyFile):
		d.invalid(&e.KeyFile, "must be the absolute path of a file that holds the key")
	}
}

func (v *Volume) finish(d *decoder) {
	d.checkName(&v.Name)
	v.checkDevices(d)
	if !path.IsAbs(v.Path) {
		d.invalid(&v.Path, "must be an absolute path")
	}
	if v.Path = path.Clean(v.Path); systemPathAt(v.Path) != "" {
		d.invalid(&v.Path, systemPathMessage, systemPathAt(v.Path))
	}
	if v.Format != "" && (strings.HasPrefix(v.Device, "LABEL=") || strings.HasPrefix(v.Device, "UUID=")) {
		d.Warnf(d.places[&v.Format], yamltree.CodeNoEffect, "a blank device has no label or UUID to be found by; name the device by its serial or by-id name")
	}
	if v.Encrypt != nil && strings.HasPrefix(path.Clean(v.Encrypt.KeyFile), v.Path+"/") {
		d.invalid(&v.Encrypt.KeyFile, "lies on the volume that it is to open; keep the key elsewhere")
	}
	d.warnOfOwnerOptions(v.Format, v.Options, d.places[&v.Options])
}

func (v *Volume) checkDevices(d *decoder) {
	check := func(id *string, at yamltree.Place) {
		if *id = strings.TrimSpace(*id); *id == "" || strings.HasSuffix(*id, "=") {
			d.refuse(at, yamltree.CodeBadValue, "names no device")
		}
		if isKernelName(*id) {
			d.refuse(at, yamltree.CodeKernelName, "%s %s", *id, kernelNameMessage)
		}
	}
	switch {
	case v.Device == "" && len(v.Devices) == 0:
		d.refuse(d.places[&v.Device], yamltree.CodeMissingKey, "is required unless there are devices")
	case len(v.Devices) == 0:
		check(&v.Device, d.places[&v.Device])
	case v.Device != "":
		d.invalid(&v.Devices, "cannot be used with device; keep one of them")
	case len(v.Devices) > maxDevices:
		d.invalid(&v.Devices, "has %d disks, and the most is %d", len(v.Devices), maxDevices)
	default:
		for i := range v.Devices {
			if check(&v.Devices[i], d.places[&v.Devices]); slices.Contains(v.Devices[:i], v.Devices[i]) {
				d.invalid(&v.Devices, "lists %s twice", v.Devices[i])
			}
		}
		if len(v.Devices) > 1 && slices.Contains(v.Devices, Ephemeral) {
			d.invalid(&v.Devices, "ephemeral means all the local disks, and cannot be striped with others: a stop would destroy the whole volume")
		}
		v.Device = strings.Join(v.Devices, " + ")
	}
}

const systemPathMessage = "the machine needs %s before any volume is mounted; choose a directory such as /home, /srv or /var/lib/NAME"

// systemPathAt returns the path that a volume at dir would take from the boot, from the
// agent or from logins, or "".
func systemPathAt(dir string) string {
	// Spelled out, since the provider builds this package for macOS, where internal/host does not build.
	trees := strings.Fields(`/proc /sys /dev /bin /sbin /lib64 /usr/bin /usr/sbin /usr/lib64 /usr/lib/systemd /lib/systemd
		/usr/lib/x86_64-linux-gnu /usr/lib/aarch64-linux-gnu /usr/lib/udev /usr/lib/openssh /usr/libexec/openssh /usr/share/dbus-1
		/etc/systemd /etc/ssh /etc/pam.d /etc/security /etc/sudoers.d /etc/landfall /etc/cloud /etc/udev /etc/dbus-1
		/etc/netplan /etc/network /etc/NetworkManager /etc/selinux /etc/alternatives /etc/default
		/run/landfall /run/systemd /run/udev /run/dbus /run/sshd /var/run/landfall /var/empty /var/lock
		/var/lib/landfall /var/lib/cloud /var/lib/systemd /var/lib/dbus /var/lib/dpkg /var/lib/rpm`)
	// A folder of its own under one of these is in nobody's way.
	parents := []string{"/run/user", "/run/lock", "/usr/lib/modules", "/lib/modules", "/var/lib/private"}
	for _, needed := range slices.Concat(trees, parents) {
		switch {
		case dir == "/" || strings.HasPrefix(needed+"/", dir+"/"):
			return dir
		case strings.HasPrefix(dir, needed+"/") && slices.Contains(trees, needed):
			return needed
		}
	}
	return ""
}
