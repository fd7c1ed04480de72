package mount

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/mount/internal/probe"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

// protected returns an image whose filesystem has been given to Protect.
func protected(t *testing.T, image *testimage.Image) *testimage.Image {
	t.Helper()
	d := newDisk(t, "once-a-home", image)
	m := d.mount()
	check(t, Protect(m.Path))
	check(t, Unmount(t.Context(), d.id, m.Path, false))
	check(t, os.Remove(d.link()))
	return d.image()
}

// TestDecisionTable has a row for each of the table in docs/reference/volumes.md, and a
// column for each consent: none, random, overwrite, and overwrite with caution.
func TestDecisionTable(t *testing.T) {
	get := func(name string) *testimage.Image { return testimage.Get(t, name) }
	const (
		made, kept = "made", "kept"
		unknown    = string(UnknownContent)
		spared     = string(Protected)
	)
	unfinished := get("ext4")
	unfinished.Put(probe.IntentOffset(unfinished.Size), probe.Intent(probe.Identify(unfinished, unfinished.Size).UUID)).Zero(0, 4096)
	consents := []Consent{{}, {Random: true}, {Overwrite: true}, {Overwrite: true, Cautious: true}}
	d := newDisk(t, "disk", testimage.Blank(mib))
	for _, row := range []struct {
		name  string
		image *testimage.Image
		want  [4]string
	}{
		{"blank", testimage.Blank(16 * mib), [4]string{made, made, made, made}},
		{"our own format, cut short", unfinished, [4]string{made, made, made, made}},
		{"random bytes", testimage.Blank(8*mib).Put(0, testimage.Noise(1, 8*mib)), [4]string{unknown, made, made, made}},
		{"the filesystem asked for", get("ext4"), [4]string{kept, kept, made, made}},
		{"another filesystem", get("ntfs"), [4]string{kept, kept, made, made}},
		{"a former home", protected(t, get("ext4")), [4]string{kept, kept, spared, spared}},
		{"a former home on XFS", protected(t, get("xfs")), [4]string{kept, kept, spared, spared}},
		{"a former home on btrfs", protected(t, get("btrfs")), [4]string{kept, kept, spared, spared}},
		{"a partition table", get("gpt").Overlay(mib, get("ext4")), [4]string{kept, kept, made, made}},
		{"a former home in a partition", get("dos").Overlay(mib, protected(t, get("ext4"))), [4]string{kept, kept, spared, spared}},
		{"swap", get("swap"), [4]string{kept, kept, made, made}},
		{"LUKS", get("luks2"), [4]string{kept, kept, made, spared}},
		{"LVM", get("lvm"), [4]string{kept, kept, made, spared}},
		{"RAID", get("raid-1.0"), [4]string{kept, kept, made, spared}},
		{"a damaged superblock", get("ext4").Zero(0, 4096), [4]string{unknown, unknown, made, spared}},
		{"a filesystem cut short", get("ext4").Resize(12 * mib), [4]string{unknown, unknown, made, spared}},
		{"two signatures", get("ext4-4k").Put(0, get("dos").Pages[0][:512]), [4]string{unknown, unknown, made, spared}},
		{"unrecognised bytes", testimage.Blank(16*mib).Put(5*mib, []byte("a database")), [4]string{unknown, unknown, made, made}},
	} {
		for column, consent := range consents {
			d.load(row.image)
			content, isNew, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4", Label: "new", Consent: consent})
			got := kept
			if failure, ok := errors.AsType[*Error](err); ok {
				got = string(failure.Code)
			} else if isNew {
				got = made
			}
			switch after := d.image(); {
			case got != row.want[column] || got == kept && err != nil:
				t.Errorf("%s with %+v: %s (%v), want %s", row.name, consent, got, err, row.want[column])
			case got == made && (content.Type != "ext4" || content.Label != "new" || probe.HasIntent(after, after.Size)):
				t.Errorf("%s with %+v: made %+v, or left its intent", row.name, consent, content)
			case got != made && !after.Equal(row.image):
				t.Errorf("%s with %+v: %s, but written to", row.name, consent, got)
			}
		}
	}
}

func TestAReadErrorIsNeverWrittenOver(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(200*mib))
	check(t, d.backing.Truncate(199*mib)) // the device keeps its size, and fails at the end
	_, _, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4", Consent: Consent{Random: true, Overwrite: true}})
	wantError(t, err, UnknownContent, "read error", "dmesg")
	d.wantUnchanged(testimage.Blank(199 * mib))
}

