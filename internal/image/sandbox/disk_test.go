package sandbox

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/busy"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

func TestScratchDisksHaveBackingFilesOfDifferentNames(t *testing.T) {
	need.Root(t)
	names := map[string]bool{}
	for range 2 {
		disk, err := NewDisk(1 << 20)
		if err != nil {
			t.Fatal(err)
		}
		defer disk.Close()
		name, err := os.ReadFile("/sys/block/" + filepath.Base(disk.device.Name()) + "/loop/backing_file")
		if err != nil {
			t.Fatal(err)
		}
		names[string(name)] = true
	}
	if len(names) != 2 {
		t.Errorf("the names are %v", names)
	}
}

func TestADiskIsFreeOnceItHasBeenWrittenBesideStartingPrograms(t *testing.T) {
	need.Root(t)
	disk, err := NewDisk(16 << 20)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	if err := disk.Format(t.Context(), 0, "ext4"); err != nil {
		t.Fatal(err)
	}
	busy.StartingPrograms(t)
	for range 30 {
		if err := WithMounted(t.Context(), disk.Device(), func(dir string) error { return os.WriteFile(dir+"/file", nil, 0o600) }); err != nil {
			t.Fatal(err)
		}
		if err := awaitUnused(t.Context(), disk); err != nil {
			t.Fatal(err)
		}
	}
}
