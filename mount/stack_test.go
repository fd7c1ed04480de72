package mount

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/mount/internal/probe"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

func outcome(create bool, err error) string {
	if failure, ok := errors.AsType[*Error](err); ok {
		return string(failure.Code)
	}
	return map[bool]string{true: "create", false: "open"}[create]
}

func withIntent(image *testimage.Image) *testimage.Image {
	return image.Put(probe.IntentOffset(image.Size), probe.Intent(newUUID()))
}

// TestLUKSDecisionTable has a row for each of the table in docs/reference/volumes.md, and a
// column each for no format, a format, and a format with random_is_blank.
func TestLUKSDecisionTable(t *testing.T) {
	get := func(name string) *testimage.Image { return testimage.Get(t, name) }
	luks := func(name string) *testimage.Image { return get(name).Resize(40 * mib) }
	const create, opened, blank, unknown, plain = "create", "open", string(NoFilesystem), string(UnknownContent), string(NotEncrypted)
	for _, row := range []struct {
		name  string
		image *testimage.Image
		want  [3]string
	}{
		{"blank", testimage.Blank(40 * mib), [3]string{blank, create, create}},
		{"random", testimage.Blank(mib).Put(0, testimage.Noise(1, mib)), [3]string{unknown, unknown, create}},
		{"LUKS1", luks("luks1"), [3]string{opened, opened, opened}},
		{"LUKS2", luks("luks2"), [3]string{opened, opened, opened}},
		{"our own header, cut short", withIntent(luks("luks2")), [3]string{blank, create, create}},
		{"our own header, used since", withIntent(luks("luks2")).Put(20*mib, []byte("ciphertext")), [3]string{opened, opened, opened}},
		{"LUKS without its header", luks("luks2").Zero(0, 4096), [3]string{unknown, unknown, unknown}},
		{"a plain filesystem", get("ext4"), [3]string{plain, plain, plain}},
		{"LVM", get("lvm"), [3]string{plain, plain, plain}},
		{"a damaged filesystem", get("ext4").Zero(0, 4096), [3]string{unknown, unknown, unknown}},
	} {
		found := probe.Probe(row.image, row.image.Size)
		for i, s := range []Stack{{}, {Format: "ext4"}, {Format: "ext4", Consent: Consent{Random: true}}} {
			if got := outcome(decideLUKS("/dev/x", found, s)); got != row.want[i] {
				t.Errorf("%s, column %d: %s, want %s", row.name, i, got, row.want[i])
			}
		}
	}
}

func TestTheInsideOfLUKSIsBlankOnlyIfItsCiphertextIs(t *testing.T) {
	for _, name := range []string{"luks1", "luks2"} {
		image := testimage.Get(t, name).Resize(200 * mib)
		offset := probe.Identify(image, image.Size).DataOffset
		intent := probe.Region{Offset: 8192, Size: 4096}
		unwritten := func(at int64) bool {
			return probe.Unwritten(image.Clone().Put(at, []byte("x")), image.Size, offset, intent)
		}
		got := fmt.Sprint(unwritten(offset-1), unwritten(offset), unwritten(offset+8192), unwritten(offset+12288), unwritten(image.Size-1))
		if got != "true false true false false" {
			t.Errorf("%s, with its data at %d: %s", name, offset, got)
		}
	}
}

