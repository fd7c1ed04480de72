package mount

import (
	"cmp"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// examineUncached probes the medium itself. The kernel may keep zeros in its cache
// from before another machine wrote to the disk, so a write rests on this alone.
func examineUncached(d blockdev.Device, look prober) (found probe.Result, err error) {
	err = readUncached(d, func(r io.ReaderAt) { found = look(r, d.Size) })
	return found, err
}

func readUncached(d blockdev.Device, read func(io.ReaderAt)) error {
	file, err := openDevice(d, os.O_RDONLY|unix.O_DIRECT)
	if err != nil {
		return err
	}
	defer file.Close()
	// O_DIRECT needs memory that starts on a page.
	const readers, each = 8, mebibyte / 4
	memory, err := unix.Mmap(-1, 0, readers*each, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(memory) }()
	buffers := make(chan []byte, readers)
	for buffer := range slices.Chunk(memory, each) {
		buffers <- buffer
	}
	read(sectorReader{file, d.SectorSize(), buffers})
	return nil
}

// sectorReader reads any range from a file that gives only whole sectors.
type sectorReader struct {
	file       *os.File
	sectorSize int64
	buffers    chan []byte
}

func (r sectorReader) ReadAt(p []byte, offset int64) (n int, err error) {
	buffer := <-r.buffers
	defer func() { r.buffers <- buffer }()
	for n < len(p) {
		at := offset + int64(n)
		skip := at % r.sectorSize
		length := min((skip+int64(len(p)-n)+r.sectorSize-1)&^(r.sectorSize-1), int64(len(buffer)))
		got, err := r.file.ReadAt(buffer[:length], at-skip)
		if int64(got) < length {
			return n, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		n += copy(p[n:], buffer[skip:length])
	}
	return n, nil
}
