package volumes

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

const homeVolume = `
users: [{name: dev, homedir: ROOT/home}]
landfall: {volumes: [{name: home, device: home, path: ROOT/home, format: ext4}]}
`

// mountName returns the name of the volume of an entry in mounts.
func mountName(o Options, i int) string { return o.Config.Mounts[i].Name }

func TestALateHomeIsGuardedThenFormattedAndGivenItsSkeleton(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.write("/etc/skel/.profile", "hello")
		f.write("/etc/login.defs", "HOME_MODE 0750")
		boot := f.boot(f.options(homeVolume))
		f.wantVolume("home", status.Waiting, "device_missing", "no device home")
		wantText(t, f.read(noticePath), "volume home is not available at ROOT/home")
		if !f.guarded[f.root+"/home"] || boot.Mounted("home") || f.read(loginTimeoutPath) == "" {
			t.Error("the home is not guarded, counts as mounted, or would hold up logins")
		}

		f.with(func() { f.disks["home"] = blank() })
		check(t, boot.Wait(t.Context(), "home"))
		f.wantLog("format protect", "format home", "protect ROOT/home")
		info, err := os.Stat(f.root + "/home")
		if check(t, err); f.read("/home/.profile") != "hello" || info.Mode().Perm() != 0o750 || f.read(noticePath)+f.read(loginTimeoutPath) != "" {
			t.Errorf("the home is %v with the profile %q, or the notice is left", info.Mode(), f.read("/home/.profile"))
		}
		boot.stop()

		check(t, os.Rename(f.root+"/home/.profile", f.root+"/home/moved"))
		f.boot(f.options(homeVolume))
		if f.wantLog("format"); f.read("/home/.profile") != "" {
			t.Error("a home in use got the skeleton again")
		}
	})
}

func TestWarningsGoWithTheirCause(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.failures["grow"] = errors.New("no room for the journal")
		o := f.options("fs_setup: [{device: data, filesystem: ext4, label: d}]\nmounts: [[LABEL=d, ROOT/data]]\nresize_rootfs: false")
		f.boot(o)
		wantText(t, f.wantWarnings(codeOptional, "device_missing"), "was not mounted at boot", "fs_setup of data was not done at boot")

		f.after(func() { f.disks["data"] = blank() })
		f.wantVolume(mountName(o, 0), status.Mounted, "")
		wantText(t, f.wantWarnings(codeGrow), "no room")

		f.after(func() { f.disks["data"].size++; clear(f.failures) })
		f.wantLog("grow", "grow ROOT/data")
		f.wantWarnings()
	})
}

func TestADiskThatHangsIsNamedAndHoldsUpNoOther(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		hang := make(chan struct{})
		f.disks = map[string]*fakeDisk{"bad": blank(), "worse": ext4("w"), "home": blank()}
		f.disks["bad"].hang, f.disks["worse"].hang = hang, hang
		o := f.options(`
users: [{name: dev, homedir: ROOT/home}]
fs_setup: [{device: bad, filesystem: ext4, label: bad}, {device: home, filesystem: ext4, label: home}]
mounts: [[LABEL=bad, ROOT/bad], [worse, ROOT/worse], [LABEL=home, ROOT/home]]`)
		boot := f.start(o)
		synctest.Wait()
		f.wantVolume(mountName(o, 2), status.Mounted, "")

		began := time.Now()
		check(t, boot.Settle(t.Context()))
		underway := slices.DeleteFunc(boot.Volumes(), func(v Volume) bool { return !boot.IsUnderway(v.Name) })
		if len(underway) > 0 || time.Since(began) > 2*stallAfter {
			t.Errorf("the boot was held for %s, and still waits for %v", time.Since(began), underway)
		}
		f.wantVolume(mountName(o, 0), status.Failed, codeUnresponsive, "/dev/fake/bad does not answer")
		f.wantVolume(mountName(o, 1), status.Failed, codeUnresponsive, "/dev/fake/worse does not answer")
		wantText(t, f.wantWarnings(codeOptional, codeUnresponsive), "fs_setup of bad was not done at boot")

		f.after(func() { f.disks["bad"].hang, f.disks["worse"].hang = nil, nil; close(hang) })
		f.wantVolume(mountName(o, 0), status.Mounted, "")
		f.wantVolume(mountName(o, 1), status.Mounted, "")
		f.wantWarnings()
	})
}

