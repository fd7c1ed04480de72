package bake

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/modules"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"20G": 20 << 30, "1.5 GiB": 3 << 29, "512m": 512 << 20, "1TB": 1 << 40, "20": 0, "+2G": 0, "0G": 0, "9999999T": 0, "": 0} {
		if got, err := ParseSize(" " + text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestOutputHasTheInputsFormatUnlessItsNameSaysOtherwise(t *testing.T) {
	for _, c := range [][3]string{{"a.img", qcow2, qcow2}, {"a.img", raw, raw}, {"a.raw", qcow2, raw}, {"a.QCOW2", raw, qcow2}, {"raw", qcow2, qcow2}} {
		if got := outputFormat(c[0], c[1]); got != c[2] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestLentFileKeepsOnlyWhatOthersGaveIt(t *testing.T) {
	state := func(text string) fileState { return fileState{exists: text != "", text: text} }
	for name, c := range map[string]struct {
		before, lent, now, want string
		unpacked, lost          bool
	}{
		"new":               {lent: "a", now: "a"},
		"replaced":          {before: "old", lent: "a", now: "a", want: "old"},
		"removed by a step": {before: "old", lent: "a", want: "old"},
		"both appended":     {before: "old\n", lent: "old\na\n", now: "old\na\nb\n", want: "old\nb\n"},
		"new and added to":  {lent: "a\n", now: "a\nb\n", want: "b\n", lost: true},
		"edited":            {lent: "token=a url=x", now: "token=a url=y", lost: true},
		"a package's":       {lent: "a", now: "theirs", want: "theirs", unpacked: true},
	} {
		got, lost := loan{before: state(c.before), lent: state(c.lent)}.settle(state(c.now), c.unpacked)
		if got != state(c.want) || lost != c.lost {
			t.Errorf("%s: got %+v, %t", name, got, lost)
		}
	}
}

func TestFileThatIsTakenBackIsWipedUnlessAStepHasKeptIt(t *testing.T) {
	dir := t.TempDir()
	lent, moved := filepath.Join(dir, "new/lent"), filepath.Join(dir, "moved")
	l := &loans{say: t.Errorf}
	err := l.Lend([]string{lent, moved}, func() error {
		if err := os.Mkdir(filepath.Dir(lent), 0o755); err != nil {
			return err
		} else if err := os.WriteFile(moved, []byte("tool"), 0o600); err != nil {
			return err
		}
		return os.WriteFile(lent, []byte("secret"), 0o600)
	})
	if err != nil {
		t.Fatal(err)
	}
	blocks, err := os.Open(lent)
	if err != nil {
		t.Fatal(err)
	}
	defer blocks.Close()
	if err := os.Rename(moved, dir+"/kept"); err != nil {
		t.Fatal(err)
	}
	if err := l.takeBack(t.Context()); err != nil {
		t.Fatal(err)
	}
	left, _ := io.ReadAll(blocks)
	kept, _ := os.ReadFile(dir + "/kept")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || string(kept) != "tool" || string(left) != "\x00\x00\x00\x00\x00\x00" {
		t.Errorf("left are %v, %q and %q", entries, kept, left)
	}
}

func TestSecretIsFoundAcrossPieces(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(path, []byte(strings.Repeat("x", 8<<20-3)+"the-secret"), 0o600); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	got, found, err := findSecret(change{path: path, FileInfo: info}, time.Time{}, []modules.Secret{{Text: "another"}, {Text: "the-secret"}})
	if !found || err != nil || got.Text != "the-secret" {
		t.Errorf("got %v, %t, %v", got, found, err)
	}
}
