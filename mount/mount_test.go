package mount

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/testing/need"
	"github.com/landfall-agent/landfall/mount/internal/probe"
	"github.com/landfall-agent/landfall/mount/internal/testimage"
)

func TestFind(t *testing.T) {
	whole, table := testimage.Get(t, "ext3"), testimage.Get(t, "gpt").Overlay(mib, testimage.Get(t, "ext4"))
	home, data := newDisk(t, "scsi-0DO_Volume_home", whole), newDisk(t, "virtio-data", table)
	data.mount() // which gives the kernel its partition
	for id, want := range map[string]string{
		"scsi-0DO_Volume_home": home.path, home.link(): home.path, "home": home.path, home.path: home.path,
		"LABEL=three": home.path, "/dev/disk/by-label/three": home.path, "UUID=" + probe.Identify(whole, whole.Size).UUID: home.path,
		"data": data.path, "data-part1": data.path + "p1", data.link() + "-part1": data.path + "p1", data.path + "-part1": data.path + "p1",
		`LABEL="four"`: data.path + "p1", "PARTLABEL=data": data.path + "p1",
		"PARTUUID=" + probe.Identify(table, table.Size).Table.Partitions[0].UUID: data.path + "p1",
	} {
		if got, err := Find(id); got.Path != want {
			t.Errorf("%s: got %+v, %v; want %s", id, got, err, want)
		}
	}
	_, err := Find("scsi-0DO_Volume_hom3")
	wantError(t, err, NotFound, "no device scsi-0DO_Volume_hom3; present: ", "scsi-0DO_Volume_home (ext3, LABEL=three, 16 MiB)", "virtio-data (gpt, 24 MiB)")
	for _, id := range []string{"", "LABEL=", "data-part2"} {
		_, err = Find(id)
		wantError(t, err, NotFound)
	}

	clone := newDisk(t, "virtio-home", whole)
	for _, id := range []string{"LABEL=three", "/dev/disk/by-label/three", "home"} {
		_, err = Find(id)
		wantError(t, err, Ambiguous, home.path+" ("+home.id, clone.path+" ("+clone.id)
	}
}

func TestMountChecksOptionsAgainstTheFilesystem(t *testing.T) {
	d := newDisk(t, "disk", testimage.Get(t, "ext4"))
	_, err := Mount(t.Context(), d.id, mountPoint(t), []string{"compress=zstd"})
	wantError(t, err, MountFailed, "the kernel says", "compress")

	m := d.mount("defaults", "nofail", "noatime", "nodev", "commit=7", "uid=1000", "gid=1000", "x-systemd.after=a", "_netdev")
	wantPrecious(t, m.Path)
	present, err := mountedAt(m.Path)
	check(t, err)
	if !slices.Equal(m.Dropped, []string{"uid=1000", "gid=1000"}) || !hasOption(present, "noatime") || !hasOption(present, "nodev") || !hasOption(present, "commit=7") {
		t.Errorf("dropped %v; mounted as %+v", m.Dropped, present)
	}
	if got := parseOptions([]string{"uid=1000"}, "vfat"); !slices.Equal(got.data, []string{"uid=1000"}) {
		t.Errorf("vfat gets %+v", got)
	}
}

func TestAFailedMountShowsTheKernelsLog(t *testing.T) {
	image := testimage.Get(t, "ext4")
	d := newDisk(t, "disk", image.Zero(2048, 4096)) // the group descriptors
	_, err := Mount(t.Context(), d.id, mountPoint(t), nil)
	wantError(t, err, MountFailed, "the kernel says: EXT4-fs ("+filepath.Base(d.path)+")")
}

func TestMountAdoptsOnlyTheRightDevice(t *testing.T) {
	d, other := newDisk(t, "disk", testimage.Get(t, "btrfs")), newDisk(t, "other", testimage.Get(t, "ext4"))
	m := d.mount()
	again, err := Mount(t.Context(), d.id, m.Path, nil)
	if err != nil || m.Adopted || !again.Adopted || again.UUID != m.UUID {
		t.Errorf("got %+v, %v", again, err)
	}
	_, err = Mount(t.Context(), other.id, m.Path, nil)
	wantError(t, err, Busy, d.path+" (btrfs) is already mounted")
}

