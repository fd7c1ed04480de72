package probe

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// Both formats announce themselves in a run of descriptors from here.
const (
	descriptorsAt  = 32 * kib
	descriptorSize = 2 * kib
	maxDescriptors = 32
)

func iso9660(d *disk) *Signature {
	const primary, last = 1, 255
	for i := range int64(maxDescriptors) {
		b := d.at(descriptorsAt+i*descriptorSize, descriptorSize)
		if !b.has(1, "CD001") || b[0] == last {
			break
		}
		if b[0] != primary {
			continue
		}
		s := &Signature{Content: Filesystem, Type: "iso9660", Offset: descriptorsAt, Label: b.text(40, 32)}
		if s.UUID = isoDate(b[830:846]); s.UUID == "" {
			s.UUID = isoDate(b[813:829])
		}
		return s
	}
	return nil
}

// isoDate spells the time of mastering, which stands in for a UUID.
func isoDate(t block) string {
	if strings.Trim(string(t), "0\x00") == "" {
		return ""
	}
	return fmt.Sprintf("%s-%s-%s-%s-%s-%s-%s", t[:4], t[4:6], t[6:8], t[8:10], t[10:12], t[12:14], t[14:])
}

func udf(d *disk) *Signature {
	if !announcesUDF(d) {
		return nil
	}
	s := &Signature{Content: Filesystem, Type: "udf", Offset: descriptorsAt}
	const anchorSector, primaryVolume, anchorTag, logicalVolume = 256, 1, 2, 6
	for sectorSize := int64(512); sectorSize <= 4*kib; sectorSize *= 2 {
		anchor := d.at(anchorSector*sectorSize, 24)
		if anchor.le16(0) != anchorTag || anchor.le32(12) != anchorSector {
			continue
		}
		for i := range min(int64(anchor.le32(16))/sectorSize, maxDescriptors) {
			b := d.at((int64(anchor.le32(20))+i)*sectorSize, 512)
			switch b.le16(0) {
			case primaryVolume:
				s.UUID = udfUUID(udfString(b[72:200]))
			case logicalVolume:
				s.Label = udfString(b[84:212])
			}
		}
		return s
	}
	s.Damage = "its anchor is missing"
	return s
}

func announcesUDF(d *disk) bool {
	if d.at(descriptorsAt, 8).isZero() {
		return false
	}
	for i := range int64(maxDescriptors) {
		if b := d.at(descriptorsAt+i*descriptorSize, 8); b.has(1, "NSR02") || b.has(1, "NSR03") {
			return true
		}
	}
	return false
}

// udfString reads a field whose first byte gives the width of a character, and
// whose last gives the length.
func udfString(field block) string {
	length := min(int(field[len(field)-1]), len(field)-1) - 1
	if length <= 0 {
		return ""
	}
	if field[0] == 16 {
		return field.utf16(1, length, binary.BigEndian)
	}
	var latin1 []rune
	for _, c := range []byte(field.text(1, length)) {
		latin1 = append(latin1, rune(c))
	}
	return string(latin1)
}

// udfUUID derives a UUID from the volume set's name, as udev's links do.
func udfUUID(set string) string {
	if len(set) < 8 {
		return ""
	}
	padded := (set + strings.Repeat("\x00", 8))[:16]
	switch digits := len(padded) - len(strings.TrimLeft(padded, "0123456789abcdefABCDEF")); {
	case digits == 16:
		return strings.ToLower(padded)
	case digits >= 8:
		return fmt.Sprintf("%s%x", strings.ToLower(padded[:8]), padded[8:12])
	default:
		return fmt.Sprintf("%x", padded[:8])
	}
}
