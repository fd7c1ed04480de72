package mount

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

func TestPartitionThenFormat(t *testing.T) {
	for _, c := range []struct {
		table, want string
		image       *testimage.Image
		consent     Consent
	}{
		{"dos", "2048 32768 82 34816 96256 83", testimage.Blank(64 * mib), Consent{}},
		{"gpt", "2048 32768 0657FD6D-A4AB-43C4-84E5-0933C84B4F4F 34816 94208 0FC63DAF-8483-4772-8E79-3D69D8477DE4",
			testimage.Blank(64*mib).Overlay(0, testimage.Get(t, "ext4")).Overlay(17*mib, testimage.Get(t, "ext3")), Consent{Overwrite: true}},
	} {
		t.Run(c.table, func(t *testing.T) {
			d := newDisk(t, "disk", c.image)
			options := PartitionOptions{Type: c.table, Shares: []Share{{26, "82"}, {74, ""}}, Consent: c.consent}
			if _, made, err := Partition(t.Context(), d.id, options); !made || err != nil {
				t.Fatalf("made: %v, %v", made, err)
			}
			listed, err := exec.Command("sh", "-c", `sfdisk -d "$0" | sed -n 's/.*start=\(.*\), size=\(.*\), type=\([^,]*\).*/\1 \2 \3/p'`, d.path).Output()
			check(t, err)
			if got := strings.Join(strings.Fields(string(listed)), " "); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}

			// What lay there before must not show through, and keep a partition from being blank.
			for _, filesystem := range []FormatOptions{{Type: "swap", AnyPartition: true}, {Type: "ext4", Label: "data", AnyPartition: true}} {
				for _, wantNew := range []bool{true, false} {
					if _, made, err := Format(t.Context(), d.id, filesystem); made != wantNew || err != nil {
						t.Fatalf("%s: made: %v, %v", filesystem.Type, made, err)
					}
				}
			}
			before := d.image()
			for _, options.Shares = range [][]Share{options.Shares, {{Percent: 100}}} {
				if _, made, err := Partition(t.Context(), d.id, options); made || err != nil {
					t.Errorf("made again: %v, %v", made, err)
				}
			}
			options.Type = map[string]string{"dos": "gpt", "gpt": "dos"}[c.table]
			if _, made, err := Partition(t.Context(), d.id, options); made || err != nil {
				t.Errorf("made again as %s: %v, %v", options.Type, made, err)
			}
			d.wantUnchanged(before)
			if m := d.mount(); m.Device != d.path+"p2" {
				t.Errorf("mounted %s", m.Device)
			}
		})
	}
}

func TestASearchOverwritesOnlyWhatItIsToReplace(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(mib))
	options := FormatOptions{Type: "ext4", Label: "new", AnyPartition: true, Replace: "ntfs", Consent: Consent{Overwrite: true}}
	for _, image := range []*testimage.Image{
		testimage.Get(t, "ext4"), testimage.Get(t, "btrfs"), testimage.Get(t, "luks1"), testimage.Get(t, "gpt").Overlay(mib, testimage.Get(t, "ext4")),
	} {
		d.load(image)
		if content, made, err := Format(t.Context(), d.id, options); made || err != nil {
			t.Errorf("got %+v, made %v, %v", content, made, err)
		}
		d.wantUnchanged(image)
	}
	d.load(testimage.Get(t, "ntfs"))
	if content, made, err := Format(t.Context(), d.id, options); !made || content.Type != "ext4" {
		t.Errorf("got %+v, made %v, %v", content, made, err)
	}
}

func TestPartitionKeepsAFilesystem(t *testing.T) {
	image := testimage.Get(t, "ext4")
	d := newDisk(t, "disk", image)
	for _, shares := range [][]Share{{{Percent: 100}}, nil} {
		content, made, err := Partition(t.Context(), d.id, PartitionOptions{Type: "gpt", Shares: shares})
		if made || err != nil || content.Type != "ext4" {
			t.Errorf("got %+v, made %v, %v", content, made, err)
		}
	}
	d.wantUnchanged(image)
}

func TestRemovingATableLeavesABlankDisk(t *testing.T) {
	d := newDisk(t, "disk", testimage.Get(t, "gpt").Overlay(mib, testimage.Get(t, "ext4")))
	content, _, err := Partition(t.Context(), d.id, PartitionOptions{Consent: Consent{Overwrite: true}})
	if err != nil || content.Kind != Blank || len(d.partitions()) > 0 {
		t.Errorf("got %+v, %v, %v", content, err, d.partitions())
	}
}

func TestImpossibleLayoutsWriteNothing(t *testing.T) {
	image := testimage.Get(t, "ext4")
	d := newDisk(t, "disk", image)
	for text, shares := range map[string][]Share{
		"no room for partition 2": {{Percent: 90}, {Percent: 90}, {Percent: 1}},
		"holds 4 partitions":      make([]Share, 5),
		"is not known":            {{100, "83, start=1"}},
	} {
		_, _, err := Partition(t.Context(), d.id, PartitionOptions{Type: "dos", Shares: shares, Consent: Consent{Overwrite: true}})
		wantError(t, err, FormatFailed, text)
	}
	d.wantUnchanged(image)
}
