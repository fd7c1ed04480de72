//go:build images

package images

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// debianCloud has the packages of all of Debian's cloud images together, but for a
// second kernel and two large tools.
func debianCloud(r *rig.Rig) rig.Image {
	depends := r.Must("dpkg-deb", "--field", r.DebianPackage("trixie", "debian-cloud-images-packages"), "Depends")
	packages := slices.DeleteFunc(strings.Split(depends, ", "), func(name string) bool {
		return slices.Contains([]string{"linux-image-amd64", "awscli", "vim"}, name)
	})
	return rig.Image{Provisioner: rig.Nothing, Stock: true, Packages: packages}
}

func workspace(r *rig.Rig) string {
	return `#cloud-config
hostname: mine
ssh_genkeytypes: [ed25519]
users: [{name: dev, ssh_authorized_keys: [` + r.SSHKey() + `]}]
runcmd: [echo runcmd >>/home/dev/work]
landfall:
  volumes: [{name: home, device: scsi-0DO_Volume_home, path: /home/dev, owner: dev, format: ext4}]
`
}

func wantWorkspace(t *testing.T, m *rig.Machine) {
	t.Helper()
	m.WaitBooted()
	m.Want("dumpe2fs -h /dev/vda1 2>/dev/null | sed -n 's/^Filesystem state: *//p'", "clean")
	m.Want("systemctl --failed --no-legend; ls /etc/netplan; hostname -I", "50-cloud-init.yaml\n"+m.Address)
	if got := m.MustSSH("dev", "hostname; cat work; findmnt -no TARGET ."); got != "mine\nruncmd\n/home/dev" {
		t.Errorf("the login finds %q", got)
	}
}

// installGrub makes the disk in $disk boot. Without udev, update-grub could not name the root.
const installGrub = `mount ${disk}p1 /mnt; for dir in dev proc sys; do mount --rbind /$dir /mnt/$dir; done
chroot /mnt grub-install --target=i386-pc --modules='part_gpt ext2' $disk
printf '%s\n' 'linux /vmlinuz root=LABEL=root ro console=ttyS0 quiet systemd.default_device_timeout_sec=600 systemd.default_timeout_start_sec=600' \
	'initrd /initrd.img' boot >/mnt/boot/grub/grub.cfg
sync --file-system /mnt; umount --lazy /mnt
`

// autoremove prints what it takes. netplan counts as a dependency, as on Ubuntu.
const autoremove = `mount ${disk}p1 /mnt; for dir in dev proc; do mount --rbind /$dir /mnt/$dir; done
chroot /mnt sh -ec 'apt-mark auto netplan.io; apt-get -y autoremove --purge' >log
sed -n 's/^Removing \([^ :]*\).*/\1/p' log
sync --file-system /mnt; umount --lazy /mnt
`

func TestRecipeForAVendorsImageAndTheWayBack(t *testing.T) {
	r := rig.New(t)
	recipe := regexp.MustCompile(`(?m)^virt-customize .*$`).FindString(read(t, r.Source("docs/how-to/move-from-cloud-init.md")))
	m := r.VM(rig.Spec{
		Image: debianCloud(r), BootLoader: true, Addressing: rig.DHCP,
		UserData: workspace(r), Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)},
	})

	// libguestfs needs a kernel installed, which a container spares the host.
	tools := r.Boot(rig.Spec{
		Image: rig.Image{Provisioner: rig.Nothing, Stock: true, Packages: []string{"guestfs-tools", "qemu-utils"}},
		Files: map[string]string{"/root/dist/" + filepath.Base(r.Deb(rig.Version)): read(t, r.Deb(rig.Version))},
		Disks: []*rig.Disk{m.Root}, Timeout: 20 * time.Minute,
	})
	onDisk := func(script string) string {
		t.Helper()
		// A disk and its partition each have a cache of their own.
		return tools.Must("export disk=" + m.Root.Device() + "; cd /root; unshare --mount sh -e <<'EOF'\n" + script + "\nEOF\nblockdev --flushbufs ${disk}p1 $disk")
	}
	tools.WaitBooted()
	onDisk(installGrub)
	onDisk("qemu-img convert -f raw -O qcow2 $disk debian.qcow2\n" + recipe + " </dev/null\nqemu-img convert -n -O raw debian.qcow2 $disk")
	removed := strings.Fields(onDisk(autoremove))
	if !slices.Contains(removed, "python3-jsonpatch") {
		t.Fatalf("autoremove did not take cloud-init's libraries, only %v", removed)
	}
	t.Logf("autoremove took %v", removed)
	tools.Shutdown()

	m.Start()
	if s := m.WaitSettled(status.Ready); len(s.Warnings) > 0 {
		t.Errorf("the node warns: %v", s.Warnings)
	}
	wantWorkspace(t, m)
	m.Must("command -v netplan; command -v growpart; command -v lsb_release; command -v sfdisk; command -v locale-gen")

	m.Must("dpkg --purge landfall")
	m.Reboot()
	wantWorkspace(t, m)
}

func TestWrapOnAVendorsImage(t *testing.T) {
	r := rig.New(t)
	deb, dir := r.Deb(rig.Version), t.TempDir()
	for name, content := range map[string]string{"user-data": workspace(r), "SHA256SUMS": r.Must("sha256sum", deb)} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	url := r.Serve(rig.Host+":0", http.FileServer(http.Dir(filepath.Dir(deb))))
	m := r.BootVM(rig.Spec{
		Image: debianCloud(r), Addressing: rig.DHCP, Disks: []*rig.Disk{r.Disk("home", 64*rig.MiB)},
		UserData: r.Must(r.Binary("agent"), "wrap", dir+"/user-data", "--from", url, "--sums", dir+"/SHA256SUMS"),
	})
	boot := m.BootID()
	m.WaitFor("test -S /run/landfall/agent.sock")
	if s := m.WaitSettled(status.Ready); len(s.Warnings) > 0 || m.BootID() != boot {
		t.Errorf("the node has rebooted, or warns: %v", s.Warnings)
	}
	wantWorkspace(t, m)
}
