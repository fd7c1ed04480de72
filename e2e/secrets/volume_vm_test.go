//go:build vm

package secrets_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// This follows docs/how-to/encrypt-a-volume.md.
func TestAHomeWithTheControllersKeyComesBackWithOrWithoutTheController(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	c, disk := r.Controller(), r.Disk("home", 64*rig.MiB)
	read := func(path string) []byte {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	backup := filepath.Join(t.TempDir(), "landfall.backup")
	c.Must("secret", "set", "home-key", "--node", "dev-1", "--generate")
	c.Must("backup", backup)
	m := r.BootVM(rig.Spec{
		Image: rig.Image{Packages: []string{"cryptsetup-bin", "lvm2", "mdadm"}}, QEMU: []string{"-m", "512"}, Disks: []*rig.Disk{disk},
		Files:   map[string]string{"/usr/bin/landfall-controller": string(read(r.Binary("landfall-controller")))},
		Prepare: "chmod +x /usr/bin/landfall-controller; systemctl mask systemd-resolved.service ssh.service lvm2-monitor.service",
		UserData: fmt.Sprintf(`#cloud-config
ssh_genkeytypes: [ed25519]
users: [{name: dev, uid: 1500}]
landfall:
  controller: {addresses: [%q], token: %s}
  volumes: [{name: home, device: %s, path: /home/dev, owner: dev, format: ext4, encrypt: {secret: home-key}}]
`, c.Address, c.Token("dev-1"), disk.ID()),
	})
	m.WaitSettled(status.Ready)
	m.Want("findmnt -no TARGET --source /dev/mapper/landfall-home; stat -c %U /home/dev", "/home/dev\ndev")
	m.Must("runuser -u dev -- sh -c 'echo a day of work >/home/dev/mine'; sync")
	if found := r.Run("grep", "-qa", "a day of work", disk.Device()); found.Code != 1 {
		t.Errorf("the search for plain text on the disk: %s", found)
	}

	c.Kill()
	m.Reboot()
	m.WaitStatus("the wait for the key", func(s status.Status) bool { return len(s.Volumes) == 1 && s.Volumes[0].Code == "key_missing" })
	m.Want("runuser -u dev -- touch /home/dev/stray 2>/dev/null || echo refused", "refused")
	for _, file := range []string{backup, filepath.Join(c.Data, "secrets.key")} {
		if err := m.ExecWithInput("base64 -d >/run/"+filepath.Base(file), base64.StdEncoding.EncodeToString(read(file))).Err(); err != nil {
			t.Fatal(err)
		}
	}
	m.Want(`cd /run
		landfall-controller secret unlock home-key /dev/disk/by-id/`+disk.ID()+` --node dev-1 --backup landfall.backup --secret-key-file secrets.key >&2
		mount /dev/mapper/home-key /mnt
		cat /mnt/mine
		echo by hand >>/mnt/mine
		umount /mnt
		cryptsetup close home-key`, "a day of work")

	c.Start()
	m.WaitSettled(status.Ready)
	m.Want("cat /home/dev/mine", "a day of work\nby hand")
}
