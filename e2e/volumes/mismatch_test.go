//go:build e2e

package volumes

import (
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func TestAnotherDiskUnderTheSameIDIsWarnedOf(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first := r.Disk("data", 64*rig.MiB)
	m := r.Boot(rig.Spec{
		UserData: "#cloud-config\nlandfall: {volumes: [{name: data, device: scsi-0DO_Volume_data, path: /data, format: ext4}]}\n",
		Disks:    []*rig.Disk{first},
	})
	m.WaitSettled(status.Ready)
	m.Shutdown()
	m.Detach(first)
	m.Attach(r.Disk("data", 64*rig.MiB))
	m.Start()
	if s := m.WaitSettled(status.Ready); !slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == "volume_replaced" }) {
		t.Errorf("warnings = %v", s.Warnings)
	}
}

func TestVolumeWaitsForItsOwnerToExist(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{
		UserData: "#cloud-config\nlandfall: {volumes: [{name: data, device: scsi-0DO_Volume_data, path: /data, format: ext4, owner: db}]}\n",
		Disks:    []*rig.Disk{r.Disk("data", 64*rig.MiB)},
	})
	if s := m.WaitSettled(status.Failed); s.Code != "owner_missing" {
		t.Errorf("status = %+v", s.Condition)
	}
	m.WaitFor("systemctl is-active ssh.service")
	m.Must("useradd db")
	m.WaitState(status.Ready)
	m.Want("stat -c %U /data", "db")
}
