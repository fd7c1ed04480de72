package probe

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math/bits"
	"strings"
	"unicode/utf16"
)

const (
	kib = 1 << 10
	mib = 1 << 20
	gib = 1 << 30
)

// disk reads a device and remembers the first failure, so that no format can
// take an unreadable place for an empty one.
type disk struct {
	r    io.ReaderAt
	size int64
	err  error
}

// at returns n bytes. What lies outside the device, or follows a failure, is zero.
func (d *disk) at(offset int64, n int) block {
	b := make(block, n)
	d.fill(b, offset)
	return b
}

func (d *disk) fill(b []byte, offset int64) {
	if d.err != nil || offset < 0 || offset >= d.size {
		return
	}
	b = b[:min(int64(len(b)), d.size-offset)]
	if n, err := d.r.ReadAt(b, offset); n < len(b) {
		d.err = fmt.Errorf("a read error at byte %d: %w", offset+int64(n), err)
	}
}

// span records that a filesystem has count blocks, which must fit the device.
func (d *disk) span(s *Signature, count uint64, blockSize int64) {
	overflow, size := bits.Mul64(count, uint64(blockSize))
	switch {
	case count == 0:
		s.Damage = "its size is zero"
	case overflow != 0 || size > uint64(d.size):
		s.Damage = "it is larger than its device, which may have been cut short"
	default:
		s.Size, s.BlockSize = int64(size), blockSize
	}
}

// block is bytes from a device, with the field types that superblocks use.
type block []byte

func (b block) le16(at int) uint16 { return binary.LittleEndian.Uint16(b[at:]) }
func (b block) le32(at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }
func (b block) le64(at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }
func (b block) be16(at int) uint16 { return binary.BigEndian.Uint16(b[at:]) }
func (b block) be32(at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }
func (b block) be64(at int) uint64 { return binary.BigEndian.Uint64(b[at:]) }

func (b block) has(at int, magic string) bool {
	return bytes.HasPrefix(b[at:], []byte(magic))
}

func (b block) isZero() bool {
	return bytes.Count(b, []byte{0}) == len(b)
}

// text reads a field that is padded with NULs or spaces.
func (b block) text(at, n int) string {
	field, _, _ := bytes.Cut(b[at:at+n], []byte{0})
	return strings.TrimRight(string(field), " ")
}

func (b block) utf16(at, n int, order binary.ByteOrder) string {
	var units []uint16
	for i := at; i+2 <= at+n && order.Uint16(b[i:]) != 0; i += 2 {
		units = append(units, order.Uint16(b[i:]))
	}
	return strings.TrimRight(string(utf16.Decode(units)), " ")
}

func (b block) uuid(at int) string {
	u := b[at : at+16]
	if u.isZero() {
		return ""
	}
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// guid reads a UUID whose first three fields are little-endian.
func (b block) guid(at int) string {
	return fmt.Sprintf("%08x-%04x-%04x-%x-%x", b.le32(at), b.le16(at+4), b.le16(at+6), b[at+8:at+10], b[at+10:at+16])
}

// without returns a copy of b in which the checksum at an offset is zero.
func (b block) without(checksumAt int) block {
	c := bytes.Clone(b)
	clear(c[checksumAt : checksumAt+4])
	return c
}

func crc32c(b []byte) uint32 {
	return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
}

func powerOfTwo(n, least, most int64) bool {
	return n >= least && n <= most && n&(n-1) == 0
}

const (
	badChecksum = "its checksum is wrong"
	badGeometry = "its geometry is impossible"
)
