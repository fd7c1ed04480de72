package userdata

import (
	"cmp"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

const codeRandomDisk = "random_disk"

// fstabFields is the number of fields in an fstab line.
const fstabFields = 6

var kernelName = sync.OnceValue(func() *regexp.Regexp {
	const numbered = `(nvme\d+n\d+|mmcblk\d+|loop\d+|nbd\d+)(p\d+)?`
	return regexp.MustCompile(`^(/dev/((sd|vd|xvd|hd)[a-z]{1,3}\d*|dm-\d+|` + numbered + `)|(sd|vd|xvd)[a-z]\d*|` + numbered + `)(\.\d+)?$`)
})

func isKernelName(device string) bool { return kernelName().MatchString(path.Clean(device)) }

const kernelNameMessage = "is a kernel name, which can mean another disk at the next boot; use a name from /dev/disk/by-id, a serial, LABEL= or UUID= ('agent disks' lists them)"

func (d *decoder) warnOfKernelName(device string, at yamltree.Place) {
	if isKernelName(device) {
		d.Warnf(at, yamltree.CodeKernelName, "%s %s", device, kernelNameMessage)
	}
}

func (d *decoder) warnOfOverwrite(overwrite *bool) {
	if *overwrite {
		d.Warnf(d.places[overwrite], yamltree.CodeOverwrite,
			"can destroy what the device holds, on every new instance; a blank device is set up without it")
	}
}

func (d *decoder) warnOfOwnerOptions(fsType string, options []string, at yamltree.Place) {
	setsOwner := func(option string) bool {
		return strings.HasPrefix(option, "uid=") || strings.HasPrefix(option, "gid=")
	}
	if slices.Contains([]string{"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs"}, fsType) && slices.ContainsFunc(options, setsOwner) {
		d.Warnf(at, yamltree.CodeMountOption, "%s has no uid= or gid= option; they only set the owner of a new filesystem's root", fsType)
	}
}

func (f *MountFields) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.List || len(n.Items) == 0 || len(n.Items) > fstabFields {
		d.refuse(at, yamltree.CodeWrongType, "needs a list of up to six fields: [device, path, type, 'option,option', dump, pass]")
		return
	}
	for i, item := range n.Items {
		text := ""
		if !item.IsNull() {
			text = strings.TrimSpace(d.text(item, at.Item(i, item.Position), field{traits: []string{"line"}}))
		}
		*f = append(*f, text)
	}
}

func (*MountFields) schema() schema {
	return schema{"type": "array", "items": ofType("string", "integer", "null"), "minItems": 1, "maxItems": fstabFields}
}

func (f MountFields) at(index int) string {
	if index < len(f) {
		return f[index]
	}
	return ""
}

func (m *Mount) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	var f MountFields
	f.decode(d, n, at)
	*m = Mount{Device: f.at(0), Path: f.at(1), Type: f.at(2), Options: yamltree.SplitAt(f.at(3), ","), Dump: f.at(4), Pass: f.at(5)}
	if m.Device == "" {
		d.refuse(at, yamltree.CodeMissingKey, "needs a device as its first field")
	}
	for _, number := range []string{m.Dump, m.Pass} {
		if _, err := strconv.Atoi(number); number != "" && err != nil {
			d.refuse(at, yamltree.CodeBadValue, "the fifth and sixth fields must be numbers; put the options in quotes, as in 'defaults,nofail'")
		}
	}
}

func (*Mount) schema() schema { return schemaFor[MountFields]() }

func (s *StorageKeys) check(d *decoder) {
	maps.DeleteFunc(s.DeviceAliases, func(_, device string) bool { return device == "" })
	for _, alias := range sortedKeys(s.DeviceAliases) {
		d.warnOfKernelName(s.DeviceAliases[alias], d.entryPlaces[&s.DeviceAliases][alias])
	}
	s.checkMounts(d)
	s.warnOfRandomDisks(d)
}

