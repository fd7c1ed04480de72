package bake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/bytesize"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/sandbox"
)

const (
	raw   = "raw"
	qcow2 = "qcow2"
)

var errNoQEMUImg = errors.New("a qcow2 image needs qemu-img, which is in the package qemu-utils, or qemu-img")

// ParseSize reads a size such as 20G. As for qemu-img, its units are binary.
func ParseSize(text string) (int64, error) {
	match := regexp.MustCompile(`^(\d{1,7}(?:\.\d+)?) ?([MGT])(?:I?B)?$`).FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match != nil {
		number, _ := strconv.ParseFloat(match[1], 64) // the pattern has checked it
		if mebibytes := int64(number * float64(int64(1)<<(10*strings.Index("MGT", match[2])))); mebibytes > 0 && mebibytes <= 64<<20 {
			return mebibytes << 20, nil
		}
	}
	return 0, fmt.Errorf("%q is not a size from 1M to 64T; write it as in 20G", text)
}

func formatOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	magic := make([]byte, 4)
	if _, err := file.ReadAt(magic, 0); err != nil {
		return "", fmt.Errorf("%s is not a disk image: %w", path, err)
	}
	switch string(magic) {
	case "QFI\xfb":
		return qcow2, nil
	case "\xfd7zX", "\x28\xb5\x2f\xfd", "\x1f\x8b\x08\x00", "\x1f\x8b\x08\x08":
		return "", fmt.Errorf("%s is compressed; unpack it first", path)
	}
	return raw, nil
}

// WithRaw calls f with the path of a raw image. For a qcow2 image that is a copy without
// a name, which goes once nothing has it open.
func WithRaw(ctx context.Context, path string, f func(raw string) error) error {
	switch format, err := formatOf(path); {
	case err != nil:
		return err
	case format == raw:
		return f(path)
	case !host.HasTool("qemu-img"):
		return errNoQEMUImg
	}
	file, err := os.OpenFile(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a directory on a local disk", err)
	}
	defer file.Close()
	if err := convert(ctx, path, qcow2, file, raw); err != nil {
		return fmt.Errorf("cannot make a raw copy of %s: %w", path, err)
	}
	if err := f(sandbox.PathOf(file)); err != nil {
		return fmt.Errorf("in the raw copy of %s: %w", path, err)
	}
	return nil
}

// outputFormat goes by the name where that is plain: vendors call either format .img.
func outputFormat(path, inputFormat string) string {
	if extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")); extension == raw || extension == qcow2 {
		return extension
	}
	return inputFormat
}

// Image bakes a copy of a raw or qcow2 image, which grows to size unless that is 0. The
// output has no name until it is whole, so nothing is left however the program ends.
func Image(ctx context.Context, input, output string, size int64, options Options) error {
	from, err := formatOf(input)
	if err != nil {
		return err
	}
	to := outputFormat(output, from)
	if _, err := os.Lstat(output); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists already; remove it, or give another --output", output)
	} else if (from == qcow2 || to == qcow2) && !host.HasTool("qemu-img") {
		return errNoQEMUImg
	}
	err = options.bakeImage(ctx, input, from, output, to, size)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = errInterrupted
	}
	return fmt.Errorf("%w; %s is not written", err, output)
}

func (o Options) bakeImage(ctx context.Context, input, from, output, to string, size int64) error {
	result, err := unnamedFile(output)
	if err != nil {
		return err
	}
	defer result.Close()
	if err := o.timed("copying "+input, func() error { return convert(ctx, input, from, result, raw) }); err != nil {
		return err
	}
	if err := o.bakeRaw(ctx, result, size); err != nil {
		return err
	}
	if to == qcow2 {
		baked := result
		if result, err = unnamedFile(output); err != nil {
			return err
		}
		defer result.Close()
		if err := o.timed("writing "+output, func() error { return convert(ctx, sandbox.PathOf(baked), raw, result, qcow2) }); err != nil {
			return err
		}
	}
	if err := errors.Join(result.Sync(), ctx.Err()); err != nil {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, sandbox.PathOf(result), unix.AT_FDCWD, output, unix.AT_SYMLINK_FOLLOW)
}

func (o Options) bakeRaw(ctx context.Context, file *os.File, size int64) error {
	info, err := file.Stat()
	switch {
	case err != nil:
		return err
	case size == info.Size():
		size = 0
	case size > info.Size():
		o.say("growing the disk from %s to %s", bytesize.Text(info.Size()), bytesize.Text(size))
	case size > 0:
		return fmt.Errorf("the image has %s already, and --size cannot shrink it", bytesize.Text(info.Size()))
	}
	stage, err := sandbox.StageImage(ctx, file, size)
	if err != nil {
		return err
	}
	defer stage.Close()
	if err := o.bakeIn(ctx, stage); err != nil {
		return err
	}
	if err = o.commit(ctx, stage); errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the changes do not fit in the image's %s; give a larger --size", bytesize.Text(max(size, info.Size())))
	}
	return err
}

func unnamedFile(beside string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Dir(beside), os.O_RDWR|unix.O_TMPFILE, 0o644)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, fmt.Errorf("%w; give an --output on a local disk", err)
	}
	return file, err
}

func convert(ctx context.Context, input, from string, output *os.File, to string) error {
	// Absolute, or qemu-img would take what comes before a colon for a protocol.
	input, err := filepath.Abs(input)
	if err != nil {
		return err
	}
	if from == raw && to == raw {
		return host.Run(ctx, "cp", "--sparse=always", input, sandbox.PathOf(output))
	}
	return host.Run(ctx, "qemu-img", "convert", "-f", from, "-O", to, input, sandbox.PathOf(output))
}
