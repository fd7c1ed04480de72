package volumes

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/mount"
)

func overwriting(device string) string {
	return "fs_setup: [{device: " + device + ", filesystem: ext4, partition: none, overwrite: true}]\n"
}

func TestOverwriteHasOneChanceForEachInstance(t *testing.T) {
	const mounted = "mounts: [[data, ROOT/data]]\n"
	for name, firstBoot := range map[string]func(*fakeMachine){
		"it has acted, under another name": func(f *fakeMachine) {
			f.boot(f.options(overwriting("by-id"))).stop()
			f.wantLog("format", "format data")
		},
		"it was skipped for a typo":     func(f *fakeMachine) { f.boot(f.options(overwriting("data") + mounted + "disk_setpu: {}")).stop() },
		"the disk was a volume":         func(f *fakeMachine) { f.boot(f.options(mounted)).stop() },
		"the disk was left to a script": func(f *fakeMachine) { f.boot(f.options("{}")).stop() },
		"it came by apply, or after cloud-init": func(f *fakeMachine) {
			o := f.options(overwriting("data"))
			o.Provisioned = true
			f.boot(o).stop()
			f.wantLog("format")
		},
		"the journal could not be read": func(f *fakeMachine) {
			f.failures["journal"] = errors.New("damaged")
			f.boot(f.options(overwriting("data") + mounted)).stop()
			f.wantLog("format")
			f.wantVolume(f.volumes[0].Name, status.Mounted, "")
			clear(f.failures)
		},
		"the instance was not known": func(f *fakeMachine) {
			o := f.options(mounted)
			o.InstanceID = ""
			f.boot(o).stop()
		},
		"the first release recorded it": func(f *fakeMachine) {
			f.write("/state/state.json", `{"version":1,"volumes":null,"instance":"i-1","set_up":["fs_setup of by-id"]}`)
		},
		"the first release mounted the disk": func(f *fakeMachine) {
			f.write("/state/state.json", `{"version":1,"volumes":[{"name":"d","path":"ROOT/d","guarded":false,"uuid":"old"}],"instance":"i-1","set_up":null}`)
		},
		"the state is damaged": func(f *fakeMachine) { f.write("/state/state.json", "{") },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fakeMachine) {
				f.disks["data"] = ext4("old")
				f.disks["data"].ids = []string{"by-id"}
				firstBoot(f)
				o := f.options(overwriting("data"))
				f.boot(o).stop()
				f.wantLog("format")
				if loadState(f.root + "/state").saysUsed("i-1") {
					t.Error("the use is still recorded outside the journal")
				}
				check(t, os.RemoveAll(f.root+"/state"))
				f.boot(o).stop()
				f.wantLog("format")

				o.InstanceID = "i-2"
				f.boot(o).stop()
				f.wantLog("format", "format data")
			})
		})
	}
}

func TestASealedBuilderKeepsItsDisks(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["data"] = ext4("old")
		o := f.options(overwriting("data") + "mounts: [[data, ROOT/data]]\n")
		f.boot(o).stop()
		f.wantLog("format", "format data")
		for range 2 {
			check(t, f.system().forgetAll(loadState(f.root+"/state")))
			clear(f.notes)
			if left := f.read("/state/state.json"); strings.Contains(left, "i-1") || strings.Contains(left, "data") {
				t.Errorf("the image tells of the builder: %s", left)
			}
			f.boot(o).stop()
			f.wantLog("format")
		}
		o.InstanceID = "i-2"
		f.boot(o).stop()
		f.wantLog("format", "format data")
	})
}

func TestALateDiskIsOverwrittenOnlyAtFirstSight(t *testing.T) {
	for name, c := range map[string]struct {
		device string
		then   func(*fakeMachine, running)
		want   []string
	}{
		"it arrives":             {"late", func(f *fakeMachine, _ running) { f.after(func() { f.disks["late"] = ext4("l") }) }, []string{"format late"}},
		"a script has made it":   {"LABEL=l", func(f *fakeMachine, _ running) { f.after(func() { f.disks["late"] = ext4("l") }) }, nil},
		"an old disk is renamed": {"late", func(f *fakeMachine, _ running) { f.after(func() { f.disks["data"].ids = []string{"by-id", "late"} }) }, nil},
		"it came during a drain": {"late", func(f *fakeMachine, boot running) {
			boot.stop()
			f.with(func() { f.disks["late"] = ext4("l") })
			f.resume(boot.Manager)
			f.after(func() {})
		}, nil},
		"it was in use when it was seen": {"late", func(f *fakeMachine, _ running) {
			f.after(func() { f.disks["late"], f.failures["format"] = ext4("l"), &mount.Error{Code: mount.Busy} })
			f.after(func() { clear(f.failures) })
		}, []string{"fail to format late"}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, f *fakeMachine) {
				f.disks["data"] = ext4("old")
				f.disks["data"].ids = []string{"by-id"}
				c.then(f, f.boot(f.options(overwriting(c.device))))
				f.wantLog("format fail", c.want...)
			})
		})
	}
}

func TestAVolumeThatANewConfigurationLacksIsKeptForTheBoot(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["home"], f.disks["data"] = ext4("h"), ext4("d")
		f.boot(f.options(`mounts: [[data, ROOT/data]]
landfall: {volumes: [{name: home, device: home, path: ROOT/home}, {name: late, device: late, path: ROOT/late}]}`)).stop()

		o := f.options(overwriting("data"))
		o.Provisioned = true
		applied := f.replace(o)
		f.after(func() {})
		wantText(t, f.wantWarnings(codeRemoved), "ROOT/home stays mounted", "ROOT/data stays mounted", "ROOT/late stays unwritable")
		f.wantLog("release unmount format")
		applied.stop()
		check(t, applied.Unmount(t.Context(), false))
		if len(f.mounted) > 0 || !f.guarded[f.root+"/home"] || !f.guarded[f.root+"/late"] {
			t.Errorf("after a drain, %v is mounted and %v guarded", f.mounted, f.guarded)
		}

		f.boot(f.options(overwriting("data")))
		f.wantLog("release format", "release ROOT/home", "release ROOT/late")
	})
}
