package probe

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
)

// Table is a partition table.
type Table struct {
	// SectorSize is the unit of Start and Sectors. It is zero for MBR, which does
	// not record it: the unit is then the device's own.
	SectorSize int64
	// Partitions omits the logical partitions of an MBR.
	Partitions []Partition
}

// Partition is one entry of a Table.
type Partition struct {
	Number         int
	Start, Sectors int64
	UUID, Label    string
	// Extended is set on the MBR partition that holds logical ones.
	Extended bool
}

const (
	bootSignature = 0xaa55
	protectiveMBR = 0xee
)

func mbrEntries(sector block) []block {
	return slices.Collect(slices.Chunk(sector[446:510], 16))
}

func protectsGPT(sector block) bool {
	return sector.le16(510) == bootSignature &&
		slices.ContainsFunc(mbrEntries(sector), func(entry block) bool { return entry[4] == protectiveMBR })
}

func mbr(d *disk) *Signature {
	b := d.at(0, 512)
	if b.le16(510) != bootSignature || protectsGPT(b) {
		return nil
	}
	s := &Signature{Content: Partitioned, Type: "dos", Offset: 510}
	if id := b.le32(440); id != 0 {
		s.UUID = fmt.Sprintf("%08x", id)
	}
	for i, entry := range mbrEntries(b) {
		if entry[0]&0x7f != 0 {
			s.Damage, s.Table = "its entries make no sense", Table{}
			return s
		}
		p := Partition{Number: i + 1, Start: int64(entry.le32(8)), Sectors: int64(entry.le32(12))}
		if p.Sectors == 0 {
			continue
		}
		p.UUID = fmt.Sprintf("%08x-%02x", b.le32(440), p.Number)
		p.Extended = entry[4] == 0x05 || entry[4] == 0x0f || entry[4] == 0x85
		s.Table.Partitions = append(s.Table.Partitions, p)
	}
	s.Damage = misplaced(s.Table.Partitions, 1, d.size/512)
	return s
}

func gpt(d *disk) *Signature {
	protected := protectsGPT(d.at(0, 512))
	for _, sectorSize := range []int64{512, 4 * kib} {
		header := d.at(sectorSize, 512)
		if !header.has(0, "EFI PART") {
			continue
		}
		s := &Signature{Content: Partitioned, Type: "gpt", Offset: sectorSize, UUID: header.guid(56)}
		if s.Table, s.Damage = gptTable(d, header, sectorSize); !protected {
			s.Damage = "its protective MBR is missing"
		}
		return s
	}
	if protected {
		return &Signature{Content: Partitioned, Type: "gpt", Offset: 510, Damage: "its header is missing"}
	}
	return nil
}

func gptTable(d *disk, header block, sectorSize int64) (table Table, damage string) {
	headerSize, count, entrySize := header.le32(12), int(header.le32(80)), int(header.le32(84))
	if headerSize < 92 || headerSize > 512 || count > 4096 || entrySize != 128 {
		return Table{}, badGeometry
	}
	entries := d.at(int64(header.le64(72))*sectorSize, count*entrySize)
	if crc32.ChecksumIEEE(header[:headerSize].without(16)) != header.le32(16) || crc32.ChecksumIEEE(entries) != header.le32(88) {
		return Table{}, badChecksum
	}
	table.SectorSize = sectorSize
	for i := range count {
		entry := entries[i*entrySize:]
		if entry[:16].isZero() {
			continue
		}
		first, last := int64(entry.le64(32)), int64(entry.le64(40))
		table.Partitions = append(table.Partitions, Partition{
			Number: i + 1, Start: first, Sectors: last - first + 1,
			UUID: entry.guid(16), Label: entry.utf16(56, 72, binary.LittleEndian),
		})
	}
	return table, misplaced(table.Partitions, 2, d.size/sectorSize)
}

// misplaced says which partition leaves the disk or overlaps another, if one does.
func misplaced(partitions []Partition, first, end int64) string {
	for i, p := range partitions {
		if p.Start < first || p.Sectors <= 0 || p.Sectors > end-p.Start {
			return fmt.Sprintf("partition %d does not fit the device, which may have been cut short", p.Number)
		}
		for _, q := range partitions[:i] {
			if p.Start < q.Start+q.Sectors && q.Start < p.Start+p.Sectors {
				return fmt.Sprintf("partitions %d and %d overlap", q.Number, p.Number)
			}
		}
	}
	return ""
}