func TestRefusalsSayWhatToRun(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(mib))
	for cure, image := range map[string]*testimage.Image{
		"e2fsck -n " + d.path:              testimage.Get(t, "ext4").Zero(0, 4096),
		"repair it with `e2fsck " + d.path: testimage.Get(t, "ext4").Zero(0, 2048),
		"xfs_repair -n " + d.path:          testimage.Get(t, "xfs").Zero(0, 4096),
		"landfall.random_is_blank: true":   testimage.Blank(mib).Put(0, testimage.Noise(2, mib)),
	} {
		d.load(image)
		_, _, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4"})
		wantError(t, err, UnknownContent, cure)
	}
}

func TestADeviceInUseIsNotFormatted(t *testing.T) {
	blank := testimage.Blank(16 * mib)
	d := newDisk(t, "disk", blank)
	format := func(ctx context.Context) error {
		_, _, err := Format(ctx, d.id, FormatOptions{Type: "ext4", Consent: Consent{Overwrite: true}})
		return err
	}
	t.Run("claimed", func(t *testing.T) {
		claim, err := os.OpenFile(d.path, os.O_RDONLY|unix.O_EXCL, 0)
		check(t, err)
		defer claim.Close()
		wantError(t, format(t.Context()), Busy, "in use")
	})
	t.Run("open for writing", func(t *testing.T) {
		writer := hold(t, `exec 3>>"$0"; echo; exec sleep 600`, d.path)
		wantError(t, format(t.Context()), Busy, fmt.Sprint("pid ", writer.Process.Pid))
	})
	t.Run("locked", func(t *testing.T) {
		check(t, unix.Flock(int(d.loop.Fd()), unix.LOCK_EX))
		defer func() { check(t, unix.Flock(int(d.loop.Fd()), unix.LOCK_UN)) }()
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if err := format(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
	d.wantUnchanged(blank)

	d.load(testimage.Get(t, "ext4"))
	m := d.mount()
	wantError(t, format(t.Context()), Busy, "in use")
	wantPrecious(t, m.Path)
}

func TestTheDiskIsCheckedAgainJustBeforeWriting(t *testing.T) {
	blank, filled := testimage.Blank(16*mib), testimage.Get(t, "ext4")
	d, other := newDisk(t, "disk", blank), newDisk(t, "other", blank)
	for name, change := range map[string]func() *testimage.Image{
		"someone formats it": func() *testimage.Image { d.load(filled); return filled },
		"its id moves": func() *testimage.Image {
			check(t, os.Rename(other.link(), d.link()))
			return blank
		},
	} {
		d.load(blank)
		check(t, errors.Join(os.Remove(d.link()), os.Symlink(d.path, d.link())))
		l, err := lockID(t.Context(), d.id)
		check(t, err)
		found, err := examine(l.Device)
		check(t, err)
		after := change()
		_, err = l.rewrite(t.Context(), l.Device, found, Consent{}, nil, func(string) error { return errors.New("ran although " + name) })
		l.unlock()
		wantError(t, err, Busy, "changed")
		d.wantUnchanged(after)
	}
}

func TestTheLockIsHeldWhileMkfsRuns(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(16*mib))
	_, made, err := Format(t.Context(), d.id, FormatOptions{Command: func(device string) []string {
		return []string{"sh", "-c", `! flock --nonblock "$0" true && mkfs.ext4 -q "$0"`, device}
	}})
	if !made || err != nil {
		t.Errorf("made: %v, %v", made, err)
	}
}

// The real mkfs is run to its end, and then robbed of the write that it makes last.
func TestAFormatCutShortIsRedone(t *testing.T) {
	for kind, undo := range map[string]struct {
		at   int64
		data string
	}{"ext4": {1024, strings.Repeat("\x00", 1024)}, "xfs": {126, "\x01"}, "btrfs": {65536 + 0x40, "!"}} {
		t.Run(kind, func(t *testing.T) {
			d := newDisk(t, "disk", testimage.Blank(320*mib))
			l, err := lockID(t.Context(), d.id)
			check(t, err)
			uuid := newUUID()
			check(t, l.prepare(t.Context(), l.Device, probe.Result{Signature: probe.Signature{Content: probe.Blank}}, uuid, nil))
			check(t, l.run("", mkfsCommand(FormatOptions{Type: kind}, d.path, uuid)...))
			l.unlock()
			finished := d.image()

			// This stands for the next VM too: nothing is remembered but what is on the disk.
			d.load(finished.Clone().Put(undo.at, []byte(undo.data)))
			_, err = Mount(t.Context(), d.id, mountPoint(t), nil)
			wantError(t, err, NoFilesystem, "did not finish")
			content, made, err := Format(t.Context(), d.id, FormatOptions{Type: kind})
			if !made || err != nil || content.Type != kind || content.UUID == uuid {
				t.Fatalf("got %+v, made %v, %v", content, made, err)
			}

			// Cut just after mkfs, the filesystem is kept, and loses the intent before it holds data.
			d.load(finished)
			m := d.mount()
			check(t, Unmount(t.Context(), d.id, m.Path, false))
			d.load(d.image().Put(undo.at, []byte(undo.data)))
			_, _, err = Format(t.Context(), d.id, FormatOptions{Type: kind})
			wantError(t, err, UnknownContent, "damaged "+kind)
		})
	}
}

func TestAFailedFormatLeavesTheDiskBlank(t *testing.T) {
	blank := testimage.Blank(8 * mib)
	d := newDisk(t, "disk", blank)
	_, _, err := Format(t.Context(), d.id, FormatOptions{Type: "xfs"})
	wantError(t, err, FormatFailed, "mkfs.xfs", "exit status 1")
	_, _, err = Format(t.Context(), d.id, FormatOptions{Type: "nosuchfs"})
	wantError(t, err, FormatFailed, "mkfs.nosuchfs is not installed")
	d.wantUnchanged(blank)
}

func TestEachTypeCanBeMade(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(mib))
	for _, kind := range []string{"ext2", "ext3", "f2fs", "vfat", "exfat", "ntfs", "swap"} {
		d.load(testimage.Blank(64 * mib))
		content, _, err := Format(t.Context(), d.id, FormatOptions{Type: kind, Label: "DATA"})
		if err != nil || content.Type != kind || content.Label != "DATA" {
			t.Errorf("%s: got %+v, %v", kind, content, err)
		}
	}
}

// spoil does one thing to an image that accidents and other programs do to disks.
func spoil(random *rand.Rand, image, foreign *testimage.Image) string {
	span := func() int64 { return 512 << random.IntN(16) }
	switch random.IntN(8) {
	case 0:
		n := span()
		image.Zero(0, n)
		return fmt.Sprint("zeroed the first ", n)
	case 1:
		n := span()
		image.Zero(0, n).Zero(image.Size-n, image.Size)
		return fmt.Sprint("zeroed both ends by ", n)
	case 2:
		n := min(span(), 256<<10)
		image.Put(0, testimage.Noise(random.Uint64(), n))
		return fmt.Sprint("noise over the first ", n)
	case 3:
		at := probe.Identify(image, image.Size).Offset
		for range 1 + random.IntN(8) {
			image.Put(at+random.Int64N(512), []byte{byte(random.Uint32())})
		}
		return "changed bytes in the superblock"
	case 4:
		image.Resize(512 * (1 + random.Int64N(image.Size/512)))
		return fmt.Sprint("cut to ", image.Size)
	case 5:
		image.Resize(image.Size + 8*span())
		return fmt.Sprint("extended to ", image.Size)
	case 6:
		n := span()
		image.Overlay(0, foreign.Clone().Resize(min(n, foreign.Size)))
		return fmt.Sprint("another format over the first ", n)
	default:
		by := 512 * (1 + random.Int64N(4096))
		*image = *testimage.Blank(image.Size+by).Overlay(by, image)
		return fmt.Sprint("moved by ", by)
	}
}

func disksWithData(t *testing.T) ([]string, []*testimage.Image) {
	var originals []*testimage.Image
	names := testimage.Names()
	for _, name := range names {
		image := testimage.Get(t, name)
		if name == "gpt" || name == "dos" {
			image.Overlay(mib, testimage.Get(t, "ext4"))
		}
		originals = append(originals, image)
	}
	names = append(names, "tar", "headerless encryption")
	originals = append(originals, testimage.Make(t, 0, "tar -cf IMAGE -C TREE .", "").Resize(100*mib), testimage.Blank(mib).Put(0, testimage.Noise(3, mib)))
	return names, originals
}

var damagedDisks = flag.Int("disks", 2000, "how many damaged disks TestNoDamagedDiskIsTakenForBlank probes")

// TestNoDamagedDiskIsTakenForBlank needs no device, and so can try far more than the next.
func TestNoDamagedDiskIsTakenForBlank(t *testing.T) {
	names, originals := disksWithData(t)
	verdicts := map[verdict]int{}
	for seed := uint64(0); verdicts[keep]+verdicts[refuse] < *damagedDisks; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		i := random.IntN(len(originals))
		image := originals[i].Clone()
		story := spoil(random, image, originals[random.IntN(len(originals))])
		found := probe.Probe(image, image.Size)
		verdict := decide(found, Consent{})
		if verdicts[verdict]++; (verdict == keep || verdict == refuse) != (len(image.Pages) > 0) {
			t.Fatalf("seed %d: %s, %s, with %d pages of data left, was taken for %+v", seed, names[i], story, len(image.Pages), found)
		}
	}
	t.Logf("kept %d and refused %d; %d more had nothing left, and were blank", verdicts[keep], verdicts[refuse], verdicts[write])
	if min(verdicts[keep], verdicts[refuse]) < *damagedDisks/10 {
		t.Error("the images are too much alike")
	}
}