// TestStripeDecisionTable writes a member as "-" if blank, or as array, slot and count:
// "a0/2". A "+" adds an intent, and the array "x" is not this volume's.
func TestStripeDecisionTable(t *testing.T) {
	parse := func(word string) member {
		word, intent := strings.CutSuffix(word, "+")
		m := member{path: "/dev/" + word, intent: intent}
		switch word {
		case "-":
			m.found.Content = probe.Blank
		case "ext4":
			m.found.Content, m.found.Type = probe.Filesystem, word
		case "unreadable":
			m.found.Doubt = probe.Unreadable
		case "junk":
			m.found.Doubt = probe.Unrecognised
		default:
			m.found.Signature = probe.Signature{Content: probe.Other, Type: probe.TypeRAID, UUID: word[:1], Label: "any:ours", Striped: true}
			m.found.Slot, m.found.Members = int(word[1]-'0'), int(word[3]-'0')
			if word[0] == 'x' {
				m.found.Label = "host:theirs"
			}
		}
		return m
	}
	const bad, unknown = string(BadSet), string(UnknownContent)
	for set, want := range map[string][2]string{ // for named disks, and for ephemeral
		"- -":              {"create 2", "create 2"},
		"a0/2 a1/2":        {"open 2", "open 2"},
		"a2/3 a0/3 a1/3":   {"open 3", "open 3"},
		"x1/2 x0/2":        {"open 2", "open 2"},
		"a0/2+ a1/2+":      {"open 2", "open 2"},
		"-+ -":             {"create 2", "create 2"},
		"a0/2+ -+":         {"create 2", "create 2"},
		"a0/2+ -":          {bad, "create 2"},
		"a0/2 -+":          {bad, "create 2"},
		"a0/2 -":           {bad, "create 2"},
		"x0/2 -":           {bad, bad},
		"a0/3 a1/3":        {bad, bad},
		"a0/3+ a1/3+":      {bad, bad},
		"a0/3 -":           {bad, bad},
		"a0/2 b1/2":        {bad, bad},
		"a0/2 a0/2":        {bad, bad},
		"a0/2 a1/2 b0/2":   {bad, bad},
		"a0/2 a1/2 b0/2 -": {bad, bad},
		"a0/2 - a1/2":      {bad, "open 2"},
		"a0/0 a0/0":        {bad, bad}, // a superblock of version 0.90
		"ext4 -":           {bad, bad},
		"junk -":           {unknown, unknown},
		"unreadable a0/2":  {unknown, unknown},
	} {
		var members []member
		for word := range strings.FieldsSeq(set) {
			members = append(members, parse(word))
		}
		for i, scratch := range []bool{false, true} {
			plan, err := decideStripe(members, Stack{Name: "ours", Format: "xfs", Scratch: scratch})
			if got := strings.TrimSuffix(fmt.Sprint(outcome(plan.create, err), " ", len(plan.members)), " 0"); got != want[i] {
				t.Errorf("%s, scratch %v: %s (%v), want %s", set, scratch, got, err, want[i])
			}
			if plan, _ := decideStripe(members, Stack{Name: "ours", Scratch: scratch}); plan.create {
				t.Errorf("%s: made without a format", set)
			}
		}
	}
}

func TestASharedGroupsSpaceIsTakenOnlyWhenTold(t *testing.T) {
	for report, want := range map[string]string{
		"  /dev/sdb 71303168 268435456 1048576 4194304 0 1\n":                                                        "[/dev/sdb] false false",
		"  /dev/sdb 264241152 268435456 1048576 4194304 192937984 1\n":                                               "[] true true",
		"  /dev/sdb 264241152 268435456 1048576 4194304 192937984 2\n":                                               "[] false true",
		"  /dev/sdb 71303168 75497472 1048576 4194304 0 2\n  /dev/mapper/c 71303168 268435456 1048576 4194304 0 2\n": "[/dev/mapper/c] false false",
	} {
		g, err := parseGroup(report)
		if got := fmt.Sprint(g.short, g.mayTake(false), g.mayTake(true)); err != nil || got != want {
			t.Errorf("%q: %s, %v; want %s", report, got, err, want)
		}
	}
	if _, err := parseGroup("File descriptor 3 leaked\n"); err == nil || !strings.Contains(err.Error(), "from pvs") {
		t.Errorf("got %v", err)
	}
}

