package bootstrap

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// A journal is lines of text, each behind its own CRC-32. The first gives the
// format's version and the number of records; each other is one record in JSON.
// A journal is replaced whole, never appended to, so any line that is missing or
// wrong is damage, and every line that is intact is current.
const (
	formatVersion = 1
	headerFormat  = "landfall-journal %d records %d"
)

func seal(line []byte) []byte {
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(line), line)
}

func unseal(line []byte) (content []byte, intact bool) {
	const prefix = len("00000000 ")
	if len(line) <= prefix {
		return nil, false
	}
	content = line[prefix : len(line)-1]
	return content, bytes.Equal(seal(content), line)
}

func encodeRecord(r record) ([]byte, error) {
	line, err := json.Marshal(r)
	return seal(line), err
}

func encodeJournal(lines [][]byte) []byte {
	header := seal(fmt.Appendf(nil, headerFormat, formatVersion, len(lines)))
	return bytes.Join(append([][]byte{header}, lines...), nil)
}

// decodeJournal returns the records that are intact, and whether those are all.
func decodeJournal(data []byte) (records []record, whole bool, err error) {
	promised, broken := -1, 0
	for line := range bytes.Lines(data) {
		content, intact := unseal(line)
		var r record
		switch {
		case !intact:
			broken++
		case json.Unmarshal(content, &r) == nil:
			records = append(records, r)
		default:
			var version int
			_, _ = fmt.Sscanf(string(content), headerFormat, &version, &promised)
			if version > formatVersion {
				return nil, false, fmt.Errorf("it has format %d, from a later release of Landfall; install that release", version)
			}
		}
	}
	return records, broken == 0 && len(records) == promised, nil
}
