package volumes

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const destructiveImage = `
disk_setup: {table: {layout: true, overwrite: true}}
fs_setup: [{device: data, filesystem: ext4, partition: none, overwrite: true}]
mounts: [[data, ROOT/data]]
landfall:
  volumes: [{name: new, device: new, path: ROOT/new, format: ext4}]
`

func TestConfigurationThatWasPartlyReadChangesNoDisk(t *testing.T) {
	const off = "#cloud-config\nfs_setup: []\n"
	for name, c := range map[string]struct {
		userData, vendorData, imageFile string
		platformFailed                  bool
	}{
		"a typo in the user-data":       {userData: off + "users: [\n"},
		"a bad value in the user-data":  {userData: off + "mounts: 7\n"},
		"a typo in the vendor-data":     {userData: "#cloud-config\n{}", vendorData: off + "users: [\n"},
		"a typo in a file of the image": {userData: "#cloud-config\n{}", imageFile: off + "users: [\n"},
		"an include that failed":        {userData: "#include\nhttp://192.0.2.1/off\n"},
		"a misspelled key":              {userData: "#cloud-config\nfs_setpu: []\n"},
		"a platform that was not read":  {platformFailed: true},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fakeMachine) {
				options := func(userData, vendorData, imageFile string) Options {
					image, _ := userdata.ReadImage(fstest.MapFS{
						"etc/landfall/config.d/10.yaml": {Data: []byte(strings.ReplaceAll(destructiveImage, "ROOT", f.root))},
						"etc/landfall/config.d/20.yaml": {Data: []byte(imageFile)},
					})
					cfg, findings := userdata.Load(t.Context(), userdata.Input{
						Image: image, UserData: []byte(userData), VendorData: [][]byte{[]byte(vendorData)},
						Fetch: func(context.Context, string, bool) ([]byte, error) { return nil, errors.New("refused") },
					})
					return Options{Config: cfg, InstanceID: "i-1", ConfigValid: !findings.HasErrors()}
				}
				f.disks = map[string]*fakeDisk{"table": ext4("t"), "data": ext4("work"), "new": blank()}
				o := options(c.userData, c.vendorData, c.imageFile)
				o.ConfigValid = o.ConfigValid && !c.platformFailed
				for range 2 {
					boot := f.boot(o)
					f.after(func() {})
					f.wantLog("format partition grow grow-device")
					if len(o.Config.FSSetup) > 0 {
						wantText(t, f.wantWarnings(codeSkipped), "fs_setup of data was skipped", "disk_setup of table was skipped")
						f.wantVolume(o.Config.Mounts[0].Name, status.Mounted, "")
						f.wantVolume("new", status.Failed, "no_filesystem", "not wholly read")
					}
					boot.stop()
				}

				// The disks have been in use since, so only what is blank is formatted.
				f.boot(options("#cloud-config\n{}", "", ""))
				f.wantLog("partition format", "format new")
				f.wantVolume("new", status.Mounted, "")
				wantText(t, f.wantWarnings(codeKept), "table holds ext4", "only when a new instance first sees a disk")
			})
		})
	}
}

func TestKnownVolumesStayMountedAndGuardedWhileAPartIsMissing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["home"] = blank()
		f.boot(f.options(`landfall: {volumes: [{name: home, device: home, path: ROOT/home, format: ext4}, {name: late, device: late, path: ROOT/late}]}`)).stop()

		partial := f.options("{}")
		partial.Config.Partial = true
		boot := f.boot(partial)
		f.wantVolume("home", status.Mounted, "")
		wantText(t, f.wantWarnings(codeGuardKept), "ROOT/late stays unwritable")
		wantText(t, f.read(noticePath), "volume late is not available")
		f.wantLog("release")
		boot.stop()

		f.boot(f.options("{}"))
		f.wantLog("release", "release ROOT/home", "release ROOT/late")
		if units := f.system().unitPaths(); len(units) > 0 || f.read(noticePath) != "" {
			t.Errorf("left the units of %v, or the notice", units)
		}
	})
}

func TestNewerStateIsKeptAndNamed(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		const newer = `{"version": 99, "volumes": {"of": "another shape"}}`
		f.write("/state/state.json", newer)
		f.disks["data"] = ext4("work")
		f.boot(f.options("fs_setup: [{device: data, filesystem: ext4, partition: none, overwrite: true}]\n" +
			"landfall: {volumes: [{name: data, device: data, path: ROOT/data}]}"))
		f.wantVolume("data", status.Mounted, "")
		f.wantLog("format")
		wantText(t, f.wantWarnings(codeStateNewer), "ROOT/state/state.json", "later release")
		if err := f.system().forgetAll(loadState(f.root + "/state")); err == nil || !strings.Contains(err.Error(), "later release") {
			t.Errorf("sealing gave %v", err)
		}
		if got := f.read("/state/state.json"); got != newer {
			t.Errorf("the state is now %s", got)
		}
	})
}
