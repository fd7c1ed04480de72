// Package steplog owns the files that hold what steps print: their names, their
// cap, and reading them back.
package steplog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// Limit is the size at which a log is moved aside, replacing the one moved
	// before. So a log keeps its last Limit bytes at least, and about twice that at most.
	Limit = 4 << 20

	appendFlags = os.O_WRONLY | os.O_APPEND | os.O_CREATE | syscall.O_NOCTTY
	divider     = "--- landfall: "
	tailBytes   = 2048
	tailLines   = 10
	followEvery = 100 * time.Millisecond
)

// File is the path of a log. It is opened for each write, so that any number of
// processes can share it, and deleting it or its directory does no harm.
type File string

// For returns the log of a step.
func For(dir, step string) File {
	name := url.PathEscape(step)
	if len(name) > 200 {
		name = fmt.Sprintf("%s-%.8x", name[:180], sha256.Sum256([]byte(step)))
	}
	return File(filepath.Join(dir, name+".log"))
}

// Write appends to the log. It never fails: a full disk must not stop a step that
// would otherwise work.
func (f File) Write(p []byte) (int, error) {
	file, err := os.OpenFile(string(f), appendFlags, 0o600)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(filepath.Dir(string(f)), 0o700) == nil {
		file, err = os.OpenFile(string(f), appendFlags, 0o600)
	}
	if err != nil {
		return len(p), nil
	}
	defer file.Close()
	var size int64
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = max(info.Size()+int64(len(p)), noteTime(string(f), info.Size(), time.Now()))
	}
	if _, _ = file.Write(p); size >= Limit {
		_ = os.Rename(string(f)+timesSuffix, f.older()+timesSuffix)
		_ = os.Rename(string(f), f.older())
	}
	return len(p), nil
}

func (f File) older() string { return string(f) + ".1" }

// Divide marks the start of a new attempt, if the log holds an earlier one.
func (f File) Divide(now time.Time) {
	if last := f.last(1); len(last) > 0 {
		if last[0] != '\n' {
			_, _ = f.Write([]byte("\n"))
		}
		_, _ = fmt.Fprintf(f, "%srunning again at %s\n", divider, now.UTC().Format(time.RFC3339))
	}
}

// Tail returns the last lines of the last attempt.
func (f File) Tail() []string { return lastLines(f.last(tailBytes)) }

// TailBuffer is a writer that keeps only enough for Tail, for output that has no log.
type TailBuffer struct{ data []byte }

func (b *TailBuffer) Write(p []byte) (int, error) {
	b.data = append(b.data, p[max(0, len(p)-tailBytes):]...)
	b.data = b.data[max(0, len(b.data)-tailBytes):]
	return len(p), nil
}

// Tail returns the last lines written.
func (b *TailBuffer) Tail() []string { return lastLines(b.data) }

func lastLines(data []byte) []string {
	var lines []string
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, []byte(divider)) {
			lines = nil
			continue
		}
		lines = append(lines, strings.TrimRight(string(line), "\r\n"))
	}
	return lines[max(0, len(lines)-tailLines):]
}

func (f File) last(size int) []byte {
	var data []byte
	for _, path := range []string{string(f), f.older()} {
		data = append(lastOf(path, size-len(data)), data...)
	}
	return data
}

func lastOf(path string, size int) []byte {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	end, _ := file.Seek(0, io.SeekEnd)
	data := make([]byte, size)
	n, _ := file.ReadAt(data, max(0, end-int64(size)))
	return data[:n]
}

// Copy writes the log to w. It then goes on with what is added, for as long as
// more returns true.
func (f File) Copy(ctx context.Context, w io.Writer, more func() bool) error {
	return f.copy(ctx, w, more, func(string) {})
}

// CopyTimed is Copy with the time before each line.
func (f File) CopyTimed(ctx context.Context, w io.Writer, more func() bool) error {
	stamped := &stamper{to: w}
	defer stamped.close()
	return f.copy(ctx, stamped, more, stamped.begin)
}

func (f File) copy(ctx context.Context, w io.Writer, more func() bool, begin func(path string)) error {
	if older, err := os.Open(f.older()); err == nil {
		begin(f.older())
		_, err = io.Copy(w, older)
		if err := errors.Join(err, older.Close()); err != nil {
			return err
		}
	}
	var file *os.File
	defer func() { _ = file.Close() }()
	for {
		// Both are asked before the read, so that nothing written meanwhile is missed.
		again, replaced := more(), !f.is(file)
		if file != nil {
			if _, err := io.Copy(w, file); err != nil {
				return err
			}
		}
		if replaced {
			_ = file.Close()
			var err error
			if file, err = os.Open(string(f)); err == nil {
				begin(string(f))
				continue
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if !again {
			return nil
		}
		select {
		case <-time.After(followEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (f File) is(file *os.File) bool {
	open, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(string(f))
	return err == nil && os.SameFile(open, named)
}
