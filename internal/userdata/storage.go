package userdata

// StorageKeys are cloud-config's keys for disks.
type StorageKeys struct {
	// Mounts has its missing fields filled in, and no entry without a path.
	Mounts             []Mount           `key:"mounts" is:"vital" doc:"Filesystems to mount, each as the fields of an fstab line."`
	MountDefaultFields MountFields       `key:"mount_default_fields" doc:"The six values for fields that a mounts entry leaves out."`
	FSSetup            []FSSetup         `key:"fs_setup" doc:"Filesystems to make on blank devices."`
	DiskSetup          []DiskSetup       `key:"disk_setup" doc:"Partition tables to make on blank disks, by device."`
	DeviceAliases      map[string]string `key:"device_aliases" doc:"Short names for devices."`
	Growpart           Growpart          `key:"growpart" doc:"Partitions to grow to the size of their disk."`
	// ResizeRootfs is "true", "false" or "noblock".
	ResizeRootfs string `key:"resize_rootfs" enum:"true|false|noblock" default:"true" doc:"Whether the root filesystem is grown."`
	Swap         *Swap  `key:"swap" doc:"A swap file."`

	// NotMounted lists the devices of entries such as [ephemeral0, null], which
	// turn a platform's default mount off.
	NotMounted []string
}

// MountFields are the fields of an fstab line. A null field is empty.
type MountFields []string

// Mount is an entry of mounts.
type Mount struct {
	// Name is the volume's name, unique among mounts and landfall.volumes: the
	// path with dashes for slashes, as in "home-dev".
	Name string
	// Device is as written: it may be an alias, or lack "/dev/".
	Device string
	// Path is absolute and clean, or "none" when Type is "swap".
	Path    string
	Type    string
	Options []string
	Dump    string
	Pass    string
}

// FSSetup is an entry of fs_setup.
type FSSetup struct {
	// Device is as written, so "ALIAS.1" may name a partition.
	Device     string `key:"device" is:"required,line"`
	Filesystem string `key:"filesystem" is:"line"`
	Label      string `key:"label" is:"line"`
	// Partition is empty, "auto", "any", "none" or a number.
	Partition string   `key:"partition"`
	Overwrite bool     `key:"overwrite"`
	ReplaceFS string   `key:"replace_fs"`
	ExtraOpts []string `key:"extra_opts"`
	Cmd       Command  `key:"cmd"`
}

// DiskSetup is an entry of disk_setup.
type DiskSetup struct {
	Device    string `key:"*"`
	TableType string `key:"table_type" enum:"mbr|gpt" default:"mbr"`
	Layout    Layout `key:"layout"`
	Overwrite bool   `key:"overwrite"`
}

// Layout is a disk's partitions. `layout: true` is one of 100 percent, and
// `layout: false` is none.
type Layout struct {
	Remove     bool
	Partitions []Partition
}

// Partition is a share of a disk.
type Partition struct {
	Percent int
	// Type is empty, or as written: "82", "8300" or a GUID.
	Type string
}

// Growpart says which partitions grow at boot.
type Growpart struct {
	// Mode is "auto", "growpart", "gpart" or "off". False is read as "off".
	Mode                   string   `key:"mode" enum:"auto|growpart|gpart|off|false" default:"auto"`
	Devices                []string `key:"devices" default:"[/]"`
	IgnoreGrowrootDisabled bool     `key:"ignore_growroot_disabled"`
}

// Swap is a swap file. A Size of zero means none.
type Swap struct {
	Filename string `key:"filename" default:"/swap.img" is:"line"`
	Size     Size   `key:"size"`
	MaxSize  Size   `key:"maxsize"`
}

// Size is a number of bytes, or SizeAuto.
type Size int64

// SizeAuto is a size of "auto".
const SizeAuto Size = -1