func TestMountRefusesWhatIsNotOneFilesystem(t *testing.T) {
	two := testimage.Make(t, 40*mib, "sfdisk -q --no-reread --no-tell-kernel IMAGE", "label: gpt\nsize=16MiB\nsize=16MiB\n")
	two.Overlay(mib, testimage.Get(t, "ext4")).Overlay(17*mib, testimage.Get(t, "ext3"))
	d := newDisk(t, "disk", two)
	for _, c := range []struct {
		image *testimage.Image
		code  Code
		text  string
	}{
		{two, Ambiguous, "p1 and " + d.path + "p2"},
		{two.Clone().Zero(mib, mib+4096), Ambiguous, "p1 and " + d.path + "p2"},
		{testimage.Blank(mib), NoFilesystem, "is blank"},
		{testimage.Get(t, "luks1"), NoFilesystem, "crypto_LUKS"},
		{testimage.Get(t, "raid-1.0"), NoFilesystem, "linux_raid_member"},
	} {
		d.load(c.image)
		_, err := Mount(t.Context(), d.id, mountPoint(t), nil)
		wantError(t, err, c.code, c.text)
		d.wantUnchanged(c.image)
	}
}

func TestAnXFSCloneMountsBesideItsOriginal(t *testing.T) {
	image := testimage.Make(t, 320*mib, "mkfs.xfs -q IMAGE", "")
	newDisk(t, "original", image).mount()
	present, err := mountedAt(newDisk(t, "clone", image).mount().Path)
	if err != nil || !hasOption(present, "nouuid") {
		t.Errorf("got %+v, %v", present, err)
	}
}

func TestAnUncleanExtIsCheckedFirst(t *testing.T) {
	d := newDisk(t, "disk", testimage.Get(t, "ext4"))
	debugfs := func(requests ...string) {
		for _, request := range requests {
			check(t, exec.Command(need.Program(t, "debugfs"), "-w", "-R", request, d.path).Run())
		}
	}
	debugfs("set_inode_field precious links_count 5", "ssv state 2")
	m := d.mount()
	var stat unix.Stat_t
	if err := unix.Stat(m.Path+"/precious", &stat); err != nil || stat.Nlink != 1 {
		t.Errorf("not repaired: %d links, %v", stat.Nlink, err)
	}
	check(t, Unmount(t.Context(), d.id, m.Path, false))

	debugfs("clri <2>", "ssv state 2")
	_, err := Mount(t.Context(), d.id, m.Path, nil)
	wantError(t, err, CheckFailed, "e2fsck "+d.path, "Root inode")
}

func TestGuard(t *testing.T) {
	d, path := newDisk(t, "disk", testimage.Get(t, "ext4")), mountPoint(t)
	check(t, errors.Join(os.MkdirAll(path+"/empty", 0o750), os.WriteFile(path+"/old", []byte("old"), 0o644), os.Chown(path, 1234, 1234)))
	describe := func() string {
		var stat unix.Stat_t
		check(t, unix.Stat(path, &stat))
		return fmt.Sprintf("%d %o", stat.Uid, stat.Mode&0o777)
	}
	for range 2 {
		if files, err := Guard(path); err != nil || !slices.Equal(files, []string{"old"}) {
			t.Fatalf("got %v, %v", files, err)
		}
	}
	if err := os.WriteFile(path+"/new", nil, 0o644); !errors.Is(err, unix.EPERM) || describe() != "0 700" {
		t.Errorf("root's write gave %v in a directory that is %s", err, describe())
	}

	m, err := Mount(t.Context(), d.id, path, nil)
	if err != nil || !slices.Equal(m.Hidden, []string{"old"}) {
		t.Fatalf("got %+v, %v", m, err)
	}
	_, err = Guard(path)
	check(t, errors.Join(err, os.WriteFile(path+"/new", nil, 0o644)))
	wantError(t, Release(path), Busy)

	check(t, errors.Join(Unmount(t.Context(), d.id, path, false), Release(path)))
	if old, _ := os.ReadFile(path + "/old"); string(old) != "old" || describe() != "1234 750" {
		t.Errorf("the file holds %q, in a directory that is %s", old, describe())
	}
}

