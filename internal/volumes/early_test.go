package volumes

import (
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
)

func TestAPathThatTheBootUsesGetsNothingThatSystemdWouldWaitFor(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		// As the first release left it.
		f.write(unitDir+"/"+mountUnit(f.root+"/var/log"), unitText(f.root+"/var/log", false))
		f.write(fstabPath, "LABEL=t ROOT/var/tmp ext4 nofail,comment=landfall 0 0\n")
		f.disks["t"] = ext4("t")
		f.boot(f.options(`mounts: [[LABEL=t, ROOT/var/tmp]]
landfall: {volumes: [{name: log, device: log, path: ROOT/var/log}, {name: app, device: app, path: ROOT/var/log/app}]}`)).stop()
		f.wantVolume("log", status.Waiting, "device_missing")
		if units := f.system().unitPaths(); len(units) != 1 || len(f.guarded) != 1 || !f.guarded[units[0]] || f.short(units[0]) != "ROOT/var/log/app" || f.read(fstabPath) != "" {
			t.Errorf("units for %v, guards on %v, and in fstab %q", units, f.guarded, f.read(fstabPath))
		}
		wantText(t, f.read(earlyUnitLink), "Before=basic.target")

		if f.boot(f.options("{}")); f.read(earlyUnitLink) != "" {
			t.Error("the wait is left without a volume")
		}
	})
}
