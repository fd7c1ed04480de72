package probe

import (
	"cmp"
	"io"
	"slices"
	"sync"
)

// Region is a range of bytes on a device.
type Region struct{ Offset, Size int64 }

const (
	page = 4 * kib
	// The head takes in the first partition as any tool lays it out, and the data of LUKS,
	// LVM and RAID; the tail, GPT's backup and the labels of RAID and ZFS.
	headSize, tailSize = 64*mib + startSize, 2 * mib
	// startSize takes in the first superblock of every known format.
	startSize = 68 * kib
	// Spread samples fall where XFS starts its allocation groups, and catch
	// formats that nothing here knows.
	spreadSamples = 64
	// A sample is read in pieces, several at a time, since a cloud disk is slow to answer each.
	pieceSize, piecesAtOnce = 256 * kib, 8
)

// Regions returns the places that must be zero for a device to be blank, in order.
// They come to about a second of a disk that does 3,000 requests and 125 MB in that time.
func Regions(size int64) []Region {
	var regions []Region
	add := func(offset, length int64) {
		start, end := max(offset, 0)&^(page-1), min((offset+length+page-1)&^(page-1), size)
		if start < end {
			regions = append(regions, Region{start, end - start})
		}
	}
	add(0, headSize)
	add(size-tailSize, tailSize)
	for i := int64(1); i < spreadSamples; i++ {
		add(size/spreadSamples*i-4*page, 12*page)
	}
	for _, offset := range slices.Concat(extBackups(), btrfsBackups(), xfsBackups(size)) {
		add(offset, page)
		add(offset+mib, page) // in a first partition whose table is lost
		add(offset-mib, page) // of a whole disk, on which this partition was then laid
	}
	// Partitions start on a whole MiB, and those for booting end early.
	for offset := int64(64 * mib); offset <= 1200*mib; offset += mib {
		add(offset, 2*page)
	}
	for _, offset := range roundOffsets(size) {
		add(offset, startSize)
		add(offset+mib, startSize) // behind a first partition of that size
	}
	return merged(regions)
}

// roundOffsets returns the places and sizes that people choose for partitions.
func roundOffsets(size int64) []int64 {
	var offsets []int64
	for _, mebibytes := range []int64{100, 128, 200, 250, 256, 300, 500, 512, 1000, 1536, 2000} {
		offsets = append(offsets, mebibytes*mib)
	}
	for gibibytes := int64(1); gibibytes <= 64; gibibytes++ {
		offsets = append(offsets, gibibytes*gib)
	}
	for _, gibibytes := range []int64{80, 100, 128, 150, 200, 250, 256, 300, 400, 500, 512, 1000, 1024, 2048} {
		offsets = append(offsets, gibibytes*gib)
	}
	for _, percent := range []int64{5, 10, 15, 20, 25, 30, 33, 35, 40, 45, 50, 55, 60, 65, 66, 70, 75, 80, 85, 90, 95} {
		offsets = append(offsets, (size*percent/100)&^(mib-1))
	}
	return offsets
}

// ends returns the part of the Regions where someone who has only just begun would have written.
func ends(size int64) []Region {
	head, tail := min(4*mib+startSize, size), max(size-mib, 0)&^(page-1)
	return merged([]Region{{0, head}, {tail, size - tail}})
}

// Unwritten reports whether a device is proved blank from an offset on, but for one
// region, which is counted from there.
func Unwritten(r io.ReaderAt, size, offset int64, except Region) bool {
	if offset <= 0 || offset >= size {
		return false
	}
	d := &disk{r: masked{io.NewSectionReader(r, offset, size-offset), except}, size: size - offset}
	fill, _ := sample(d, Regions(d.size))
	return fill == zeros && d.err == nil
}

// masked reads zeros in one region.
type masked struct {
	io.ReaderAt
	Region
}

func (m masked) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.ReaderAt.ReadAt(p, offset)
	if from, to := max(m.Offset-offset, 0), min(m.Offset+m.Size-offset, int64(n)); from < to {
		clear(p[from:to])
	}
	return n, err
}

