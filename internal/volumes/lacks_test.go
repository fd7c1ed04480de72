package volumes

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

func TestWhatAVolumeNeedsMayGoAheadOfIt(t *testing.T) {
	const user = "users: [{name: dev, homedir: ROOT/home/dev}]\n"
	install := func(name string) func(*fakeMachine) {
		return func(f *fakeMachine) { f.tools[name] = true; clear(f.failures) }
	}
	add := func(id string) func(*fakeMachine) { return func(f *fakeMachine) { f.disks[id] = ext4("home") } }
	for _, c := range []struct {
		config, reason string
		cure           func(*fakeMachine)
	}{
		{`mounts: [["files:/x", ROOT/home, nfs, _netdev]]`, "mount.nfs is not installed", install("mount.nfs")},
		{`mounts: [["s3fs#b", ROOT/home, fuse, _netdev]]`, "s3fs is not installed", install("s3fs")},
		{`mounts: [["u@h:", ROOT/home, fuse.sshfs]]`, "sshfs is not installed", install("sshfs")},
		{`mounts: [["fs-1:/", ROOT/home, efs]]`, "neither mount.efs nor", install("mount.efs")},
		{`mounts: [[ROOT/src, ROOT/home, none, bind]]`, "/src does not exist", func(f *fakeMachine) { f.write("/src/x", ""); clear(f.failures) }},
		{`mounts: [[raw, ROOT/home]]`, "raw is blank", add("raw")},
		{`mounts: [[raw.1, ROOT/home]]`, "make it out of /dev/fake/raw", add("raw-part1")},
		{`mounts: [[LABEL=home, ROOT/home]]`, "make it out of /dev/fake/raw", add("raw")},
		{`mounts: [[/dev/md0, ROOT/home]]`, "make it out of /dev/fake/raw", add("/dev/md0")},
		{`mounts: [[/dev/vg/home, ROOT/home]]`, "make it out of /dev/fake/raw", add("/dev/vg/home")},
		{"fs_setup: [{device: raw, filesystem: xfs, label: h}]\nmounts: [[LABEL=h, ROOT/home]]", "no mkfs.xfs", install("mkfs.xfs")},
		{`landfall: {volumes: [{name: home, device: raw, path: ROOT/home, format: xfs}]}`, "no mkfs.xfs", install("mkfs.xfs")},
	} {
		simulate(t, func(t *testing.T, f *fakeMachine) {
			f.disks["raw"], f.tools["mount.fuse"] = blank(), true
			f.failures["format"] = &mount.Error{Code: mount.FormatFailed, Message: "no mkfs.xfs", Program: "mkfs.xfs"}
			f.failures["share"] = errors.New("bad option")
			f.share = func(context.Context) error {
				return f.act("share", "", func() { f.mounted[f.root+"/home"] = "share" })
			}
			boot := f.boot(f.options(user + c.config))
			name := boot.Volumes()[0].Name
			f.after(func() {})
			if v := f.volumes[0]; !boot.NeedsCloudConfig(name) || v.State != status.Waiting || !strings.Contains(v.Reason, c.reason) || !f.guarded[v.Path] {
				t.Errorf("%s: holds the scripts back, is not guarded, or is %s: %s", c.config, v.State, v.Reason)
			}
			if fstab := f.read(fstabPath); strings.Contains(fstab, "noauto") {
				t.Errorf("%s: mount -a would pass over %s", c.config, fstab)
			}
			f.with(func() { c.cure(f) })
			time.Sleep(6 * time.Second)
			if synctest.Wait(); !boot.Mounted(name) || boot.NeedsCloudConfig(name) {
				t.Errorf("%s: once cured it is %+v", c.config, f.volumes[0])
			}
		})
	}
}

func TestWhatIsOnlyLateHoldsTheScriptsBack(t *testing.T) {
	for _, config := range []string{
		`mounts: [[late, ROOT/home]]`,
		`mounts: [[late.1, ROOT/home]]`,
		`mounts: [[LABEL=home, ROOT/home], [raw, ROOT/other]]`,
		"fs_setup: [{device: late, filesystem: ext4, label: h}]\nmounts: [[LABEL=h, ROOT/home]]",
		`mounts: [["files:/x", ROOT/home, nfs]]`,
		`mounts: [[ROOT/pool/home, ROOT/home, none, bind], [late, ROOT/pool]]`,
	} {
		simulate(t, func(t *testing.T, f *fakeMachine) {
			f.disks["raw"], f.disks["used"], f.tools["mount.nfs"] = blank(), ext4("used"), true
			f.share = func(context.Context) error { return errors.New("timed out") }
			boot := f.boot(f.options("users: [{name: dev, homedir: ROOT/home}]\n" + config))
			if f.after(func() {}); boot.NeedsCloudConfig(boot.Volumes()[0].Name) {
				t.Errorf("%s: %+v", config, f.volumes[0])
			}
		})
	}
}