func TestNoneOfAThousandSpoiledDisksIsFormatted(t *testing.T) {
	d := newDisk(t, "disk", testimage.Blank(mib))
	names, originals := disksWithData(t)

	// mkfs leaves a sign and no filesystem, so that the blank controls cost little.
	ran := filepath.Join(t.TempDir(), "ran")
	options := FormatOptions{Command: func(string) []string { return []string{"touch", ran} }}
	random := rand.New(rand.NewPCG(3, 1000))
	outcomes := map[string]int{}
	for withData := 0; withData < 1000; {
		i := random.IntN(len(originals))
		image := originals[i].Clone()
		story := names[i] + ", " + spoil(random, image, originals[random.IntN(len(originals))])
		d.load(image)
		options.AnyPartition = names[i] == "gpt" || names[i] == "dos"
		_, made, err := Format(t.Context(), d.id, options)
		if len(image.Pages) == 0 {
			if outcomes["blank"]++; !made || os.Remove(ran) != nil {
				t.Fatalf("%s: nothing is left, but it was not formatted: %v", story, err)
			}
			continue
		}
		withData++
		if _, _, err := Partition(t.Context(), d.id, PartitionOptions{Type: "gpt", Shares: []Share{{Percent: 100}}}); err == nil {
			outcomes["kept"]++
		} else {
			outcomes["refused"]++
		}
		if formatted, unchanged := os.Remove(ran) == nil, d.image().Equal(image); made || formatted || !unchanged {
			t.Errorf("%s: it held data; formatted: %v, unchanged: %v (%v)", story, formatted, unchanged, err)
		}
	}
	t.Log(outcomes)
	if outcomes["kept"] < 100 || outcomes["refused"] < 100 || outcomes["blank"] == 0 {
		t.Errorf("the images are too much alike: %v", outcomes)
	}
}