func TestAGuardIsReleasedUnderItsMount(t *testing.T) {
	d, path := newDisk(t, "disk", testimage.Get(t, "ext4")), mountPoint(t)
	_, err := Guard(path)
	check(t, err)
	_, err = Mount(t.Context(), d.id, path, nil)
	check(t, errors.Join(err, ReleaseCovered(path)))
	wantPrecious(t, path)
	check(t, errors.Join(Unmount(t.Context(), d.id, path, false), os.WriteFile(path+"/new", nil, 0o644)))
}

func TestActivityShowsADiskThatHangs(t *testing.T) {
	outer := newDisk(t, "outer", testimage.Get(t, "ext4")).mount()
	backing, err := os.Create(outer.Path + "/backing")
	check(t, err)
	d := newDiskOn(t, "inner", testimage.Blank(mib), backing)
	device, err := os.OpenFile(d.path, os.O_RDWR, 0)
	check(t, err)
	defer device.Close()
	const freeze, thaw = 0xc0045877, 0xc0045878
	check(t, unix.IoctlSetInt(int(backing.Fd()), freeze, 0))
	written := make(chan error)
	go func() { written <- writeThrough(device, make([]byte, 4096), 0) }()
	hung := ActivityOf(d.path)
	for giveUp := time.Now().Add(time.Minute); hung.InFlight == 0 && time.Now().Before(giveUp); hung = ActivityOf(d.path) {
		time.Sleep(time.Millisecond)
	}
	check(t, errors.Join(unix.IoctlSetInt(int(backing.Fd()), thaw, 0), <-written))
	if after := ActivityOf(d.path); hung.InFlight == 0 || after.Completed <= hung.Completed {
		t.Errorf("while it hung: %+v; afterwards: %+v", hung, after)
	}
}

func TestNoSymlinkOnAVolumeIsFollowed(t *testing.T) {
	home, inner, victim := newDisk(t, "home", testimage.Get(t, "ext4")).mount(), newDisk(t, "inner", testimage.Get(t, "ext3")), t.TempDir()
	check(t, os.Symlink(victim, home.Path+"/link"))
	for _, path := range []string{home.Path + "/link", home.Path + "/link/below"} {
		if _, err := Guard(path); err == nil {
			t.Errorf("guarded %s", path)
		}
		_, err := Mount(t.Context(), inner.id, path, nil)
		wantError(t, err, MountFailed, "symlink")
	}
	if entries, _ := os.ReadDir(victim); len(entries) > 0 {
		t.Errorf("the link's target gained %v", entries)
	}
}

