package cloudinit

import (
	"io/fs"
	"slices"
	"testing"
	"testing/fstest"
)

func TestCleanHooksAreTheProgramsInOrder(t *testing.T) {
	got := CleanHooks(fstest.MapFS{
		"etc/cloud/clean.d/99-installer": {Mode: 0o755},
		"etc/cloud/clean.d/10-link":      {Mode: fs.ModeSymlink, Data: []byte("/usr/lib/hook")},
		"etc/cloud/clean.d/README":       {Mode: 0o644},
		"etc/cloud/clean.d/folder/hook":  {Mode: 0o755},
	})
	if want := []string{"/etc/cloud/clean.d/10-link", "/etc/cloud/clean.d/99-installer"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
