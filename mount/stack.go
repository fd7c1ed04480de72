package mount

import (
	"context"
	"slices"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
)

// Stack describes what lies under a filesystem: one device or a stripe of several,
// and perhaps LUKS on that. cryptsetup, LVM and mdadm do the work.
type Stack struct {
	// Name is given to the array and to the LUKS mapping: up to 28 letters, digits,
	// dots, dashes and underscores.
	Name string
	// Path is the mount point.
	Path string
	// Devices are ids. One alone may be a logical volume that is not active.
	Devices []string
	// Scratch says that Devices are the platform's local disks. If they are, and the
	// stripe has lost one of them to a blank disk, it is made afresh.
	Scratch bool
	// Key, if set, asks for LUKS. It is called only when a key is needed.
	Key func(context.Context) (string, error)
	// AnyLineEnd lets a key open a volume although it has gained or lost a newline at its
	// end since, as in a move from one store to another. A new volume gets the key as it is.
	AnyLineEnd bool
	// Format is the filesystem to make if every layer is blank. Without it, no layer is made.
	Format string
	// Consent's Overwrite is ignored.
	Consent Consent
}

// Opened is a Stack that is ready to be mounted.
type Opened struct {
	// ID is for Mount.
	ID string
	// LUKS is the UUID of the LUKS header, if there is one.
	LUKS string
}

// Open activates, assembles and unlocks a Stack, adopts the layers that are there
// already, and makes those that are missing. It picks up after a power cut at any point.
func (s Stack) Open(ctx context.Context) (opened Opened, err error) {
	s.Consent.Overwrite = false
	switch len(s.Devices) {
	case 0:
		return opened, failure(NotFound, "%s has no device", s.Name)
	case 1:
		opened.ID, err = s.Devices[0], s.activate(ctx)
	default:
		opened.ID, err = s.stripe(ctx)
	}
	if err == nil && s.Key != nil {
		var unwritten bool
		opened, unwritten, err = s.unlock(ctx, opened.ID)
		s.Consent.Random = s.Consent.Random || unwritten // zeros decrypt to noise
	}
	if err == nil && s.Format != "" {
		_, _, err = Format(ctx, opened.ID, FormatOptions{Type: s.Format, Consent: s.Consent})
	}
	return opened, err
}

// Unmount is the package's Unmount, and then closes the layers, from the top. A nil
// error means that none of them holds a disk any more.
func (s Stack) Unmount(ctx context.Context, force bool) error {
	return unmount(ctx, s.Path, force, func() (string, func() error) {
		switch layers := s.layers(); {
		case len(layers) > 0:
			return layers[0].Path, func() error { return closeLayers(s.layers()) }
		case len(s.Devices) == 1 && s.Key == nil:
			return s.Devices[0], nil
		default:
			return "", nil
		}
	})
}

func (s Stack) logicalVolume() (name string, ok bool) {
	if len(s.Devices) != 1 {
		return "", false
	}
	return blockdev.LogicalVolume(s.Devices[0])
}

// layers returns those that are open, from the top. Where the disks have gone, the
// layers' names still find them.
func (s Stack) layers() []blockdev.Device {
	var layers []blockdev.Device
	add := func(d blockdev.Device) {
		if !slices.ContainsFunc(layers, func(other blockdev.Device) bool { return other.Number == d.Number }) {
			layers = append(layers, d)
		}
	}
	_, isLV := s.logicalVolume()
	var under []blockdev.Device
	present, _ := blockdev.List()
	for _, id := range s.Devices {
		d, err := findIn(present, id)
		switch {
		case err != nil:
		case len(s.Devices) > 1:
			if array, ok := arrayOn(d); ok {
				add(array)
			}
		case isLV && d.Layer() == blockdev.LVM:
			add(d)
		default:
			under = append(d.Partitions(), d)
		}
	}
	if array, ok := deviceAt("/dev/md/" + s.Name); ok && len(s.Devices) != 1 && array.Broken() {
		add(array)
	}
	if s.Key != nil {
		for _, d := range slices.Concat(under, layers) {
			if mapping, ok := mappingOn(d); ok {
				add(mapping)
			}
		}
		for _, d := range present {
			if d.Layer() == blockdev.LUKS && d.MappingName() == s.Name {
				add(d)
			}
		}
	}
	slices.Reverse(layers)
	return layers
}

// dropBroken closes what a disk that was pulled out has left behind.
func (s Stack) dropBroken() error {
	broken := slices.DeleteFunc(s.layers(), func(d blockdev.Device) bool { return d.Size > 0 && !d.Broken() })
	if len(broken) == 0 {
		return nil
	}
	if err := vacate(s.Path); err != nil {
		return err
	}
	return closeLayers(broken)
}

func closeLayers(layers []blockdev.Device) error {
	root, _ := mountedAt("/")
	for _, d := range layers {
		var err error
		switch {
		case root != nil && deviceOf(root) == d.Number:
			return nil
		case d.IsArray():
			_, err = runTool("", nil, "mdadm", "--stop", d.Path)
		case d.Layer() == blockdev.LUKS:
			_, err = runTool("", nil, "cryptsetup", "close", "--", d.MappingName())
		default:
			name, _ := blockdev.LogicalVolume("/dev/mapper/" + d.MappingName())
			_, err = lvm("lvchange", "--activate", "n", name)
		}
		if err != nil {
			return failure(Busy, "%s (%s) cannot be closed, and its disks are not safe to detach: %v", d.Path, d.Layer(), err)
		}
	}
	return nil
}