func TestNoKeyOrNoToolChangesNoByte(t *testing.T) {
	need.Program(t, "cryptsetup")
	blank := testimage.Blank(40 * mib)
	d := newDisk(t, "disk", blank)
	keys := func(keys ...string) func(context.Context) (string, error) {
		return func(context.Context) (key string, _ error) {
			key, keys = keys[0], keys[1:]
			return key, nil
		}
	}
	open := func(s Stack) error {
		s.Name, s.Path, s.Format = "test", mountPoint(t), "ext4"
		_, err := s.Open(t.Context())
		return err
	}
	wantError(t, open(Stack{Devices: []string{d.id}, Key: keys("")}), KeyRejected, "empty")
	wantError(t, open(Stack{Devices: []string{d.id, d.path}}), Ambiguous, "list each disk once")
	wantError(t, open(Stack{Devices: []string{d.id, "absent"}}), NotFound, "no device absent")
	d.wantUnchanged(blank)

	// A key that is never the same twice would lock the data away for good.
	t.Setenv("PATH", t.TempDir())
	check(t, os.WriteFile(os.Getenv("PATH")+"/cryptsetup", []byte("#!/bin/sh\n"), 0o755))
	wantError(t, open(Stack{Devices: []string{d.id}, Key: keys("one", "two")}), FormatFailed, "different when it was read again")
}

// azureDisk returns a temporary disk with these files on its NTFS.
func azureDisk(t *testing.T, files ...string) *testimage.Image {
	t.Helper()
	path, content := testimage.Get(t, "ntfs").File(t), filepath.Join(t.TempDir(), "content")
	check(t, os.WriteFile(content, []byte("WARNING: THIS IS A TEMPORARY DISK."), 0o644))
	for _, name := range files {
		if output, err := exec.Command(need.Program(t, "ntfscp"), path, content, name).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
	}
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	return testimage.Get(t, "dos").Overlay(mib, testimage.Read(t, file))
}

func TestOnlyAzuresOwnFilesCountAsNothing(t *testing.T) {
	const warning = "DATALOSS_WARNING_README.txt"
	section := func(image *testimage.Image) *io.SectionReader { return io.NewSectionReader(image, mib, 16*mib) }
	fresh, empty := section(azureDisk(t, warning)), section(testimage.Blank(24*mib))
	for name, c := range map[string]struct {
		partitions []*io.SectionReader
		want       bool
	}{
		"the warning":                 {[]*io.SectionReader{fresh}, true},
		"no file":                     {[]*io.SectionReader{section(azureDisk(t))}, true},
		"behind a reserved partition": {[]*io.SectionReader{empty, fresh}, true},
		"behind a used partition":     {[]*io.SectionReader{fresh, fresh}, false},
		"a file of the user's":        {[]*io.SectionReader{section(azureDisk(t, warning, "notes"))}, false},
		"a damaged file table":        {[]*io.SectionReader{section(azureDisk(t, warning).Put(mib+(16+20)<<10, []byte("junk")))}, false},
		"ext4":                        {[]*io.SectionReader{section(testimage.Blank(24*mib).Overlay(mib, testimage.Get(t, "ext4")))}, false},
		"no partition":                {nil, false},
	} {
		if got := holdsOnlyTheWarning(c.partitions); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestOnlyThePlatformsOwnDiskIsReplacedAsItComes(t *testing.T) {
	fresh, used := azureDisk(t, "DATALOSS_WARNING_README.txt"), azureDisk(t, "notes")
	d := newDisk(t, "disk", fresh)
	partition := func(consent Consent) bool {
		_, made, err := Partition(t.Context(), d.id, PartitionOptions{Type: "gpt", Shares: []Share{{Percent: 100}}, Consent: consent})
		check(t, err)
		return made
	}
	partition(Consent{Factory: true})
	d.wantUnchanged(fresh)

	check(t, errors.Join(os.MkdirAll("/dev/disk/cloud", 0o755), os.Symlink(d.path, "/dev/disk/cloud/azure_resource")))
	defer os.RemoveAll("/dev/disk/cloud")
	partition(Consent{})
	d.wantUnchanged(fresh)
	d.load(used)
	partition(Consent{Factory: true})
	d.wantUnchanged(used)

	d.load(fresh)
	replaced := partition(Consent{Factory: true, Cautious: true})
	content, made, err := Format(t.Context(), "ephemeral0", FormatOptions{Type: "ext4", AnyPartition: true})
	if devices, _ := Devices(); !replaced || !made || err != nil || content.Type != "ext4" || !slices.ContainsFunc(devices, func(d Device) bool { return d.Local }) {
		t.Errorf("partitioned: %v; formatted: %v, %+v, %v; devices: %+v", replaced, made, content, err, devices)
	}
}
