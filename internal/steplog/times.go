package steplog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"time"
)

// Beside each log is the time of each write, so that the log stays plain text. An
// entry is two numbers of 64 bits: the log's size before the write, and Unix nanoseconds.
const (
	timesSuffix = ".times"
	entrySize   = 16
	stampLayout = "2006-01-02T15:04:05.000Z "
)

// noteTime returns the size of the file of times.
func noteTime(log string, offset int64, now time.Time) int64 {
	flags := appendFlags
	if offset == 0 {
		flags |= os.O_TRUNC // its log has been deleted
	}
	file, err := os.OpenFile(log+timesSuffix, flags, 0o600)
	if err != nil {
		return 0
	}
	defer file.Close()
	_ = binary.Write(file, binary.BigEndian, [2]int64{offset, now.UnixNano()})
	size, _ := file.Seek(0, io.SeekCurrent)
	return size
}

// stamper puts before each line of a log the time at which it was begun.
type stamper struct {
	to      io.Writer
	midLine bool

	file   *os.File
	times  *bufio.Reader
	offset int64
	at     time.Time
}

// begin says that what follows is another log file from its start.
func (s *stamper) begin(log string) {
	s.close()
	s.file, _ = os.Open(log + timesSuffix) // without it, the lines get no time
	s.times, s.offset, s.at = bufio.NewReader(s.file), 0, time.Time{}
}

func (s *stamper) close() { _ = s.file.Close() }

func (s *stamper) Write(p []byte) (int, error) {
	var text []byte
	for line := range bytes.Lines(p) {
		for {
			entry, err := s.times.Peek(entrySize)
			if err != nil || int64(binary.BigEndian.Uint64(entry)) > s.offset {
				break
			}
			s.at = time.Unix(0, int64(binary.BigEndian.Uint64(entry[8:])))
			_, _ = s.times.Discard(entrySize)
		}
		if !s.midLine && !s.at.IsZero() {
			text = s.at.UTC().AppendFormat(text, stampLayout)
		}
		text, s.offset, s.midLine = append(text, line...), s.offset+int64(len(line)), line[len(line)-1] != '\n'
	}
	_, err := s.to.Write(text)
	return len(p), err
}
