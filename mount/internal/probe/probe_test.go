package probe

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

func TestAgreesWithBlkid(t *testing.T) {
	blkid := need.Program(t, "blkid")
	for _, name := range testimage.Names() {
		t.Run(name, func(t *testing.T) {
			image := testimage.Get(t, name)
			output, err := exec.Command(blkid, "-p", "-d", "-o", "export", image.File(t)).Output()
			if err != nil {
				t.Fatalf("blkid: %v", err)
			}
			want := map[string]string{}
			for line := range strings.Lines(string(output)) {
				key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
				want[key] = value
			}
			content := Other
			switch {
			case want["TYPE"] == "":
				content, want["TYPE"], want["UUID"] = Partitioned, want["PTTYPE"], want["PTUUID"]
			case want["USAGE"] == "filesystem" && name != "zfs": // a pool's member cannot be mounted
				content = Filesystem
			}
			got := Probe(image, image.Size)
			if got.Content != content || got.Type != want["TYPE"] || got.Label != want["LABEL"] || got.UUID != want["UUID"] {
				t.Errorf("got %+v\nblkid says:\n%s", got, output)
			}
		})
	}
}

func TestWhatIsNotSoundIsUnknown(t *testing.T) {
	get := func(name string) *testimage.Image { return testimage.Get(t, name) }
	blank, x := testimage.Blank, []byte("x")
	for _, c := range []struct {
		name   string
		image  *testimage.Image
		doubt  Doubt
		detail string
	}{
		{"ext4 without its first 4 KiB", get("ext4").Zero(0, 4*kib), Damaged, "damaged ext4 (only a backup superblock"},
		{"ext4 without its first 100 MiB", get("ext4-4k").Zero(0, 100*mib), Damaged, "at byte 134217728"},
		{"ext4 with a changed byte", get("ext4").Put(kib+0x78, x), Damaged, "checksum"},
		{"ext4 cut short", get("ext4").Resize(12 * mib), Damaged, "cut short"},
		{"XFS without its first 70 MiB", get("xfs").Zero(0, 70*mib), Damaged, "damaged xfs"},
		{"XFS with a changed byte", get("xfs").Put(108, []byte("y")), Damaged, "checksum"},
		{"btrfs without its first 60 MiB", get("btrfs").Zero(0, 60*mib), Damaged, "damaged btrfs"},
		{"GPT without its header", get("gpt").Zero(512, kib), Damaged, "header is missing"},
		{"GPT without its head", get("gpt").Zero(0, mib), Unrecognised, "near byte"},
		{"GPT with a changed entry", get("gpt").Put(kib+60, x), Damaged, "checksum"},
		{"MBR cut short", get("dos").Resize(8 * mib), Damaged, "partition 1 does not fit"},
		{"a partition whose table is lost", blank(gib).Overlay(mib, get("ext4-4k")).Zero(0, 100*mib), Unrecognised, "near byte"},
		{"ext4 with a stale btrfs superblock", get("btrfs").Put(0, get("ext4").Pages[0]), Conflicting, "ext4 at byte 1024, btrfs at byte 65536"},
		{"ext4 under a partition table", get("ext4-4k").Put(0, get("dos").Pages[0][:512]), Conflicting, "dos at byte 510"},
		{"ext4 with ZFS labels behind it", get("zfs").Zero(0, 32*mib).Overlay(0, get("ext4")), Conflicting, "zfs_member"},
		{"one byte at the start", blank(gib).Put(0, x), Unrecognised, "near byte 0"},
		{"one byte at the end", blank(gib).Put(gib-1, x), Unrecognised, "near byte 1073737728"},
		{"one byte anywhere on a small disk", blank(64*mib).Put(37_123_456, x), Unrecognised, "near byte"},
		{"noise", blank(8*mib).Put(0, testimage.Noise(1, 8*mib)), Random, "random"},
		{"noise with ext's magic by chance", blank(8*mib).Put(0, testimage.Noise(1, 8*mib)).Put(kib+0x38, []byte{0x53, 0xef}), Random, "random"},
		{"noise with a hole", blank(8*mib).Put(0, testimage.Noise(1, 8*mib)).Zero(5*mib, 5*mib+page), Unrecognised, ""},
		{"noise with some text", blank(8*mib).Put(0, testimage.Noise(1, 8*mib)).Put(mib, bytes.Repeat([]byte("text "), 200)), Unrecognised, ""},
		{"a counting pattern", blank(mib).Put(0, counting(mib)), Unrecognised, ""},
		{"no size", blank(0), Unreadable, "no medium"},
	} {
		got := Probe(c.image, c.image.Size)
		if got.Content != Unknown || got.Doubt != c.doubt || !strings.Contains(got.Detail, c.detail) {
			t.Errorf("%s: got %s, doubt %d, %q; want doubt %d, %q", c.name, got.Content, got.Doubt, got.Detail, c.doubt, c.detail)
		}
	}
}

func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i)
	}
	return data
}

func TestBootCodeIsNotASecondSignature(t *testing.T) {
	image := testimage.Get(t, "ext4").Put(510, []byte{0x55, 0xaa})
	if got := Probe(image, image.Size); got.Content != Filesystem || got.Type != "ext4" {
		t.Errorf("got %+v", got)
	}
}

// failing is a blank disk with one bad sector.
type failing struct {
	io.ReaderAt
	at int64
}

