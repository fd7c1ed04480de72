// Package probe owns the on-disk formats. It says what a device holds, from its
// bytes alone, and never writes.
package probe

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// Content is the kind of thing on a device.
type Content string

// The kinds of content. Whatever is not proved to be one of the others is Unknown.
const (
	Blank       Content = "blank"
	Filesystem  Content = "filesystem"
	Partitioned Content = "partitioned"
	Other       Content = "other"
	Unknown     Content = "unknown"
)

// Doubt is why content is Unknown.
type Doubt int

// The doubts.
const (
	Unproved     Doubt = iota + 1 // no signature, and Identify looked no further
	Unreadable                    // a read failed
	Damaged                       // a signature, or a backup of one, without a sound superblock
	Conflicting                   // two signatures
	Unrecognised                  // bytes of no known format
	Random                        // uniformly random wherever it was sampled
	Unfinished                    // what a format of our own left when it was cut short
)

// Signature is one format's superblock.
type Signature struct {
	Content Content
	// Type is spelled as blkid spells it.
	Type, Label, UUID string
	// Offset is where the superblock lies.
	Offset int64
	// Damage says what is wrong with the superblock, if anything is.
	Damage string
	// Size is how many bytes the filesystem spans, where that is known.
	Size, BlockSize int64
	// Unclean is set on an ext filesystem that e2fsck should see first.
	Unclean bool
	// InodePercent (XFS) and DeviceID (btrfs) are what the kernel asks for to grow them.
	InodePercent uint32
	DeviceID     uint64
	Table        Table
	// DataOffset is where the encrypted data of LUKS begins, if that is known.
	DataOffset int64
	// A RAID superblock of version 1 says how many Members its array has, which Slot is
	// this one's, and whether the level is 0.
	Members, Slot int
	Striped       bool
}

// Result is what a device holds. With a Doubt, Signature still carries whatever
// could be read of a damaged superblock.
type Result struct {
	Signature
	Doubt Doubt
	// Detail explains the Doubt to a person.
	Detail string
}

// formats each return their signature, or nil where their magic is absent.
func formats() []func(*disk) *Signature {
	return []func(*disk) *Signature{
		ext, xfs, btrfs, f2fs, vfat, exfat, ntfs, iso9660, udf,
		swap, luks, lvm, raid, zfs, gpt, mbr,
	}
}

// Identify looks for signatures. It reads little, and so never says Blank.
func Identify(r io.ReaderAt, size int64) Result {
	d := &disk{r: r, size: size}
	var found []Signature
	for _, format := range formats() {
		if signature := format(d); signature != nil {
			found = append(found, *signature)
		}
	}
	if d.err != nil {
		return unreadable(d.err)
	}
	found = withoutCompanions(found)
	switch {
	case len(found) == 0:
		return doubt(Unproved, "no known signature")
	case len(found) > 1:
		var names []string
		for _, s := range found {
			names = append(names, fmt.Sprintf("%s at byte %d", s.Type, s.Offset))
		}
		return doubt(Conflicting, "more than one signature ("+strings.Join(names, ", ")+")")
	case found[0].Damage != "":
		return damaged(found[0])
	default:
		return Result{Signature: found[0]}
	}
}

// Probe is Identify, and where that finds nothing sound, the proof of blankness.
// It reads from several goroutines at once.
func Probe(r io.ReaderAt, size int64) Result { return probeAt(r, size, Regions) }

// Recheck is Probe on the ends of a device alone. It shows whether what Probe has
// found is still so, and proves nothing by itself.
func Recheck(r io.ReaderAt, size int64) Result { return probeAt(r, size, ends) }

func probeAt(r io.ReaderAt, size int64, regions func(size int64) []Region) Result {
	result := Identify(r, size)
	// cryptsetup writes a sound header first, and adds the key later.
	if result.Type == TypeLUKS && HasIntent(r, size) && Unwritten(r, size, result.DataOffset, Region{}) {
		return doubt(Unfinished, "a LUKS header that Landfall began and did not finish")
	}
	if result.Doubt != Unproved && result.Doubt != Damaged {
		return result
	}
	if size == 0 {
		return doubt(Unreadable, "no medium, or a size of zero")
	}
	d := &disk{r: r, size: size}
	fill, firstByte := sample(d, regions(size))
	backups := backupSuperblocks(d)
	ours := unfinished(d, result, backups)
	switch {
	case d.err != nil:
		return unreadable(d.err)
	case fill == zeros && result.Doubt == Unproved && len(backups) == 0:
		return Result{Signature: Signature{Content: Blank}}
	case ours:
		return doubt(Unfinished, "a format that Landfall began and did not finish")
	case fill == random:
		// Ahead of Damaged: two bytes of magic turn up in noise by chance.
		return doubt(Random, "uniformly random bytes and no signature")
	case result.Doubt == Damaged:
		return result
	case len(backups) > 0:
		backups[0].Damage = fmt.Sprintf("only a backup superblock is left, at byte %d", backups[0].Offset)
		return damaged(backups[0])
	default:
		return doubt(Unrecognised, fmt.Sprintf("unrecognised data near byte %d", firstByte))
	}
}

// withoutCompanions drops the signatures that a sound format carries by design.
func withoutCompanions(found []Signature) []Signature {
	has := func(kind string) bool {
		return slices.ContainsFunc(found, func(s Signature) bool { return s.Type == kind && s.Damage == "" })
	}
	raid, bridge, hybrid := has(TypeRAID), has("udf"), has("iso9660")
	bootSector := has("vfat") || has("exfat") || has("ntfs")
	several := len(found) > 1
	return slices.DeleteFunc(slices.Clone(found), func(s Signature) bool {
		switch {
		case raid: // a mirror with its superblock at the end shows its contents too
			return s.Type != TypeRAID
		case s.Type == "iso9660":
			return bridge
		case s.Type == "dos": // or merely boot code, which ends in the same two bytes
			return hybrid || bootSector || (several && len(s.Table.Partitions) == 0)
		default:
			return s.Type == "gpt" && hybrid
		}
	})
}

func doubt(why Doubt, detail string) Result {
	return Result{Signature: Signature{Content: Unknown}, Doubt: why, Detail: detail}
}

func unreadable(err error) Result {
	return doubt(Unreadable, err.Error())
}

func damaged(s Signature) Result {
	s.Content = Unknown
	return Result{Signature: s, Doubt: Damaged, Detail: fmt.Sprintf("damaged %s (%s)", s.Type, s.Damage)}
}
