//go:build e2e

package packages_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
)

// stock is a machine with Debian's cloud-init, which sets its network up. netplan would
// match a permanent MAC, which a veth lacks.
func stock(suite, userData string, disks ...*rig.Disk) rig.Spec {
	return rig.Spec{
		Image: rig.Image{Provisioner: rig.CloudInit, Suite: suite}, Addressing: rig.DHCP, UserData: userData, Disks: disks,
		Files:   map[string]string{"/etc/cloud/cloud.cfg.d/90_rig.cfg": "datasource_list: [NoCloud]\nsystem_info: {network: {renderers: [networkd]}}\n"},
		Prepare: "systemctl enable systemd-networkd",
	}
}

// lasting prints what no change of provisioner may change, on a machine with the user dev.
const lasting = "cat /var/log/work /etc/ssh/ssh_host_ed25519_key.pub /home/dev/file; hostname; findmnt -no TARGET /home/dev"

// wantIntact reboots, and wants the machine as it was.
func wantIntact(m *rig.Machine, before, wait string) {
	m.Reboot()
	m.WaitBooted()
	m.WaitFor(wait)
	m.Must("mountpoint /home/dev")
	m.Want(lasting, before)
	m.Want("systemctl --failed --no-legend", "")
	m.MustSSH("dev", "touch written")
}

// goBack removes Landfall, and then puts cloud-init back.
func goBack(t *testing.T, r *rig.Rig, m *rig.Machine, suite, remove string) {
	before := m.Must(lasting)
	m.Must(remove)
	obeyFstab(m)
	wantIntact(m, before, "test ! -e /usr/bin/agent")
	// The folder beneath the mount is no longer locked.
	m.Must("unshare --mount sh -ec 'umount /home/dev; touch /home/dev/x; rm /home/dev/x'")

	m.WriteFile("/root/cloud-init.deb", read(t, r.DebianPackage(suite, "cloud-init")))
	m.Must("dpkg -i /root/cloud-init.deb")
	wantIntact(m, before, "test -e /run/cloud-init/result.json")
	m.Want(`test ! -e /usr/bin/agent; grep -o '"errors": .*' /run/cloud-init/result.json`, `"errors": []`)
}

func TestDebTakesCloudInitsPlaceAndGivesItBack(t *testing.T) {
	onEachSuite(t, func(t *testing.T, suite string) {
		r := rig.New(t)
		home := r.Disk("home", 64*rig.MiB).Format("ext4", "-L", "home")
		home.Links = []string{"by-label/home"}
		showUUID(r, home)
		spec := stock(suite, `#cloud-config
locale: false
hostname: mine
ssh_genkeytypes: [ed25519]
mounts: [[LABEL=home, /home/dev]]
users: [{name: dev, ssh_authorized_keys: [`+r.SSHKey()+`]}]
runcmd: [echo runcmd >>/var/log/work, chown dev /home/dev, echo precious >/home/dev/file, exit 1]
`, home)
		spec.Files["/root/landfall.deb"] = read(t, r.Deb(rig.Version))
		m := r.Boot(spec)
		m.WaitFor("test -e /run/cloud-init/result.json")
		before := m.Must(lasting)

		m.Must("apt-get -y install /root/landfall.deb")
		m.Want("readlink /usr/bin/cloud-init; systemctl is-active landfall || :", "agent\ninactive")
		for _, beforeReboot := range []string{"true", "dpkg --purge cloud-init"} {
			m.Must(beforeReboot)
			wantIntact(m, before, "systemctl is-active cloud-final.service")
			s := m.WaitSettled(status.Ready)
			if !slices.ContainsFunc(s.Warnings, func(w status.Warning) bool {
				return w.Code == "cloud_init_failed" && strings.Contains(strings.ReplaceAll(w.Message, "-user", "_user"), "scripts_user")
			}) {
				t.Errorf("no word of cloud-init's failure: %v", s.Warnings)
			}
			m.Want("cloud-init status --wait | grep -o 'status: .*'; systemctl is-enabled cloud-init-local", "status: done\nenabled")
		}
		goBack(t, r, m, suite, "apt-get -y remove landfall")
	})
}

func TestReinstallingGoesOnWhereProvisioningStopped(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Boot(rig.Spec{UserData: workspace(r), Files: map[string]string{"/root/landfall.deb": read(t, r.Deb(rig.Version))}})
	for _, remove := range []string{"--remove", "--purge"} {
		m.WaitFor("systemctl is-active landfall-login; agent status | grep 'scsi-0DO_Volume_home'")
		if got := m.Must("dpkg " + remove + " landfall 2>&1"); !strings.Contains(got, "cloud-config had not finished") {
			t.Errorf("the removal does not tell of the work that is left:\n%s", got)
		}
		m.Must("dpkg -i /root/landfall.deb")
		m.Reboot()
	}
	m.Attach(r.Disk("home", 64*rig.MiB).Format("ext4"))
	m.WaitState(status.Ready)
	m.Want("cat /var/log/work /home/dev/.ssh/authorized_keys", "appended\nruncmd\n"+r.SSHKey())
}