func (f failing) ReadAt(p []byte, offset int64) (int, error) {
	if offset <= f.at && f.at < offset+int64(len(p)) {
		return 0, errors.New("input/output error")
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestBlankNeedsEveryRegionRead(t *testing.T) {
	const size = 300 * gib
	image := testimage.Blank(size)
	if got := Probe(image, size); got.Content != Blank {
		t.Fatalf("got %+v", got)
	}
	for _, at := range []int64{0, mib + kib, 64 * mib, 128 * mib, 384 * mib, size / 4, size / 2, 256 * gib, size - 1} {
		if got := Probe(failing{image, at}, size); got.Doubt != Unreadable {
			t.Errorf("with a read error at %d: got %+v", at, got)
		}
	}
}

func TestTheProofIsASecondOfACloudDisk(t *testing.T) {
	for _, size := range []int64{gib, 20 * gib, 300 * gib, 16384 * gib} {
		var total, requests int64
		for _, region := range Regions(size) {
			total, requests = total+region.Size, requests+(region.Size+pieceSize-1)/pieceSize
		}
		if total > 125e6 || requests > 2500 {
			t.Errorf("of %d bytes the proof reads %d, in %d requests", size, total, requests)
		}
	}
}

func TestDataIsFoundWhereItReallyStarts(t *testing.T) {
	const size = 20 * gib
	for _, at := range []int64{8 * mib, 16 * mib, 63 * mib, 101 * mib, 129 * mib, 513 * mib, gib + mib, 3 * gib, 7*gib + mib, size * 30 / 100} {
		for _, name := range []string{"xfs", "ext4", "btrfs"} {
			image := testimage.Blank(size).Overlay(at, testimage.Get(t, name).Resize(mib))
			if got := Probe(image, size); got.Content != Unknown {
				t.Errorf("%s at %d MiB, without its table, is %s", name, at/mib, got.Content)
			}
		}
	}
	for _, at := range []int64{10 * mib, 37*mib + 123, 700*mib + 123} {
		image := testimage.Blank(size).Put(at, bytes.Repeat([]byte("record\n"), 2*mib/7))
		if got := Probe(image, size); got.Doubt != Unrecognised {
			t.Errorf("records at byte %d: got %+v", at, got)
		}
	}
}

func TestOnlyOurOwnRemainsAreUnfinished(t *testing.T) {
	get := func(name string) *testimage.Image { return testimage.Get(t, name) }
	uuidOf := func(name string) string { return Identify(get(name), get(name).Size).UUID }
	const stranger = "00000000-0000-4000-8000-000000000000"
	for _, c := range []struct {
		name  string
		image *testimage.Image
		uuid  string
		ours  bool
	}{
		{"ext4 before its superblock", get("ext4").Zero(0, page), uuidOf("ext4"), true},
		{"XFS in progress", get("xfs").Put(126, []byte{1}), uuidOf("xfs"), true},
		{"btrfs in progress", get("btrfs").Put(64*kib+0x40, []byte("!")), uuidOf("btrfs"), true},
		{"GPT before its protective MBR", get("gpt").Zero(0, 512), uuidOf("gpt"), true},
		{"a finished ext4", get("ext4"), uuidOf("ext4"), false},
		{"someone else's ext4, since damaged", get("ext4").Zero(0, page), stranger, false},
		{"someone else's XFS, since damaged", get("xfs").Put(126, []byte{1}), stranger, false},
		{"raw data written since", testimage.Blank(16*mib).Put(0, []byte("a tar file")), stranger, false},
	} {
		c.image.Put(IntentOffset(c.image.Size), Intent(c.uuid))
		if got := Probe(c.image, c.image.Size); (got.Doubt == Unfinished) != c.ours || got.Content == Blank {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

// FuzzProbe starts from the superblocks of real images.
func FuzzProbe(f *testing.F) {
	for _, name := range testimage.Names() {
		image := testimage.Get(f, name)
		at := Identify(image, image.Size).Offset &^ (page - 1)
		if at < mib {
			superblock := make([]byte, 2*page)
			_, _ = image.ReadAt(superblock, at)
			f.Add(superblock, uint32(at), uint32(image.Size))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, offset, size uint32) {
		image := testimage.Blank(int64(size)).Put(int64(offset%(2*mib)), data)
		got := Probe(image, image.Size)
		if NTFSHoldsOnly(image, image.Size) && got.Type != "ntfs" {
			t.Fatalf("an empty NTFS was seen in %+v", got)
		}
		if (got.Content == Unknown) != (got.Doubt != 0) || got.Doubt != 0 && got.Detail == "" {
			t.Fatalf("inconsistent: %+v", got)
		}
		if got.Size > image.Size {
			t.Fatalf("a filesystem larger than its device: %+v", got)
		}
		if got.Content == Blank && len(data) < mib && len(image.Pages) > 0 && !HasIntent(image, image.Size) {
			t.Fatal("data in the head was taken for blank")
		}
	})
}

// FuzzNTFSHoldsOnly changes the file table of a real image.
func FuzzNTFSHoldsOnly(f *testing.F) {
	original := testimage.Get(f, "ntfs")
	f.Add([]byte{0}, uint16(0))
	f.Add([]byte{0xff, 0xff, 0xff, 0x7f}, uint16(0x130))
	f.Fuzz(func(t *testing.T, data []byte, offset uint16) {
		const table = 16 * kib
		image := original.Clone().Put(table+int64(offset), data)
		if NTFSHoldsOnly(image, image.Size) && !NTFSHoldsOnly(image, image.Size, "more") {
			t.Fatal("allowing a name made the proof fail")
		}
	})
}
