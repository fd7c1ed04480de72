package volumes

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A volume is nearly full with less than lowShare free, and stays so until it has
// enoughShare, so that a warning does not come and go with each file.
const (
	lowShare, enoughShare = 0.05, 0.07
	// plenty is enough on any disk.
	plenty = 20 << 30
)

// usage is what an ordinary user can still have of a filesystem.
type usage struct{ size, free, inodes, freeInodes uint64 }

func usageOf(path string) (usage, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil || stat.Flags&unix.ST_RDONLY != 0 {
		return usage{}, err
	}
	block := uint64(stat.Bsize)
	return usage{(stat.Blocks - stat.Bfree + stat.Bavail) * block, stat.Bavail * block, stat.Files, stat.Ffree}, nil
}

// scarce returns what is running out, or "". was is its last answer.
func (u usage) scarce(was string) string {
	share := lowShare
	if was != "" {
		share = enoughShare
	}
	switch {
	case float64(u.free) < share*float64(u.size) && u.free < plenty:
		return "space"
	case float64(u.freeInodes) < share*float64(u.inodes):
		return "inodes"
	}
	return ""
}

func (w *worker) watchSpace() {
	u, err := w.system.usage(w.Path)
	if err != nil || slices.Contains(w.Options, "ro") {
		return
	}
	if w.scarce = u.scarce(w.scarce); w.scarce == "" {
		w.resolve(spaceTopic(w.volume))
		return
	}
	w.warnAbout(spaceTopic(w.volume), codeFull, "volume %s at %s is nearly out of %s; remove files, or enlarge its disk", w.Name, w.Path, w.scarce)
}

func spaceTopic(v *volume) string { return "space on " + v.Path }
