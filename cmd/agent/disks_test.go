package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDisksReadsImageFiles(t *testing.T) {
	dir := t.TempDir()
	blank, junk, missing := filepath.Join(dir, "blank"), filepath.Join(dir, "junk"), filepath.Join(dir, "missing")
	for path, data := range map[string][]byte{blank: make([]byte, 1<<20), junk: []byte("junk")} {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var output strings.Builder
	cmd := newDisksCommand()
	cmd.SetArgs([]string{"--json", blank, missing, junk})
	cmd.SetOut(&output)
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), missing+": no such file") {
		t.Errorf("got %v", err)
	}
	var got []map[string]any
	if err := json.Unmarshal([]byte(output.String()), &got); err != nil {
		t.Fatal(err)
	}
	want := []map[string]any{
		{"path": blank, "ids": []any{}, "size": float64(1 << 20), "content": "blank", "type": "", "label": "", "uuid": ""},
		{"path": junk, "ids": []any{}, "size": 4.0, "content": "unknown", "type": "", "label": "", "uuid": "", "reason": "unrecognised data near byte 0"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDisksShowsLayers(t *testing.T) {
	var output strings.Builder
	err := printDisks(&output, []disk{{Path: "/dev/sdb", Local: true}, {Path: "/dev/md127", Layer: "raid0", On: []string{"/dev/sdb", "/dev/sdc"}}})
	lines := strings.Split(output.String(), "\n")
	if err != nil || !strings.Contains(lines[1], " ephemeral ") || !strings.Contains(lines[2], " raid0 on /dev/sdb,/dev/sdc ") {
		t.Errorf("got %v:\n%s", err, output.String())
	}
}

func TestDisksSaysThatThereAreNone(t *testing.T) {
	var output strings.Builder
	if err := printDisks(&output, nil); err != nil || output.String() != "this machine sees no disks\n" {
		t.Errorf("got %q, %v", output.String(), err)
	}
}
