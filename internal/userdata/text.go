package userdata

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the most that user-data may come to, unpacked and with its includes.
const MaxSize = 16 << 20

var errTooLarge = errors.New("over 16 MiB unpacked")

// What word processors and web pages put in place of plain characters.
const (
	byteOrderMark       = "\ufeff"
	noBreakSpace        = "\u00a0"
	noBreakSpaceMessage = "this line has a no-break space (U+00A0), which YAML does not take for a space; retype the spaces"
	curlyQuotes         = "“”‘’„"
	curlyQuotesMessage  = "curly quotes are part of the text and quote nothing; use \" or '"
)

// hasStrayNoBreakSpace reports one that stands where YAML's own space was meant:
// as indentation, after a list's dash, or after a key.
func hasStrayNoBreakSpace(text string) bool {
	before, _, found := strings.Cut(text, noBreakSpace)
	return found && (before == "" || before == "-" || strings.HasSuffix(before, ":") && !strings.Contains(before, " "))
}

// cleanText undoes what editors do to a file: UTF-16 or UTF-32, a byte-order
// mark, and other line ends. Only a file whose first line ends in CR has its
// line ends changed, so a script with a binary tail stays whole.
func cleanText(text string) string {
	text = strings.TrimLeft(toUTF8(text), byteOrderMark)
	end := strings.IndexAny(text, "\r\n")
	switch {
	case end < 0 || text[end] == '\n':
		return text
	case !strings.Contains(text, "\n"):
		return strings.ReplaceAll(text, "\r", "\n")
	}
	// Converting to CRLF twice leaves two CRs.
	return strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n").Replace(text)
}

// toUTF8 relies on every format starting with a byte-order mark or with ASCII.
func toUTF8(text string) string {
	if len(text) < 4 {
		return text
	}
	switch head := text[:4]; {
	case head == "\xff\xfe\x00\x00":
		return fromUTF32([]byte(text), binary.LittleEndian)
	case head == "\x00\x00\xfe\xff":
		return fromUTF32([]byte(text), binary.BigEndian)
	case head[:2] == "\xff\xfe", head[0] != 0 && head[1] == 0 && head[2] != 0 && head[3] == 0:
		return fromUTF16([]byte(text), binary.LittleEndian)
	case head[:2] == "\xfe\xff", head[0] == 0 && head[1] != 0 && head[2] == 0 && head[3] != 0:
		return fromUTF16([]byte(text), binary.BigEndian)
	}
	return text
}

func fromUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func fromUTF32(data []byte, order binary.ByteOrder) string {
	runes := make([]rune, len(data)/4)
	for i := range runes {
		runes[i] = rune(order.Uint32(data[4*i:]))
	}
	return string(runes)
}

func firstInvalidLine(text string) int {
	number := 1
	for line := range strings.Lines(text) {
		if !utf8.ValidString(line) {
			break
		}
		number++
	}
	return number
}

// Unpack returns user-data as it is, or unpacked if it is gzip.
func Unpack(data []byte) string {
	if text, err := gunzip(string(data), MaxSize); err == nil {
		return text
	}
	return string(data)
}

func isGzip(data string) bool { return strings.HasPrefix(data, "\x1f\x8b") }

// gunzip unpacks at most limit bytes.
func gunzip(data string, limit int) (string, error) {
	source := strings.NewReader(data)
	reader, err := gzip.NewReader(source)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	for {
		// One member at a time, so that a newline or padding after the last does no harm.
		reader.Multistream(false)
		if _, err := io.Copy(&out, io.LimitReader(reader, int64(limit-out.Len())+1)); err != nil {
			return "", err
		}
		if out.Len() > limit {
			return "", errTooLarge
		}
		if !isGzip(data[len(data)-source.Len():]) {
			return out.String(), nil
		}
		if err := reader.Reset(source); err != nil {
			return "", err
		}
	}
}

// decodeBase64 allows white space anywhere, and missing padding.
func decodeBase64(text string) (string, error) {
	text = strings.TrimRight(strings.Join(strings.Fields(text), ""), "=")
	data, err := base64.RawStdEncoding.DecodeString(text)
	return string(data), err
}

// decodeLooseBase64 also skips stray characters, as cloud-init does, provided
// that what remains is whole. It warns of them.
func decodeLooseBase64(text string, r *report, at place) (string, error) {
	data, err := decodeBase64(text)
	if err == nil {
		return data, nil
	}
	loose, err := base64.StdEncoding.DecodeString(strings.Map(func(c rune) rune {
		if isAlphanumeric(c) || strings.ContainsRune("+/=", c) {
			return c
		}
		return -1
	}, text))
	if err == nil {
		r.warnf(at, codeEncoding, "has characters that are not base64; they are skipped, as in cloud-init")
	}
	return string(loose), err
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
