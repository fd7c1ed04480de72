package mount

import (
	"os"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/busy"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

func TestLookingForAClaimLeavesNoneBesideStartingPrograms(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(mib))
	device, err := find(d.id)
	check(t, err)
	busy.StartingPrograms(t)
	for i := range 200 {
		if claimed(device) {
			t.Fatalf("look %d found the claim of the one before", i)
		}
	}
}

func TestADiskIsFormattedAndMountedBesideStartingPrograms(t *testing.T) {
	blank := testimage.Blank(16 * mib)
	d, path := newDisk(t, "disk", blank), mountPoint(t)
	busy.StartingPrograms(t)
	for range 5 {
		d.load(blank)
		_, made, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4"})
		if err != nil || !made {
			t.Fatalf("made: %v, %v", made, err)
		}
		_, err = Mount(t.Context(), d.id, path, nil)
		check(t, err)
		check(t, Unmount(t.Context(), d.id, path, false))
	}
}

func TestLookingForTheMarkLeavesNothingMountedBesideStartingPrograms(t *testing.T) {
	d := newDisk(t, "disk", testimage.Get(t, "btrfs"))
	device, err := find(d.id)
	check(t, err)
	path := d.mount().Path
	check(t, os.MkdirAll(path+"/a/b", 0o755))
	check(t, Unmount(t.Context(), d.id, path, false))
	busy.StartingPrograms(t)
	for range 30 {
		if marked, err := showsMark(device, "btrfs", ""); marked || err != nil {
			t.Fatalf("marked: %v, %v", marked, err)
		}
	}
}
