package probe

import (
	"bytes"
	"io"
	"slices"
)

// An intent is a page that is written to a device before it is formatted and
// zeroed afterwards. It lives on the device, not in the machine's state, so that
// it holds for the next VM and cannot outlive what it describes.

const (
	intentMagic = "Landfall began to format this device and has not finished. Version 1. UUID "
	uuidLength  = 36
	// IntentSize is the length of an intent.
	IntentSize = page
)

// IntentOffset is a place that mkfs leaves alone: each clears up to 2 MiB of the tail.
func IntentOffset(size int64) int64 {
	return max(size-3*mib, size/2) &^ (page - 1)
}

// Intent returns the page that announces a filesystem or table with this UUID.
func Intent(uuid string) []byte {
	b := make([]byte, IntentSize)
	copy(b, intentMagic+uuid)
	return b
}

// HasIntent reports whether a device carries an intent, exact to the last byte.
func HasIntent(r io.ReaderAt, size int64) bool {
	d := &disk{r: r, size: size}
	return intentUUID(d.at(IntentOffset(size), IntentSize)) != "" && d.err == nil
}

func intentUUID(b block) string {
	if len(b) != IntentSize || !b.has(0, intentMagic) {
		return ""
	}
	uuid := b.text(len(intentMagic), uuidLength)
	if !bytes.Equal(b, Intent(uuid)) {
		return ""
	}
	return uuid
}

// unfinished reports whether the device holds an intent and nothing that the
// format it announces would not have written. Someone may have used the device
// since, without happening to overwrite the intent.
func unfinished(d *disk, primary Result, backups []Signature) bool {
	uuid := intentUUID(d.at(IntentOffset(d.size), IntentSize))
	if uuid == "" || slices.ContainsFunc(backups, func(s Signature) bool { return s.UUID != uuid }) {
		return false
	}
	if primary.Doubt == Damaged {
		return primary.UUID == uuid
	}
	// Every format that mkfs could have finished, and any raw data, starts in here.
	return d.at(0, 2*kib).isZero()
}
