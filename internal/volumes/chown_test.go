package volumes

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// endsAfter is a context that ends once it has been asked so many times.
type endsAfter struct {
	context.Context
	cancel context.CancelFunc
	left   *int
}

func (c endsAfter) Err() error {
	if *c.left--; *c.left < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestChownGoesOnWhereverItWasCutShortAndFollowsNoLink(t *testing.T) {
	need.Root(t)
	for cut, finished := 0, false; !finished; cut++ {
		dir := t.TempDir()
		check(t, errors.Join(os.MkdirAll(dir+"/home/a/b", 0o755), os.Mkdir(dir+"/outside", 0o755), os.WriteFile(dir+"/outside/file", nil, 0o600),
			os.WriteFile(dir+"/home/a/b/file", nil, 0o600), os.Symlink("../outside", dir+"/home/link"), syscall.Mkfifo(dir+"/home/pipe", 0o600)))
		want := map[string]uint32{"/home": 2000, "/home/a": 2000, "/home/a/b/file": 2000, "/home/link": 2000, "/home/pipe": 2000, "/outside": 1000, "/outside/file": 1000}
		for name := range want {
			check(t, os.Lchown(dir+name, 1000, 1000))
		}
		want["/home/a/b"] = 0
		uidOf := func(name string) uint32 {
			info, err := os.Lstat(dir + name)
			check(t, err)
			return info.Sys().(*syscall.Stat_t).Uid
		}
		home, err := os.OpenRoot(dir + "/home")
		check(t, err)
		move := transfer{durable.Owner{UID: 1000, GID: 1000}, durable.Owner{UID: 2000, GID: 2000}}
		ctx, cancel := context.WithCancel(t.Context())
		left := cut
		err = move.tree(endsAfter{ctx, cancel, &left}, thisMachine(nil), home)
		cancel()
		if finished = err == nil; !finished {
			if !errors.Is(err, context.Canceled) || uidOf("/home") != 1000 {
				t.Fatalf("cut at %d: the home looks finished, or %v", cut, err)
			}
			check(t, move.tree(t.Context(), thisMachine(nil), home))
		}
		check(t, home.Close())
		for name, uid := range want {
			if got := uidOf(name); got != uid {
				t.Errorf("cut at %d: %s belongs to %d, want %d", cut, name, got, uid)
			}
		}
	}
}
