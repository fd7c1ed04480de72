package mount

import (
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/mount/internal/probe"
)

// Consent says what Format and Partition may write over, besides a blank device.
// The zero value allows nothing.
type Consent struct {
	// Random lets uniformly random bytes count as blank. Some encrypted cloud disks
	// read so when new, but so does headerless encryption.
	Random bool
	// Overwrite destroys what is there, unless it carries the mark of Protect.
	Overwrite bool
	// Cautious makes Overwrite also spare whatever could hide that mark: a damaged
	// filesystem, LUKS, LVM, RAID.
	Cautious bool
	// Factory gives up a local disk that is as Azure hands it over: one NTFS, with no
	// file but the warning that it is temporary.
	Factory bool
}

type verdict int

const (
	refuse  verdict = iota // unknown content: an error
	keep                   // sound content: left as it is
	write                  // nothing to lose
	destroy                // data that the caller has agreed to lose
)

// decide is the only place that allows a device to be written over.
func decide(found probe.Result, consent Consent) verdict {
	switch {
	case found.Doubt == probe.Unreadable:
		return refuse
	case found.Content == probe.Blank, found.Doubt == probe.Unfinished:
		return write
	case found.Doubt == probe.Random && consent.Random:
		return write
	case consent.Overwrite:
		return destroy
	case found.Doubt != 0:
		return refuse
	default:
		return keep
	}
}

// refusal explains unknown content, and says what to run.
func refusal(path string, found probe.Result) *Error {
	var cure string
	switch found.Doubt {
	case probe.Unreadable:
		return failure(UnknownContent, "%s gives %s, and was left untouched; see dmesg, and the disk's health at its provider", path, found.Detail)
	case probe.Unfinished:
		return failure(NoFilesystem, "%s holds %s; it is redone once a format is configured", path, found.Detail)
	case probe.Random:
		cure = "that is either a new encrypted cloud disk, for which set landfall.random_is_blank: true, or encrypted data"
	case probe.Conflicting:
		cure = fmt.Sprintf("list them with `wipefs %s`, and remove the stale one with its --offset", path)
	default:
		cure = fmt.Sprintf("examine it with `%s %s`", examiner(found.Type), path)
		if repairer, repairs := strings.CutSuffix(examiner(found.Type), " -n"); repairs {
			cure += fmt.Sprintf(", and after a snapshot repair it with `%s %s`", repairer, path)
		}
	}
	refused := failure(UnknownContent, "%s holds %s, and was left untouched; %s. If it holds nothing of value, `blkdiscard -z %s` makes it blank",
		path, found.Detail, cure, path)
	refused.Random = found.Doubt == probe.Random
	return refused
}

func examiner(kind string) string {
	switch {
	case strings.HasPrefix(kind, "ext"):
		return "e2fsck -n"
	case kind == "xfs":
		return "xfs_repair -n"
	case kind == "btrfs":
		return "btrfs check"
	case kind == "gpt", kind == "dos":
		return "sfdisk --verify"
	case kind == "":
		return "file -s"
	default:
		return "fsck -n"
	}
}
