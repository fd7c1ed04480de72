package volumes

import (
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/internal/durable"
)

func TestCopySkeletonFinishesAndReplacesNothing(t *testing.T) {
	skeleton, home, outside := t.TempDir(), t.TempDir(), t.TempDir()
	check(t, os.CopyFS(skeleton, fstest.MapFS{
		"new/file": {Data: []byte("skel")}, "edited": {Data: []byte("skel")}, "cut": {Data: []byte("skel")},
		"escape/file": {Data: []byte("skel")}, "link": {Data: []byte("edited"), Mode: fs.ModeSymlink},
	}))
	check(t, os.CopyFS(home, fstest.MapFS{"edited": {Data: []byte("mine")}, "cut": {}, "escape": {Data: []byte(outside), Mode: fs.ModeSymlink}}))
	root, err := os.OpenRoot(home)
	check(t, err)
	defer root.Close()
	for range 2 {
		_, err = copySkeleton(root, skeleton, durable.Owner{UID: os.Getuid(), GID: os.Getgid()})
		check(t, err)
	}
	for name, want := range map[string]string{"new/file": "skel", "edited": "mine", "cut": "skel", "link": "mine"} {
		if got, err := root.ReadFile(name); string(got) != want {
			t.Errorf("%s holds %q, want %q: %v", name, got, want, err)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("wrote %v outside the home", entries)
	}
}

func TestHomeMode(t *testing.T) {
	for defaults, want := range map[string]fs.FileMode{"": 0o755, "UMASK 077\n#HOME_MODE 0750": 0o700, "HOME_MODE\t0750\nUMASK 022": 0o750} {
		if got := homeMode(defaults); got != want {
			t.Errorf("%q: got %o, want %o", defaults, got, want)
		}
	}
}
