package volumes

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// Volume is a filesystem to keep mounted, from landfall.volumes or from mounts.
type Volume struct {
	Name, Path string
	// Owner is the user that a new filesystem is given to, if any.
	Owner string
	// OnOwnerMismatch is empty, or as in userdata.Volume.
	OnOwnerMismatch string
	// Required volumes hold back readiness, and nothing can write to their mount
	// point before they are mounted. Home is set when a user's home is at or under Path.
	Required, Home bool
	// Device is an id that mount.Find accepts, unless OnDisk is false: then it is
	// the source of an NFS, bind or tmpfs mount or the like, which systemd mounts.
	Device string
	OnDisk bool
	// Devices, if set, are striped, and Device is only their list for people to read.
	Devices []string
	Encrypt *userdata.Encryption
	// Type is the filesystem expected, if any. Format is the one to make on a blank device.
	Type, Format string
	Options      []string

	// parent is the name of the nearest volume that must be mounted first.
	parent  string
	homes   []home
	inFstab bool
}

type home struct {
	user, path string
	create     bool
}

// Plan returns the volumes of a configuration, each after those that it lies under.
func Plan(cfg *userdata.Config) []Volume { return planFor(cfg, nil, nil) }

// planFor is Plan on a machine whose /etc/passwd has these entries, with further
// volumes wherever cfg has none of that name or path.
func planFor(cfg *userdata.Config, passwd []user.User, further []Volume) []Volume {
	var volumes []Volume
	for _, v := range cfg.Landfall.Volumes {
		volumes = append(volumes, Volume{
			Name: v.Name, Path: v.Path, Owner: v.Owner, OnOwnerMismatch: v.OnOwnerMismatch, Required: !v.Optional,
			Device: v.Device, Devices: v.Devices, Encrypt: v.Encrypt,
			OnDisk: true, Format: v.Format, Options: v.Options,
		})
	}
	for _, m := range cfg.Mounts {
		if !isVolume(m) {
			continue
		}
		v := Volume{Name: m.Name, Path: m.Path, Device: m.Device, Type: m.Type, Options: m.Options, inFstab: true}
		if v.OnDisk = onDisk(m); v.OnDisk {
			v.Device = deviceID(cfg, m.Device)
		}
		volumes = append(volumes, v)
	}
	for _, v := range further {
		if !slices.ContainsFunc(volumes, func(other Volume) bool { return other.Name == v.Name || other.Path == v.Path }) {
			volumes = append(volumes, v)
		}
	}
	slices.SortStableFunc(volumes, func(a, b Volume) int { return strings.Count(a.Path, "/") - strings.Count(b.Path, "/") })
	addHomes(volumes, homesOf(cfg.Accounts(), passwd))
	for i := len(volumes) - 1; i >= 0; i-- {
		if parent := innermost(volumes[:i], volumes[i].Path); parent != nil {
			volumes[i].parent = parent.Name
			parent.Required = parent.Required || volumes[i].Required
		}
	}
	return volumes
}

// homesOf returns the homes of the configured users, and of the people in passwd.
func homesOf(users []userdata.User, passwd []user.User) []home {
	var homes []home
	for _, u := range users {
		homes = append(homes, home{user: u.Name, path: filepath.Clean(u.Home), create: !u.NoCreateHome && !u.System})
	}
	for _, u := range passwd {
		existing := home{user: u.Name, path: filepath.Clean(u.Home), create: true}
		if isPerson(u.Uid) && !slices.ContainsFunc(homes, func(h home) bool { return h.path == existing.path }) {
			homes = append(homes, existing)
		}
	}
	return homes
}

func isPerson(uid int) bool {
	const firstUser, nobody = 1000, 65534
	return uid >= firstUser && uid != nobody
}

func addHomes(volumes []Volume, homes []home) {
	for _, h := range homes {
		for i := range volumes {
			if v := &volumes[i]; within(h.path, v.Path) {
				v.Home, v.Required = true, v.Required || v.inFstab
			}
		}
		if v := innermost(volumes, h.path); v != nil {
			v.homes = append(v.homes, h)
		}
	}
}

// innermost returns the volume that holds path, of volumes in Plan's order.
func innermost(volumes []Volume, path string) *Volume {
	for i := len(volumes) - 1; i >= 0; i-- {
		if within(path, volumes[i].Path) {
			return &volumes[i]
		}
	}
	return nil
}

func within(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, dir+"/")
}

// isVolume reports whether an entry is mounted at boot. The others only reach fstab.
func isVolume(m userdata.Mount) bool {
	return m.Type != "swap" && m.Path != "/" && filepath.IsAbs(m.Path) && !slices.Contains(m.Options, "noauto")
}

// onDisk reports whether an entry's source is a block device.
func onDisk(m userdata.Mount) bool {
	switch {
	case slices.ContainsFunc(m.Options, func(o string) bool { return o == "bind" || o == "rbind" || o == "loop" }):
		return false
	case strings.HasPrefix(m.Device, "/dev/"):
		return !within(m.Device, "/dev/shm")
	case strings.Contains(m.Device, "="):
		return true
	case strings.ContainsAny(m.Device, "/:#"):
		return false
	}
	return slices.Contains([]string{
		"", "auto", "swap", "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "exfat", "ntfs", "ntfs3", "iso9660", "udf",
	}, m.Type)
}

// deviceID turns one of cloud-config's ways to name a device into an id for
// mount.Find: "homedir.1" is the first partition of what the alias stands for.
func deviceID(cfg *userdata.Config, name string) string {
	if base, number, dotted := cutNumber(name); dotted {
		return partitionID(deviceID(cfg, base), number)
	}
	if name == userdata.Ephemeral || name == "/dev/"+firstEphemeral {
		name = firstEphemeral
	}
	if target, aliased := cfg.DeviceAliases[name]; aliased {
		name = target
	}
	for _, prefix := range []string{"sd", "vd", "xvd", "hd", "sr", "nvme"} {
		rest, ok := strings.CutPrefix(name, prefix)
		if ok && len(rest) <= 7 && !strings.ContainsAny(rest, "-_") {
			return "/dev/" + name
		}
	}
	return name
}

func cutNumber(name string) (base, number string, ok bool) {
	dot := strings.LastIndex(name, ".")
	// Labels and by-path names have dots of their own.
	if dot < 0 || strings.Contains(name, "=") || strings.HasPrefix(name, "/dev/disk/by-") || !isNumber(name[dot+1:]) {
		return name, "", false
	}
	return name[:dot], name[dot+1:], true
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 8)
	return err == nil
}

// partitionID names a partition of a disk. cloud-config's partition 0 is the disk itself.
func partitionID(disk, number string) string {
	if number == "0" {
		return disk
	}
	return disk + "-part" + number
}