func (s *StorageKeys) checkMounts(d *decoder) {
	lastAt, lastOff := map[string]int{}, map[string]int{}
	for i := range s.Mounts {
		m := &s.Mounts[i]
		m.fill(s.MountDefaultFields)
		if m.Path == "" {
			lastOff[m.Device] = i
			s.NotMounted = append(s.NotMounted, m.Device)
		}
		lastAt[m.Path] = i
	}
	// The slice is never regrown, so that its entries' addresses can have places.
	kept := make([]Mount, 0, len(s.Mounts))
	for i, m := range s.Mounts {
		at := d.places[&s.Mounts[i]]
		if off, ok := lastOff[m.Device]; ok && off >= i {
			continue
		}
		if m.Type != "swap" && lastAt[m.Path] != i {
			d.Warnf(at, yamltree.CodeReplaced, "a later entry has the same path, and only that one is mounted")
			continue
		}
		if m.Type != "swap" && !path.IsAbs(m.Path) {
			d.refuse(at, yamltree.CodeBadValue, "the second field must be an absolute path")
		}
		// No error, which would keep the accounts of existing cloud-config from being made.
		if needed := m.systemPath(); needed != "" {
			d.Warnf(at, yamltree.CodeUnsupported, "is not mounted: "+systemPathMessage, needed)
			continue
		}
		d.warnOfKernelName(m.Device, at)
		d.warnOfOwnerOptions(m.Type, m.Options, at)
		kept = append(kept, m)
		d.places[&kept[len(kept)-1]] = at
	}
	s.Mounts = kept
}

// systemPath returns what the entry would take from the boot, or "". The kernel's own
// filesystems may be given options, and an entry for the root is never mounted.
func (m *Mount) systemPath() string {
	needed := systemPathAt(m.Path)
	ofKernel := slices.Contains([]string{"/proc", "/sys", "/dev", "/run", "/run/lock"}, needed) && !strings.Contains(m.Device, "=") &&
		!strings.Contains(m.Device, "/") && m.Type != "auto" && !slices.Contains([]string{"ext2", "ext3", "ext4", "xfs", "btrfs"}, m.Type)
	switch {
	case m.Type == "swap" || m.Path == "/" || ofKernel:
		return ""
	case needed == "" && slices.Contains(m.Options, "noauto") && slices.Contains([]string{"/tmp", "/var/tmp", "/var/log", "/var/log/journal"}, m.Path):
		return m.Path // systemd would mount it all the same, and wait for it
	}
	return needed
}

// warnOfRandomDisks is for entries that cloud-init carries out on a new EBS volume, and
// that Landfall may refuse.
func (s *StorageKeys) warnOfRandomDisks(d *decoder) {
	warn := func(device *string) {
		if isEBS(cmp.Or(s.DeviceAliases[*device], *device)) && !d.randomIsBlank() {
			d.Warnf(d.places[device], codeRandomDisk, randomDiskMessage)
		}
	}
	for i := range s.FSSetup {
		if !s.FSSetup[i].Overwrite {
			warn(&s.FSSetup[i].Device)
		}
	}
	for i := range s.DiskSetup {
		if !s.DiskSetup[i].Overwrite {
			warn(&s.DiskSetup[i].Device)
		}
	}
}

// warnOfRandomDisks is for volumes that are to format a new EBS volume.
func (l *Landfall) warnOfRandomDisks(d *decoder) {
	for i := range l.Volumes {
		v := &l.Volumes[i]
		if v.Format != "" && !l.RandomIsBlank && (isEBS(v.Device) || slices.ContainsFunc(v.Devices, isEBS)) {
			d.Warnf(d.places[&v.Format], codeRandomDisk, randomDiskMessage)
		}
	}
}

const randomDiskMessage = "a new EBS volume may hold random bytes, which are not taken for blank; " +
	"set landfall.random_is_blank: true, unless a disk holds headerless encryption"

func isEBS(device string) bool {
	return strings.HasPrefix(device, "vol-") || strings.Contains(device, "Amazon_Elastic_Block_Store") || strings.HasPrefix(device, "/dev/xvd")
}

func (d *decoder) randomIsBlank() bool {
	for value := range d.places {
		if keys, ok := value.(*Landfall); ok {
			return keys.RandomIsBlank
		}
	}
	return false
}

