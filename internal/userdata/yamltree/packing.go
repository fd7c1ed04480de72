package yamltree

import (
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"unicode"
)

// ErrTooLarge means that data unpacks to more than its limit.
var ErrTooLarge = errors.New("over 16 MiB unpacked")

// IsGzip reports whether data starts as gzip does.
func IsGzip(data string) bool { return strings.HasPrefix(data, "\x1f\x8b") }

// Gunzip unpacks at most limit bytes. With an error it returns what it had
// unpacked so far, which counts against the caller's limit all the same.
func Gunzip(data string, limit int) (string, error) {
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
			return out.String(), err
		}
		if out.Len() > limit {
			return out.String(), ErrTooLarge
		}
		if !IsGzip(data[len(data)-source.Len():]) {
			return out.String(), nil
		}
		if err := reader.Reset(source); err != nil {
			return out.String(), err
		}
	}
}

// DecodeBase64 allows white space anywhere, and missing padding.
func DecodeBase64(text string) (string, error) {
	text = strings.TrimRight(strings.Map(func(c rune) rune {
		if unicode.IsSpace(c) {
			return -1
		}
		return c
	}, text), "=")
	data, err := base64.RawStdEncoding.DecodeString(text)
	return string(data), err
}

// DecodeLooseBase64 also skips stray characters, as cloud-init does, provided
// that what remains is whole. It warns of them.
func DecodeLooseBase64(text string, r *Report, at Place) (string, error) {
	data, err := DecodeBase64(text)
	if err == nil {
		return data, nil
	}
	loose, err := base64.StdEncoding.DecodeString(strings.Map(func(c rune) rune {
		if IsAlphanumeric(c) || strings.ContainsRune("+/=", c) {
			return c
		}
		return -1
	}, text))
	if err == nil {
		r.Warnf(at, CodeEncoding, "has characters that are not base64; they are skipped, as in cloud-init")
	}
	return string(loose), err
}

// IsAlphanumeric reports whether c is an ASCII letter or digit.
func IsAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
