//go:build vm

package packages_test

import (
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// On an overlay, files seem to be on another device than their folder, so setfiles would
// not come to them by itself.
const labelEverything = "rm /.autorelabel; { echo /; find / -xdev ! -type d; } | setfiles -F -m -f - /etc/selinux/default/contexts/files/file_contexts"

// The rig masks the units that make /dev/mapper/control, which a confined cryptsetup may not make.
const staticNodes = "systemctl unmask kmod-static-nodes.service systemd-tmpfiles-setup-dev-early.service systemd-tmpfiles-setup-dev.service; "

// One boot serves two needs for a real kernel: SELinux in enforcing mode, and the firmware's UUID by which
// the clone of an image that was not sealed is noticed.
func TestUnsealedCloneIsNoticedAndLabelsItsFilesForSELinux(t *testing.T) {
	need.Long(t)
	r := rig.New(t)
	builder := r.Boot(rig.Spec{
		Image:    rig.Image{Packages: []string{"cryptsetup-bin", "policycoreutils", "selinux-policy-default"}},
		UserData: "#cloud-config\nusers: []\n",
	})
	builder.WaitSettled(status.Ready)
	builder.Shutdown()
	builder.Offline("rm -r /var/lib/cloud/seed /etc/systemd/network/*")

	m := r.BootVM(rig.Spec{
		From:            builder,
		Addressing:      rig.DHCP,
		Prepare:         staticNodes + labelEverything,
		KernelArguments: []string{"lsm=capability,selinux", "enforcing=1", "audit=1"},
		QEMU:            []string{"-uuid", "6f1d3a52-0c7e-4b0b-8f55-2f6a9d1c4e77"},
		Disks:           []*rig.Disk{r.Disk("home", 64*rig.MiB)},
		RootSlack:       64 * rig.MiB,
		MetaData:        "instance-id: clone\n",
		UserData: `#cloud-config
hostname: clone
timezone: Asia/Tokyo
users:
  - {name: dev, sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [` + r.SSHKey() + `]}
  - {name: ops, plain_text_passwd: secret, lock_passwd: false, ssh_authorized_keys: [` + r.SSHKey() + `]}
write_files:
  - {path: /var/www/html/index.html, content: hello}
  - {path: /home/dev/.config/app/settings, content: x, owner: "dev:dev"}
landfall:
  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4, encrypt: {key_command: echo key}}]
  steps: [{name: first, user: dev, run: id -un >/var/tmp/step}]
`,
	})
	s := m.WaitSettled(status.Ready)
	if !slices.ContainsFunc(s.Warnings, func(w status.Warning) bool { return w.Code == "image_not_sealed" }) {
		t.Errorf("no warning that the image was not sealed: %v", s.Warnings)
	}
	for _, user := range []string{"ops", "dev"} {
		if login := m.SSH(user, "cat /sys/fs/selinux/enforce; echo; echo note >notes; id -un"); login.Stdout != "1\n"+user+"\n" || login.Code != 0 {
			t.Errorf("the login of %s: %s\n%s", user, login, m.Exec("dmesg | grep denied"))
		}
	}
	// Confined tools have read their input, and been heard.
	m.Want(`passwd -S ops | cut -d' ' -f2; echo $(($(cat /sys/class/block/vda1/size) > 4194304)); cat /var/tmp/step`, "P\n1\ndev")
	m.Want("stat -c %C /home/dev/.ssh/authorized_keys /etc/ssh/ssh_host_ed25519_key | cut -d: -f3", "ssh_home_t\nsshd_key_t")
	// .landfall keeps the label that it inherits, as docs/reference/images.md says.
	m.Want(`restorecon -Rnv -e /home/dev/.landfall /home /var/www /var/lib/cloud /var/lib/landfall /var/log/landfall \
		/etc/ssh /etc/sudoers.d /etc/systemd/network /etc/hostname /etc/hosts /etc/localtime /etc/passwd /etc/shadow /etc/fstab`, "")
}
