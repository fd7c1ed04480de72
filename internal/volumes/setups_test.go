package volumes

import (
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
)

func TestADiskIsPartitionedThenFormattedThenUsed(t *testing.T) {
	const text = `
disk_setup: {data: {table_type: gpt, layout: [80, [20, 82]]}}
fs_setup: [{device: data, partition: 1, filesystem: ext4, label: d}, {device: data.2, filesystem: swap}]
mounts: [[LABEL=d, ROOT/data], [data.2, none, swap, sw]]`
	for _, late := range []bool{false, true} {
		simulate(t, func(t *testing.T, f *fakeMachine) {
			if !late {
				f.disks["data"] = blank()
			}
			o := f.options(text)
			if f.boot(o); late {
				f.after(func() { f.disks["data"] = blank() })
			}
			f.wantLog("partition format swapon", "partition data", "format data-part1", "format data-part2", "swapon UUID=new-data-part2")
			f.wantVolume(mountName(o, 0), status.Mounted, "")
			wantText(t, f.read(fstabPath), "UUID=new-data-part2 none swap sw,comment=cloudconfig,nofail")
		})
	}
}

func TestADiskThatCannotBePartitionedIsNotFormattedWhole(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fakeMachine) {
		f.disks["data"], f.failures["partition"] = blank(), &mount.Error{Code: mount.FormatFailed, Message: "sfdisk is not installed"}
		o := f.options("disk_setup: {data: {layout: true}}\nfs_setup: [{device: data, filesystem: ext4, label: d}]\nmounts: [[LABEL=d, ROOT/data]]")
		f.boot(o)
		f.after(func() {})
		f.wantLog("format")
		f.wantVolume(mountName(o, 0), status.Failed, "format_failed", "sfdisk")
	})
}

func TestOverwriteActsOnceForEachInstance(t *testing.T) {
	simulate(t, func(t *testing.T, f *fakeMachine) {
		f.disks["data"] = ext4("old")
		o := f.options("fs_setup: [{device: data, filesystem: xfs, partition: none, overwrite: true}]")
		o.Provisioned = true
		f.boot(o).stop()
		f.wantLog("format")
		wantText(t, f.wantWarnings(codeKept), "holds ext4", "not xfs")

		o.Provisioned, o.InstanceID = false, "i-2"
		f.boot(o).stop()
		f.wantLog("format", "format data")
		f.boot(o).stop()
		f.wantLog("format")

		f.write("/state/state.json", "{")
		f.boot(o)
		f.wantLog("format")
		f.wantWarnings(codeState)
	})
}

func TestCustomMkfsGetsItsFields(t *testing.T) {
	fs := userdata.FSSetup{Label: "l", Filesystem: "xfs", Cmd: userdata.Command{Script: "mkfs -t %(filesystem)s -L %(label)s %(device)s 5%%"}}
	if got := customMkfs(fs, "/dev/x"); !slices.Equal(got, []string{"sh", "-c", "mkfs -t xfs -L l /dev/x 5%"}) {
		t.Errorf("got %q", got)
	}
}