func TestASlowDiskIsWaitedFor(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fakeMachine) {
		f.disks["home"] = blank()
		f.disks["home"].slow = 10 * time.Minute
		f.boot(f.options(homeVolume))
		f.wantVolume("home", status.Mounted, "")
	})
}

func TestWorkThatIsBlockedWithNoRequestOpenCountsAsAHang(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["home"] = ext4("h")
		f.disks["home"].hang = make(chan struct{})
		defer synctest.Wait()
		defer close(f.disks["home"].hang)
		began := time.Now()
		boot := f.start(f.options(homeVolume), func(s *system) { s.activity = func(string) mount.Activity { return mount.Activity{} } })
		check(t, boot.Settle(t.Context()))
		if f.wantVolume("home", status.Failed, codeUnresponsive); time.Since(began) < blockedLimit {
			t.Errorf("given up after %s", time.Since(began))
		}
		boot.stop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantText(t, boot.Unmount(ctx, false).Error(), "volume home", "not safe to detach")
	})
}

func TestAMountedVolumeIsWatched(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		home := ext4("h")
		f.disks["home"] = home
		boot := f.boot(f.options(homeVolume))
		for _, c := range []struct {
			code        string
			usable      bool
			fault, cure func()
		}{
			{codeUnresponsive, false, func() { home.hang = make(chan struct{}) }, func() { home.hang = nil }},
			{"volume_read_only", true, func() { home.health = &mount.Error{Code: mount.ReadOnly} }, func() { home.health = nil }},
			{"volume_vanished", false, func() { delete(f.disks, "home") }, func() { f.disks["home"] = home }},
			{"volume_unmounted", false, func() { clear(f.mounted) }, func() { f.wanted = true }},
		} {
			f.after(c.fault)
			if f.wantVolume("home", status.Failed, c.code); boot.Mounted("home") != c.usable {
				t.Errorf("with %s, mounted is %v", c.code, !c.usable)
			}
			f.after(c.cure)
			f.wantVolume("home", status.Mounted, "")
		}

		// A blank disk in the place of one that has gone is not formatted under the user.
		f.after(func() { delete(f.disks, "home") })
		f.after(func() { f.disks["home"] = blank() })
		f.wantVolume("home", status.Failed, "no_filesystem")
		f.after(func() { f.disks["home"] = ext4("another") })
		f.wantLog("format")
		wantText(t, f.wantWarnings(codeReplaced), "another, not h")
	})
}

func TestADrainUnmountsAndAResumeMountsAgain(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["home"] = ext4("h")
		boot := f.boot(f.options(homeVolume))
		boot.stop()
		f.failures["unmount"] = &mount.Error{Code: mount.Busy, Message: "held by pid 7"}
		wantText(t, boot.Unmount(t.Context(), false).Error(), "volume home: held by pid 7")
		f.wantVolume("home", status.Mounted, "")

		clear(f.failures)
		check(t, boot.Unmount(t.Context(), false))
		f.wantVolume("home", status.Unmounted, "")
		wantText(t, f.read(noticePath), "drained")

		check(t, f.resume(boot.Manager).Wait(t.Context(), "home"))
		f.wantVolume("home", status.Mounted, "")
	})
}