func TestZerosInTheCacheAreNotTakenForABlankDisk(t *testing.T) {
	filled := testimage.Get(t, "ext4")
	d := newDisk(t, "disk", testimage.Blank(filled.Size))
	// Pages that are mapped stay in the cache, whoever asks for them to be dropped.
	cached, err := unix.Mmap(int(d.loop.Fd()), 0, int(filled.Size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	check(t, err)
	defer func() { check(t, unix.Munmap(cached)) }()
	filled.Write(t, d.backing)
	if content, made, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4"}); made || err != nil || content.Kind != Filesystem {
		t.Errorf("got %+v, made %v, %v", content, made, err)
	}
	d.wantUnchanged(filled)
}

func TestDataBehindAZeroedHeadIsNotFormatted(t *testing.T) {
	const size = 20 << 30
	d := newDisk(t, "disk", testimage.Blank(mib))
	for _, image := range []*testimage.Image{
		testimage.Blank(size).Overlay(16*mib, testimage.Get(t, "xfs").Resize(mib)),
		testimage.Blank(size).Put(10*mib, []byte(strings.Repeat("a record\n", 12*mib/9))),
	} {
		d.load(image)
		_, _, err := Format(t.Context(), d.id, FormatOptions{Type: "ext4"})
		wantError(t, err, UnknownContent, "unrecognised data")
		d.wantUnchanged(image)
	}
	_, made, err := Format(t.Context(), d.id, FormatOptions{Type: "xfs", Consent: Consent{Overwrite: true}})
	if !made || err != nil {
		t.Errorf("with overwrite, made: %v, %v", made, err)
	}
}
