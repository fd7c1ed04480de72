//go:build vm

package steps

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// throttle sets how many bytes a second a VM's disk takes; 0 is no limit.
func throttle(t *testing.T, m *rig.Machine, d *rig.Disk, bytes int) {
	var drives []struct {
		Qdev     string
		Inserted struct{ File string }
	}
	if err := json.Unmarshal(m.QMP("query-block", nil), &drives); err != nil {
		t.Fatal(err)
	}
	for _, drive := range drives {
		if drive.Inserted.File == d.Device() {
			m.QMP("block_set_io_throttle", map[string]any{"id": drive.Qdev, "bps": bytes, "bps_rd": 0, "bps_wr": 0, "iops": 0, "iops_rd": 0, "iops_wr": 0})
			return
		}
	}
	t.Fatalf("%s is not among %v", d.Device(), drives)
}

func TestAHungOptionalDiskIsNamedAndHoldsNoStep(t *testing.T) {
	need.Long(t)
	r := rig.New(t)
	cache := r.Disk("cache", 64*rig.MiB).Format("ext4")
	cache.Bus = rig.Virtio
	m := r.BootVM(rig.Spec{
		Disks: []*rig.Disk{cache}, KernelArguments: []string{"sysctl.vm.dirty_writeback_centisecs=0"},
		UserData: `#cloud-config
ssh_genkeytypes: [ed25519]
landfall:
  volumes: [{name: cache, device: virtio-cache, path: /cache, optional: true}]
  steps:
    - {name: writes, run: "head -c 8M /dev/zero >/cache/file; until test -e /run/go; do touch /run/waiting; sleep 1; done"}
    - {name: unrelated, run: "true"}
`})
	m.WaitFor("test -e /run/waiting")
	throttle(t, m, cache, 1)
	m.Must("touch /run/go")
	s := m.WaitSettled(status.Ready)
	wantStep(t, s, "unrelated", status.Done, 1)
	wantText(t, warnings(s, "volume_not_flushed"), "writes", "/cache", "does not answer")
	m.WaitStatus("the volume to be named", func(s status.Status) bool { return strings.HasSuffix(s.Volumes[0].Code, "unresponsive") })

	throttle(t, m, cache, 0)
	m.WaitStatus("the volume to be back", func(s status.Status) bool { return s.Volumes[0].State == status.Mounted })
	m.Want("stat -c %s /cache/file", "8388608")
}