func TestAVolumeWaitsForTheOneThatItLiesOn(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["db"] = ext4("db")
		f.boot(f.options(`landfall: {volumes: [{name: db, device: db, path: ROOT/pool/db}, {name: pool, device: pool, path: ROOT/pool, optional: true}]}`))
		f.wantVolume("db", status.Waiting, codeParent, "volume pool")
		if !f.guarded[f.root+"/pool"] {
			t.Error("a volume that holds a required one is not guarded")
		}
		f.after(func() { f.disks["pool"] = ext4("pool") })
		f.wantVolume("db", status.Mounted, "")
	})
}

func TestADiskThatUdevIsSlowToShowIsNotMissed(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		o := f.options("fs_setup: [{device: data, filesystem: ext4}]\nmounts: [[data, ROOT/data]]")
		boot := f.start(o, func(s *system) {
			s.settleUdev = func(ctx context.Context) {
				_ = retry.Sleep(ctx, 20*time.Second)
				f.with(func() { f.disks["data"] = blank() })
			}
		})
		check(t, boot.Settle(t.Context()))
		f.wantVolume(mountName(o, 0), status.Mounted, "")
		f.wantWarnings()
	})
}

func TestScriptsWaitForAShareUntilItIsMountedOrFails(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		outcome := make(chan error)
		f.tools["mount.nfs"] = true
		f.share = func(context.Context) error { return <-outcome }
		o := f.options(`mounts: [["files:/x", ROOT/a b, nfs], [LABEL=later, ROOT/later, ext4, noauto]]`)
		boot := f.boot(o)
		if !boot.IsUnderway(mountName(o, 0)) {
			t.Error("the share is not under way")
		}
		wantText(t, f.read(fstabPath), `files:/x ROOT/a\040b nfs defaults,comment=cloudconfig,nofail,comment=landfall 0 0`, "LABEL=later ROOT/later ext4 noauto,comment=cloudconfig,nofail")

		outcome <- errors.New("no route")
		synctest.Wait()
		if boot.IsUnderway(mountName(o, 0)) {
			t.Error("a share that failed still holds the scripts")
		}
		wantText(t, f.wantWarnings(codeOptional), "no route")

		f.with(func() { f.mounted[f.root+"/a b"] = "share" })
		f.after(func() {})
		f.wantVolume(mountName(o, 0), status.Mounted, "")
		f.wantWarnings()
	})
}

func TestADiskThatAScriptHasMountedElsewhereIsLeftToIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["data"] = blank()
		o := f.options("mounts: [[data, ROOT/data]]")
		f.boot(o)
		f.wantVolume(mountName(o, 0), status.Waiting, "no_filesystem")
		f.after(func() { f.disks["data"], f.mounted["/mnt/fill"] = ext4("d"), "data" })
		f.wantVolume(mountName(o, 0), status.Waiting, "device_busy", "/mnt/fill")
		f.after(func() { clear(f.mounted) })
		f.wantVolume(mountName(o, 0), status.Mounted, "")
		wantText(t, f.read(fstabPath), "UUID=d ROOT/data ext4 defaults,"+onlyByHand)
	})
}

func TestOwners(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks = map[string]*fakeDisk{"new": ext4("n"), "used": ext4("u"), "opts": ext4("o")}
		f.write("/used/file", "data")
		f.boot(f.options(`landfall: {volumes: [
  {name: new, device: new, path: ROOT/new, owner: late},
  {name: used, device: used, path: ROOT/used, owner: other},
  {name: opts, device: opts, path: ROOT/opts, options: [uid=dev, gid=dev]}]}`))
		f.wantVolume("new", status.Failed, codeOwnerMissing, "no user late")
		f.wantVolume("opts", status.Mounted, "")
		wantText(t, f.wantWarnings(codeOwner, codeDropped), "ROOT/used belongs to uid", "left as it is", "does not take uid=dev,gid=dev")
		f.write("/etc/passwd", "late:x:5:5::/:/bin/sh\n")
		f.after(func() {})
		f.wantVolume("new", status.Mounted, "")
	})
}
