package probe

import "encoding/binary"

// Feature bits of an ext superblock.
const (
	extHasJournal    = 0x4   // compatible
	extNeedsRecovery = 0x4   // incompatible
	extJournalDevice = 0x8   // incompatible
	ext64Bit         = 0x80  // incompatible
	extChecksums     = 0x400 // read-only compatible
	ext3Incompatible = 0x16
	ext3ReadOnly     = 0x7
)

func ext(d *disk) *Signature { return extAt(d, kib) }

func extAt(d *disk, offset int64) *Signature {
	b := d.at(offset, kib)
	if b.le16(0x38) != 0xef53 {
		return nil
	}
	s := &Signature{Content: Filesystem, Type: "ext2", Offset: offset, UUID: b.uuid(0x68), Label: b.text(0x78, 16)}
	compatible, incompatible, readOnly := b.le32(0x5c), b.le32(0x60), b.le32(0x64)
	switch {
	case incompatible&extJournalDevice != 0:
		s.Content, s.Type = Other, "jbd"
		return s
	case incompatible&^ext3Incompatible != 0 || readOnly&^ext3ReadOnly != 0:
		s.Type = "ext4"
	case compatible&extHasJournal != 0:
		s.Type = "ext3"
	}
	const cleanWithoutErrors = 1
	s.Unclean = b.le16(0x3a) != cleanWithoutErrors || incompatible&extNeedsRecovery != 0
	blocks := uint64(b.le32(0x4))
	if incompatible&ext64Bit != 0 {
		blocks |= uint64(b.le32(0x150)) << 32
	}
	switch {
	case readOnly&extChecksums != 0 && ^crc32c(b[:0x3fc]) != b.le32(0x3fc):
		s.Damage = badChecksum
	case b.le32(0x18) > 6 || b.le32(0) == 0 || b.le32(0x20) == 0 || b.le32(0x28) == 0 || b.le32(0x4c) > 1:
		s.Damage = badGeometry
	default:
		d.span(s, blocks, kib<<b.le32(0x18))
	}
	return s
}

func xfs(d *disk) *Signature { return xfsAt(d, 0) }

func xfsAt(d *disk, offset int64) *Signature {
	b := d.at(offset, 512)
	if !b.has(0, "XFSB") {
		return nil
	}
	s := &Signature{Content: Filesystem, Type: "xfs", Offset: offset, UUID: b.uuid(32), Label: b.text(108, 12), InodePercent: uint32(b[127])}
	blockSize, sectorSize := int64(b.be32(4)), int64(b.be16(102))
	hasChecksum := b.be16(100)&0xf == 5
	switch {
	case !powerOfTwo(blockSize, 512, 64*kib) || !powerOfTwo(sectorSize, 512, 32*kib) || b.be32(84) == 0 || b.be32(88) == 0:
		s.Damage = badGeometry
	case hasChecksum && crc32c(d.at(offset, int(sectorSize)).without(224)) != b.le32(224):
		s.Damage = badChecksum
	case b[126] != 0:
		s.Damage = "mkfs did not finish"
	default:
		d.span(s, b.be64(8), blockSize)
	}
	return s
}

func btrfs(d *disk) *Signature { return btrfsAt(d, 64*kib) }

func btrfsAt(d *disk, offset int64) *Signature {
	b := d.at(offset, 4*kib)
	if !b.has(0x41, "BHRfS_M") {
		return nil
	}
	s := &Signature{Content: Filesystem, Type: "btrfs", Offset: offset, UUID: b.uuid(0x20), Label: b.text(0x12b, 256), DeviceID: b.le64(0xc9)}
	usesCRC := b.le16(0xc4) == 0 // the kernel verifies the other checksums when it mounts
	switch {
	case b[0x40] != '_':
		s.Damage = "mkfs did not finish"
	case usesCRC && crc32c(b[0x20:]) != b.le32(0):
		s.Damage = badChecksum
	case b.le64(0x30) != uint64(offset):
		s.Damage = badGeometry
	default:
		d.span(s, b.le64(0xd1), 1)
	}
	return s
}

func f2fs(d *disk) *Signature {
	b := d.at(kib, 2*kib)
	if b.le32(0) != 0xf2f52010 {
		return nil
	}
	s := &Signature{Content: Filesystem, Type: "f2fs", Offset: kib, UUID: b.uuid(108), Label: b.utf16(124, 1024, binary.LittleEndian)}
	if shift := b.le32(16); shift < 12 || shift > 16 {
		s.Damage = badGeometry
	} else {
		d.span(s, b.le64(36), 1<<shift)
	}
	return s
}

func swap(d *disk) *Signature {
	for page := int64(4 * kib); page <= 64*kib; page *= 2 {
		magic := d.at(page-10, 10)
		s := &Signature{Content: Other, Offset: page - 10}
		switch {
		case magic.has(0, "SWAPSPACE2"), magic.has(0, "SWAP-SPACE"):
			s.Type = "swap"
		case magic.has(0, "S1SUSPEND"), magic.has(0, "S2SUSPEND"), magic.has(0, "ULSUSPEND"), magic.has(0, "LINHIB0001"):
			s.Type = "swsuspend"
		default:
			continue
		}
		header := d.at(kib, 44)
		s.UUID, s.Label = header.uuid(12), header.text(28, 16)
		return s
	}
	return nil
}
