//go:build e2e

package packages_test

import (
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// storedMachine is the machine that left what is in a folder of testdata: its
// user-data, under root/ what the agent stored, and under home/ what was on that volume.
// Never write those files again: a new format gets a new folder.
func storedMachine(t *testing.T, r *rig.Rig, dir string) rig.Spec {
	return rig.Spec{
		UserData: read(t, dir+"/user-data"), MetaData: "instance-id: stored\n",
		Addressing: rig.DHCP, MACs: []string{"52:54:00:00:00:01"}, Files: map[string]string{},
		Disks: []*rig.Disk{
			r.Disk("home", 64*rig.MiB).Format("ext4", "-U", "11111111-1111-4111-8111-111111111111"),
			r.Disk("scratch", 64*rig.MiB).Format("ext4"),
		},
	}
}

func TestWhatAnEarlierReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	const dir = "testdata/format-1"
	r := rig.New(t)
	spec := storedMachine(t, r, dir)
	err := fs.WalkDir(os.DirFS(dir+"/root"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			spec.Files["/"+name] = read(t, dir+"/root/"+name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	spec.Disks[0].Mounted(func(home string) error {
		if err := os.CopyFS(home, os.DirFS(dir+"/home")); err != nil {
			return err
		}
		return os.Chown(home, 1000, 1000)
	})
	scratch := spec.Disks[1].Digest()
	// Without the seed, all must come from what was stored.
	spec.UserData, spec.MetaData, spec.Prepare = "", "", "useradd --uid 1000 dev; ssh-keygen -A"

	m := r.Boot(spec)
	s := m.WaitSettled(status.Ready)
	if want := []string{"platform_gone", "overwrite"}; !slices.Equal(rig.WarningCodes(s), want) || s.InstanceID != "stored" {
		t.Errorf("want the instance stored and the warnings %q, got %q and %+v", want, s.InstanceID, s.Warnings)
	}
	m.Want("cat /var/tmp/work; test ! -e /etc/greeting; tail -n 1 /etc/systemd/network/10-cloud-init-eth0.network", "boot\n# edited")
	if spec.Disks[1].Digest() != scratch {
		t.Error("overwrite: true had a second turn")
	}

	// The volume's record says that the line was appended once, although it has gone since.
	m.Must("echo mine >/home/dev/notes; agent retry cloud-config/write_files@home")
	m.WaitStatus("the retry", func(s status.Status) bool {
		step := rig.StepOf(s, "cloud-config/write_files@home")
		return step.State == status.Done && step.Attempts == 2
	})
	m.Want("cat /home/dev/notes", "mine")
}
