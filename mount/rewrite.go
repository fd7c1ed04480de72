package mount

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/blockdev"
	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// rewrite is the one path on which a device gets new content. It returns false,
// and no error, when sound content is to be kept.
//
// An intent goes on the device first and comes off last, so that a power cut at
// any moment leaves either the finished content or one that the prober knows as
// ours. extents are the devices that create makes inside this one, if any.
func (l *locked) rewrite(ctx context.Context, d blockdev.Device, found probe.Result, consent Consent,
	extents []blockdev.Extent, create func(uuid string) error,
) (bool, error) {
	switch decide(found, consent) {
	case refuse:
		return false, refusal(d.Path, found)
	case keep:
		return false, nil
	case destroy:
		if err := l.checkUnprotected(d, found, consent.Cautious); err != nil {
			return false, err
		}
	case write:
	}
	uuid := newUUID()
	if err := l.prepare(ctx, d, found, uuid, extents); err != nil {
		return false, err
	}
	if err := create(uuid); err != nil {
		// Unless the tool wrote nothing, the intent stays for the next attempt.
		if after, _ := examine(d); after.Content == probe.Blank {
			err = errors.Join(err, l.dropIntent(d))
		}
		return false, failure(FormatFailed, "cannot set up %s: %v", d.Path, err)
	}
	return true, l.dropIntent(d)
}

// prepare leaves the device blank but for the intent.
func (l *locked) prepare(ctx context.Context, d blockdev.Device, found probe.Result, uuid string, extents []blockdev.Extent) error {
	if d.ReadOnly() {
		return failure(FormatFailed, "cannot set up %s: it is attached read-only", d.Path)
	}
	if err := checkNoWriter(d); err != nil {
		return err
	}
	file, done, err := openToWrite(d, os.O_RDWR|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer done()
	if err := l.checkIdentity(); err != nil {
		return err
	}
	// mkfs run by someone else takes no lock, and may have come and gone since the probe.
	now, err := examineUncached(d, probe.Recheck)
	if err != nil {
		return err
	}
	if !isStill(now, found) {
		return failure(Busy, "%s changed while it was being examined", d.Path)
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := d.DropPartitions(l.file); err != nil {
		return failure(Busy, "%v", err)
	}

	l.written = true
	if err := announce(file, d.Size, found, uuid, extents); err != nil {
		return failure(FormatFailed, "cannot set up %s: %v", d.Path, err)
	}
	return nil
}

// isStill reports whether a recheck agrees with a probe, which may have found data
// between the ends that the recheck reads.
func isStill(now, found probe.Result) bool {
	bare := now.Content == probe.Blank || now.Doubt == probe.Random
	return now.Content == found.Content && now.Doubt == found.Doubt && now.UUID == found.UUID ||
		bare && (found.Doubt == probe.Unrecognised || found.Doubt == probe.Unfinished)
}

// medium is an open device.
type medium interface {
	io.WriterAt
	Sync() error
}

// announce writes the intent, and erases what was found.
func announce(file medium, size int64, found probe.Result, uuid string, extents []blockdev.Extent) error {
	intentAt := probe.IntentOffset(size)
	extents = append([]blockdev.Extent{{Size: size}}, extents...)
	// Only the old intent shows that the remains are ours, so they go before it does.
	if found.Doubt == probe.Unfinished {
		if err := erase(file, extents, intentAt); err != nil {
			return err
		}
		return writeThrough(file, probe.Intent(uuid), intentAt)
	}
	if err := writeThrough(file, probe.Intent(uuid), intentAt); err != nil || found.Content == probe.Blank {
		return err
	}
	return erase(file, extents, intentAt)
}

// erase zeroes whatever would keep the extents from being proved blank, around the intent.
func erase(file medium, extents []blockdev.Extent, intentAt int64) error {
	zeros := make([]byte, 256<<10)
	// The first page goes alone: once it is zero, the prober knows the rest as ours.
	if err := writeThrough(file, zeros[:probe.IntentSize], 0); err != nil {
		return err
	}
	zero := func(from, to int64) error {
		for ; from < to; from += int64(len(zeros)) {
			if _, err := file.WriteAt(zeros[:min(int64(len(zeros)), to-from)], from); err != nil {
				return err
			}
		}
		return nil
	}
	for _, e := range extents {
		for _, region := range probe.Regions(e.Size) {
			from, to := e.Start+region.Offset, e.Start+region.Offset+region.Size
			if err := errors.Join(zero(from, min(to, intentAt)), zero(max(from, intentAt+probe.IntentSize), to)); err != nil {
				return err
			}
		}
	}
	return file.Sync()
}

// dropIntent takes an intent off a device whose content is complete. One left by
// a power cut must go before the device holds data: together with later damage,
// it would look like an unfinished format.
func (l *locked) dropIntent(d blockdev.Device) error {
	if !hasIntent(d) || claimed(d) {
		return nil
	}
	return l.dropIntentWith(d, os.O_RDWR|unix.O_EXCL)
}

func hasIntent(d blockdev.Device) bool {
	file, size, err := open(d.Path)
	if err != nil {
		return false
	}
	defer file.Close()
	return probe.HasIntent(file, size)
}

func (l *locked) dropIntentWith(d blockdev.Device, flags int) error {
	// Where the exact bytes are still in place, nothing has put data there.
	if !hasIntent(d) || d.ReadOnly() {
		return nil
	}
	file, done, err := openToWrite(d, flags)
	if err != nil {
		return err
	}
	defer done()
	l.written = true
	// What the tool wrote must be on the medium before the intent is not. And the page
	// may be cached from before something on top of the device wrote data there.
	_ = unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	if err := file.Sync(); err != nil || !probe.HasIntent(file, d.Size) {
		return err
	}
	return writeThrough(file, make([]byte, probe.IntentSize), probe.IntentOffset(d.Size))
}

func writeThrough(file medium, data []byte, offset int64) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return file.Sync()
}

func newUUID() string {
	var u [16]byte
	rand.Read(u[:])
	u[6], u[8] = u[6]&0x0f|0x40, u[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}