func (m *Mount) fill(defaults MountFields) {
	m.Type = cmp.Or(m.Type, defaults.at(2), "auto")
	switch {
	case m.Path == "":
	case m.Type == "swap":
		m.Path, m.Dump, m.Pass = "none", cmp.Or(m.Dump, "0"), cmp.Or(m.Pass, "0")
	default:
		m.Path = path.Clean(m.Path)
	}
	if len(m.Options) == 0 {
		m.Options = yamltree.SplitAt(cmp.Or(defaults.at(3), "defaults,nofail"), ",")
	}
	m.Dump = cmp.Or(m.Dump, defaults.at(4), "0")
	m.Pass = cmp.Or(m.Pass, defaults.at(5), "2")
}

func (f *FSSetup) finish(d *decoder) {
	d.warnOfKernelName(f.Device, d.places[&f.Device])
	d.warnOfOverwrite(&f.Overwrite)
	f.Partition = strings.ToLower(strings.TrimSpace(f.Partition))
	if f.Partition == "false" {
		f.Partition = ""
	}
	if _, err := strconv.ParseUint(f.Partition, 10, 8); err != nil && !slices.Contains([]string{"", "auto", "any", "none"}, f.Partition) {
		d.invalid(&f.Partition, "must be auto, any, none or a partition's number")
	}
	if f.Filesystem == "" && f.Cmd.IsZero() {
		d.refuse(d.places[&f.Filesystem], yamltree.CodeMissingKey, "is required unless there is a cmd")
	}
}

func (s *DiskSetup) finish(d *decoder) {
	d.warnOfKernelName(s.Device, d.places[&s.Device])
	d.warnOfOverwrite(&s.Overwrite)
	if s.TableType == "mbr" && len(s.Layout.Partitions) > 4 {
		d.invalid(&s.Layout, "an mbr table holds four partitions; use table_type: gpt")
	}
}

func (l *Layout) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	whole, isBoolean := n.Boolean()
	switch {
	case isBoolean && whole, n.Text == "auto":
		l.Partitions = []Partition{{Percent: 100}}
	case n.Text == "remove":
		l.Remove = true
	case !isBoolean && n.Kind != yamltree.List:
		d.wrongType(n, at, "true, false, remove or a list of percentages")
	}
	total := 0
	for i, item := range n.Items {
		itemAt, parts := at.Item(i, item.Position), item.Elements()
		if len(parts) == 0 || len(parts) > 2 {
			d.refuse(itemAt, yamltree.CodeBadValue, "needs a percentage or [percentage, type]")
			continue
		}
		partition := Partition{Percent: d.count(parts[0], itemAt)}
		if len(parts) == 2 {
			d.into(&partition.Type, parts[1], itemAt)
		}
		if partition.Percent == 0 {
			d.refuse(itemAt, yamltree.CodeBadValue, "needs a percentage above zero")
		}
		total += partition.Percent
		l.Partitions = append(l.Partitions, partition)
	}
	// The last partition takes what is left, so only those before it must fit.
	if count := len(l.Partitions); count > 1 && total-l.Partitions[count-1].Percent >= 100 {
		d.refuse(at, yamltree.CodeBadValue, "the partitions come to %d percent of the disk", total)
	}
}

func (*Layout) schema() schema {
	return anyOf(choiceSchema([]string{"true", "false", "remove"}), listOf(anyOf(ofType("integer"), listOf(textSchema()))))
}

func (g *Growpart) finish(*decoder) {
	if g.Mode == "false" {
		g.Mode = "off"
	}
}

func (s *Size) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	text := strings.ToUpper(strings.TrimSpace(n.Text))
	if text == "AUTO" {
		*s = SizeAuto
		return
	}
	text = strings.TrimSuffix(strings.TrimSuffix(text, "B"), "I")
	unit := 1.0
	for i, suffix := range []string{"K", "M", "G", "T"} {
		if number, ok := strings.CutSuffix(text, suffix); ok {
			text, unit = number, math.Pow(1024, float64(i+1))
			break
		}
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if bytes := number * unit; err == nil && bytes >= 0 && bytes < 1<<60 {
		*s = Size(bytes)
		return
	}
	d.refuse(at, yamltree.CodeBadValue, "needs auto, a number of bytes, or a size such as 512M or 2G")
}

func (*Size) schema() schema { return ofType("integer", "string") }
