package volumes

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

func TestALateKeyIsWaitedForAndAWrongOneFails(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["vault"] = ext4("v")
		f.disks["vault"].key = "sesame\n"
		boot := f.boot(f.options("landfall: {volumes: [{name: vault, device: vault, path: ROOT/vault, encrypt: {key_file: ROOT/key}}]}"))
		f.wantVolume("vault", status.Waiting, codeKeyMissing, "/key does not exist yet")
		f.write("/key", "sesame")
		f.after(func() {})
		f.wantVolume("vault", status.Failed, "key_rejected")
		f.write("/key", "sesame\n")
		f.after(func() {})
		f.wantVolume("vault", status.Mounted, "")
		boot.stop()

		broken := f.options("{}")
		broken.ConfigValid = false
		boot = f.boot(broken)
		f.wantVolume("vault", status.Mounted, "")
		boot.stop()
		check(t, boot.Unmount(t.Context(), false))
		f.wantLog("unmount", "unmount ROOT/vault [vault] encrypted=true")
		if strings.Contains(f.read("/state/state.json"), "sesame") {
			t.Error("the state holds the key")
		}
	})
}

func TestAKeyIsReadByteForByteAndNeverQuoted(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(dir+"/big", nil, 0o600))
	check(t, os.Truncate(dir+"/big", secrets.Limit+1))
	script := func(text string) userdata.Encryption {
		return userdata.Encryption{KeyCommand: userdata.Command{Script: text}}
	}
	argv := func(words ...string) userdata.Encryption {
		return userdata.Encryption{KeyCommand: userdata.Command{Argv: words}}
	}
	for _, c := range []struct {
		from userdata.Encryption
		key  string
		code mount.Code
		says string
	}{
		{script(`printf ' sesame\0\n\n'`), " sesame\x00\n\n", "", ""},
		{script("tr '\\0' ' ' </proc/$$/cmdline # sesame"), "/bin/sh -e /dev/fd/3 ", "", ""},
		{argv("printf", "%s", "$a b"), "$a b", "", ""},
		{script("echo sesame; echo sesame >&2; (exit 7); echo more"), "", codeKeyMissing, "exit status 7"},
		{argv("sesame"), "", codeKeyMissing, "cannot be started"},
		{userdata.Encryption{KeyFile: "/dev/zero"}, "", mount.KeyRejected, "not a regular file"},
		{userdata.Encryption{KeyFile: dir + "/big"}, "", mount.KeyRejected, "over 8 MiB"},
		{userdata.Encryption{}, "", codeKeyMissing, "cannot be used"},
	} {
		key, err := readKey(t.Context(), new(Manager).keySource(&c.from))
		if text := fmt.Sprint(err); key != c.key || codeOf(err) != c.code || !strings.Contains(text, c.says) || strings.Contains(text, "sesame") {
			t.Errorf("%+v: got %q, %v", c.from, key, err)
		}
	}
}

func TestLayerNamesFitAndDiffer(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range []string{"home", "a b", "a_b", "ä", strings.Repeat("x", 60), strings.Repeat("x", 61)} {
		got := layerName(name)
		if seen[got] || len(got) > 27 || strings.Trim(got, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Errorf("%q becomes %q", name, got)
		}
		seen[got] = true
	}
	if !seen["landfall-home"] {
		t.Errorf("got %v", seen)
	}
}

func local(ids ...string) *fakeDisk {
	d := blank()
	d.local, d.ids = true, ids
	return d
}

func TestLocalDisksAreStripedOnceAllHaveShown(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		o := f.options("landfall: {volumes: [{name: scratch, devices: [ephemeral], path: ROOT/scratch, format: xfs}]}")
		f.disks = map[string]*fakeDisk{"ebs": blank()}
		f.boot(o).stop()
		f.wantVolume("scratch", status.Waiting, "device_missing", "no local disks")

		f.disks["nvme1"], f.disks["temporary"] = local(), local("azure/resource")
		boot := f.start(o, func(s *system) {
			s.settleUdev = func(ctx context.Context) {
				_ = retry.Sleep(ctx, 5*time.Second)
				f.with(func() { f.disks["nvme2"] = local() })
			}
		})
		check(t, boot.Settle(t.Context()))
		f.wantLog("stripe", "stripe [/dev/fake/nvme1 /dev/fake/nvme2] scratch=true")
		boot.stop()

		f.disks["nvme1"] = ext4("after a stop")
		f.disks["nvme1"].local = true
		f.boot(o)
		f.wantVolume("scratch", status.Mounted, "")
		f.wantWarnings()
	})
}

func TestReleaseListsEncryptedVolumesInCrypttab(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		s := loadState(f.root + "/state")
		check(t, s.edit(func(s *stored) {
			s.Volumes = []record{
				{Name: "a", Path: "/a", UUID: "fs-a", LUKS: "luks-a", KeyFile: "/etc/a key"},
				{Name: "b", Path: "/b", UUID: "fs-b", LUKS: "luks-b", KeyFile: "/run/secrets/b"},
			}
		}))
		for range 2 {
			notes, err := f.system().handBack(s)
			check(t, err)
			wantText(t, strings.Join(notes, "\n"), "/b is encrypted, and its key will not be there")
			wantText(t, f.read(fstabPath), "UUID=fs-a /a auto nofail,", "UUID=fs-b /b auto noauto,nofail,")
			if got := f.read(crypttabPath); got != "landfall-a UUID=luks-a /etc/a\\040key luks,nofail\nlandfall-b UUID=luks-b none luks,nofail,noauto\n" {
				t.Errorf("crypttab is %q", got)
			}
		}
	})
}