func TestCheck(t *testing.T) {
	for _, kind := range []string{"ext4", "xfs"} {
		t.Run(kind, func(t *testing.T) {
			d := newDisk(t, "disk", testimage.Get(t, kind))
			m := d.mount()
			check(t, m.Check())
			check(t, unix.Mount("", m.Path, "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
			wantError(t, m.Check(), ReadOnly, "read-only")
			check(t, unix.Mount("", m.Path, "", unix.MS_REMOUNT, ""))
			check(t, m.Check())

			dir, err := os.Open(m.Path)
			check(t, err)
			const shutDown, withoutFlush = 0x8004587d, 2
			check(t, errors.Join(unix.IoctlSetPointerInt(int(dir.Fd()), shutDown, withoutFlush), dir.Close()))
			wantError(t, m.Check(), ReadOnly, "shut down")

			wantError(t, Unmount(t.Context(), d.id, m.Path, false), Vanished, "may not have reached the disk")
			check(t, Unmount(t.Context(), d.id, m.Path, false))
			wantError(t, m.Check(), NotMounted)
			check(t, os.Remove(d.link()))
			wantError(t, m.Check(), Vanished)
		})
	}
}

// ext4 is grown in the VM test, since not every kernel under a test allows it.
func TestGrow(t *testing.T) {
	for table, kind := range map[string]string{"gpt": "xfs", "dos": "btrfs"} {
		t.Run(kind, func(t *testing.T) {
			d := newDisk(t, "disk", testimage.Blank(330*mib))
			_, _, err := Partition(t.Context(), d.id, PartitionOptions{Type: table, Shares: []Share{{Percent: 100}}})
			check(t, err)
			_, _, err = Format(t.Context(), d.id+"-part1", FormatOptions{Type: kind})
			check(t, err)
			m := d.mount()
			check(t, os.WriteFile(m.Path+"/precious", []byte("a year of work\n"), 0o644))
			grow := func(want bool) {
				t.Helper()
				partition, err := GrowPartition(t.Context(), m.Path)
				check(t, err)
				filesystem, err := GrowFilesystem(m.Path)
				check(t, err)
				if partition != want || filesystem != want {
					t.Errorf("grew the partition: %v, and the filesystem: %v", partition, filesystem)
				}
			}
			grow(false)
			d.resize(1024 * mib)
			grow(true)
			var space unix.Statfs_t
			if check(t, unix.Statfs(m.Path, &space)); int64(space.Blocks)*space.Bsize < 900*mib || m.DiskSize() != 1024*mib {
				t.Errorf("%d blocks of %d", space.Blocks, space.Bsize)
			}
			check(t, Unmount(t.Context(), d.id, m.Path, false))
			check(t, exec.Command("sfdisk", "--verify", d.path).Run())
			m = d.mount()
			wantPrecious(t, m.Path)
			grow(false)
		})
	}
}

func TestAPartitionWithAnotherBehindItIsNotGrown(t *testing.T) {
	image := testimage.Make(t, 100*mib, "sfdisk -q --no-reread --no-tell-kernel IMAGE", "label: gpt\nsize=16MiB\nstart=80MiB\n")
	d := newDisk(t, "disk", image.Overlay(mib, testimage.Get(t, "ext4")))
	if grown, err := GrowPartition(t.Context(), d.mount().Path); grown || err != nil {
		t.Errorf("grown: %v, %v", grown, err)
	}
}

func expired(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestUnmountNamesHoldersAndForceEndsThem(t *testing.T) {
	for _, kind := range []string{"ext4", "btrfs"} {
		t.Run(kind, func(t *testing.T) {
			d := newDisk(t, "disk", testimage.Get(t, kind))
			m := d.mount()
			inside := hold(t, `cd "$0"; echo; exec sleep 600`, m.Path)
			stubborn := hold(t, `trap '' TERM; exec 3>"$0/log"; echo; exec sleep 600`, m.Path)
			bystander := hold(t, `echo; exec sleep 600`)

			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			defer cancel()
			wantError(t, Unmount(ctx, d.id, m.Path, false), Busy,
				fmt.Sprintf("pid %d (user root, sleep)", inside.Process.Pid), fmt.Sprintf("pid %d (user root, sleep)", stubborn.Process.Pid))
			check(t, m.Check())

			ctx, cancel = context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			check(t, Unmount(ctx, d.id, m.Path, true))
			check(t, bystander.Process.Signal(syscall.SIGUSR1))
			for cmd, want := range map[*exec.Cmd]syscall.Signal{inside: syscall.SIGTERM, stubborn: syscall.SIGKILL, bystander: syscall.SIGUSR1} {
				_ = cmd.Wait()
				if got := cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(); got != want {
					t.Errorf("%s ended by %v, want %v", cmd, got, want)
				}
			}
		})
	}
}

func TestUnmountTakesWhatLiesUnderAndBeside(t *testing.T) {
	d, elsewhere := newDisk(t, "disk", testimage.Get(t, "ext4")), mountPoint(t)
	m := d.mount()
	under := filepath.Join(m.Path, "lost+found")
	check(t, errors.Join(os.Mkdir(elsewhere, 0o755), unix.Mount(m.Path, elsewhere, "", unix.MS_BIND, ""), unix.Mount("tmpfs", under, "tmpfs", 0, "")))
	check(t, Unmount(t.Context(), d.id, m.Path, false))
	if present, _ := mountedAt(elsewhere); present != nil {
		t.Errorf("still mounted: %+v", present)
	}
}

func TestAVolumeThatIsOnlyOutOfSightIsNotSafe(t *testing.T) {
	for name, script := range map[string]string{
		"lazily detached":      `cd "$0"; umount --lazy "$0"; echo; exec sleep 600`,
		"in another namespace": `exec unshare --mount sh -c 'echo; exec sleep 600'`,
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t, "disk", testimage.Get(t, "ext4"))
			m := d.mount()
			holder := hold(t, script, m.Path)
			wantError(t, Unmount(expired(t), d.id, m.Path, false), Busy, "not safe to detach", fmt.Sprint("pid ", holder.Process.Pid))
			check(t, Unmount(t.Context(), d.id, m.Path, true))
		})
	}
}
