package durable

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestWriteInStaysUnderItsRoot(t *testing.T) {
	inside, outside := t.TempDir(), t.TempDir()
	err := errors.Join(WriteFile(outside+"/target", []byte("kept"), 0o600),
		os.Symlink(outside+"/target", inside+"/file"), os.Symlink(outside, inside+"/dir"))
	if err != nil {
		t.Fatal(err)
	}
	root, err := os.OpenRoot(inside)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()

	if _, err := ReadIn(root, "file", 100); err == nil || !strings.Contains(err.Error(), "escapes") {
		t.Errorf("read through a symlink: %v", err)
	}
	if err := WriteIn(root, "dir/target", []byte("new"), 0o600, nil); err == nil || !strings.Contains(err.Error(), "escapes") {
		t.Errorf("write through a symlink: %v", err)
	}
	const mode = 0o777 | fs.ModeSetuid // whatever the umask, and although chown clears it
	if err := WriteIn(root, "file", []byte("new"), mode, &Owner{os.Getuid(), os.Getgid()}); err != nil {
		t.Fatal(err)
	}
	if info, err := os.Lstat(inside + "/file"); err != nil || info.Mode() != mode {
		t.Errorf("lstat = %v, %v", info, err)
	}
	if kept, _ := os.ReadFile(outside + "/target"); string(kept) != "kept" {
		t.Errorf("the file outside holds %q", kept)
	}
	if _, err := ReadIn(root, "file", 2); err == nil || !strings.Contains(err.Error(), "larger than 2 bytes") {
		t.Errorf("read past the limit: %v", err)
	}
}