func merged(regions []Region) []Region {
	slices.SortFunc(regions, func(a, b Region) int { return cmp.Compare(a.Offset, b.Offset) })
	if len(regions) == 0 {
		return nil
	}
	out := regions[:1]
	for _, r := range regions[1:] {
		if last := &out[len(out)-1]; r.Offset <= last.Offset+last.Size {
			last.Size = max(last.Size, r.Offset+r.Size-last.Offset)
		} else {
			out = append(out, r)
		}
	}
	return out
}

func extBackups() []int64 {
	var offsets []int64
	for _, group := range []int64{1, 3, 5, 7, 9, 25, 27, 49} {
		// A group has eight blocks for each byte of one; with 1 KiB blocks the first is skipped.
		offsets = append(offsets, group*128*mib, group*32*mib, group*8*mib+kib)
	}
	return offsets
}

func btrfsBackups() []int64 { return []int64{64 * mib, 256 * gib} }

// xfsBackups returns where the second allocation group starts if mkfs.xfs chose
// the layout, for this size or for a round one that the disk has since outgrown.
func xfsBackups(size int64) []int64 {
	var offsets []int64
	for groups := int64(2); groups <= 32; groups *= 2 {
		offsets = append(offsets, (size/page+groups-1)/groups*page)
	}
	for _, gibibytes := range []int64{1, 2, 4, 5, 8, 10, 16, 20, 25, 30, 32, 40, 50, 64, 100, 128, 200, 250, 256, 500, 512, 1024} {
		offsets = append(offsets, gibibytes*gib/4)
	}
	return append(offsets, 1024*gib-page)
}

func backupSuperblocks(d *disk) []Signature {
	var found []Signature
	search := func(format func(*disk, int64) *Signature, offsets []int64) {
		for _, offset := range offsets {
			if s := format(d, offset); s != nil && s.Damage != badGeometry && s.Damage != badChecksum {
				found = append(found, *s)
				return
			}
		}
	}
	search(extAt, extBackups())
	search(btrfsAt, btrfsBackups())
	search(xfsAt, xfsBackups(d.size))
	return found
}

type filling int

const (
	zeros filling = iota + 1
	random
	mixed
)

// sample says what fills some regions, and where the first bytes that are not zero lie.
func sample(d *disk, regions []Region) (fill filling, firstByte int64) {
	var pieces []Region
	for _, region := range regions {
		for offset, end := region.Offset, region.Offset+region.Size; offset < end; offset += pieceSize {
			pieces = append(pieces, Region{offset, min(pieceSize, end-offset)})
		}
	}
	buffer := make(block, piecesAtOnce*pieceSize)
	for batch := range slices.Chunk(pieces, piecesAtOnce) {
		var readers [piecesAtOnce]disk
		var reading sync.WaitGroup
		for i, piece := range batch {
			readers[i] = *d
			reading.Go(func() { readers[i].fill(buffer[i*pieceSize:][:piece.Size], piece.Offset) })
		}
		reading.Wait()
		for i, piece := range batch {
			if d.err = readers[i].err; d.err != nil {
				return mixed, piece.Offset
			}
			for at := int64(0); at < piece.Size; at += page {
				b := buffer[i*pieceSize:][at:min(at+page, piece.Size)]
				if piece.Offset+at == IntentOffset(d.size) && intentUUID(b) != "" {
					continue
				}
				switch kind := fillingOf(b); {
				case fill == 0 && kind != mixed:
					fill = kind
				case fill == random && kind != random:
					return mixed, 0
				case fill != kind:
					return mixed, piece.Offset + at
				}
			}
		}
	}
	return fill, 0
}

// fillingOf applies Pearson's test to a page's byte values. Noise falls outside
// the bounds less than once in 10^10 pages; a counting pattern is too even to pass.
func fillingOf(b block) filling {
	if b.isZero() {
		return zeros
	}
	var counts [256]float64
	for _, c := range b {
		counts[c]++
	}
	expected, chiSquared := float64(len(b))/256, 0.0
	for _, count := range counts {
		chiSquared += (count - expected) * (count - expected) / expected
	}
	if len(b) >= 512 && chiSquared > 120 && chiSquared < 460 {
		return random
	}
	return mixed
}
