//go:build vm

package platforms_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
	"github.com/landfall-agent/landfall/internal/testing/need"
)

// The user's network data has a bond and a VLAN, which only a VM's kernel is sure to have.
func TestKubeVirtConfigDrive(t *testing.T) {
	need.Long(t)
	t.Parallel()
	const uuid = "5d307ca9-b3ef-428c-8861-06e72d69f223"
	r := rig.New(t)
	drive := r.ISO("config-2", map[string]string{
		"openstack/latest/meta_data.json": `{"instance_id": "web-1.default", "uuid": "` + uuid + `", "hostname": "web-1",
			"public_keys": {"0": "` + r.SSHKey() + `"}}`,
		"openstack/latest/user_data":         countRuns,
		"openstack/latest/network_data.json": sample(t, r, "network_data.json"),
	})
	m := r.BootVM(rig.Spec{
		Disks: []*rig.Disk{drive}, Addressing: rig.DHCP, MACs: []string{mac1, mac2, mac3},
		QEMU: []string{"-smbios", "type=1,manufacturer=KubeVirt,family=KubeVirt,uuid=" + uuid},
		// The bond has no partner, so it never comes online. The rule holds udev where a busy
		// machine may: it has written the first NIC's record, and has yet to rename it.
		Prepare: `systemctl mask systemd-networkd-wait-online
cat >/etc/udev/rules.d/10-slow.rules <<'EOF'
SUBSYSTEM=="net", ACTION=="add", ATTR{address}=="` + mac1 + `", PROGRAM="/bin/sh -c 'echo E:ID_RENAMING=1 >/run/udev/data/n%E{IFINDEX}; sleep 3'"
EOF`,
	})
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "configdrive", uuid)
	wantWarnings(t, s)
	if got := m.MustSSH("debian", "hostname; sudo cat /root/runs"); got != "web-1\nuser" {
		t.Errorf("the hostname and the runs are %q", got)
	}
	m.WaitFor(`cd /sys/class/net; test $(wc -w <bond0/bonding/slaves) = 2; ip -d link show bond0.101 | grep 'id 101'`)
	m.Want("cd /sys/class/net/bond0/bonding; cat mode xmit_hash_policy miimon ../../bond0.101/address", "802.3ad 4\nlayer3+4 1\n100\n52:54:00:00:00:65")
}

func TestProxmoxSeedWithAStaticAddress(t *testing.T) {
	need.Long(t)
	t.Parallel()
	const id = "0c4f5e1b9a7d3e2f8b6a4c1d0e9f8a7b6c5d4e3f"
	r := rig.New(t)
	disc := r.ISO("cidata", map[string]string{
		"meta-data":   "instance-id: " + id + "\n",
		"vendor-data": "",
		"user-data": countRuns + `hostname: web-1
manage_etc_hosts: true
fqdn: web-1.fleet.test
user: admin
ssh_authorized_keys: [` + r.SSHKey() + `]
chpasswd: {expire: False}
users: [default]
`,
		"network-config": `version: 1
config:
    - type: physical
      name: eth0
      mac_address: '` + mac1 + `'
      subnets:
      - type: static
        address: '192.0.2.101'
        netmask: '255.255.255.0'
        gateway: '192.0.2.1'
    - type: nameserver
      address:
      - '192.0.2.1'
      search:
      - 'fleet.test'
`,
	})
	disc.Bus = rig.CDROM
	m := r.BootVM(rig.Spec{Disks: []*rig.Disk{disc}, Addressing: rig.Unaddressed, MACs: []string{mac1}})
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "nocloud", id)
	wantWarnings(t, s)
	if got := m.MustSSH("admin", "hostname -f"); got != "web-1.fleet.test" {
		t.Errorf("the hostname is %q", got)
	}
	waitAddress(m, "eth0", "192.0.2.101/24")
	m.Want("resolvectl domain eth0 | grep -o fleet.test; ip route show default | cut -d' ' -f3,5", "fleet.test\n192.0.2.1 eth0")
}

func TestEC2BySMBIOSWithAnNVMeVolume(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	i := guest(r)
	// The volume is named by its serial: QEMU cannot imitate the model name of EBS.
	i.UserData += "landfall: {volumes: [{name: home, device: vol0123456789abcdef0, path: /home/debian, owner: debian, format: ext4}]}\n"
	c := cloud.EC2(i)
	serve(r, c)
	volume := r.Disk("vol0123456789abcdef0", 64*rig.MiB)
	volume.Bus = rig.NVMe
	m := r.BootVM(rig.Spec{
		Disks: []*rig.Disk{volume}, Addressing: rig.DHCP, MACs: []string{mac1},
		QEMU: []string{"-smbios", "type=1,manufacturer=Amazon EC2,uuid=" + c.DMI["product_uuid"], "-smbios", "type=2,asset=" + c.InstanceID},
	})
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "ec2", c.InstanceID)
	wantWarnings(t, s)
	if got := m.MustSSH("debian", "hostname -s; findmnt -no SOURCE ~"); got != "web-1\n/dev/nvme0n1" {
		t.Errorf("the hostname and the home are %q", got)
	}
}

// Only a VM's kernel is sure to mount UDF.
func TestAzureProvisioningDisc(t *testing.T) {
	need.Long(t)
	t.Parallel()
	r := rig.New(t)
	c := cloud.Azure(guest(r))
	serve(r, c)
	dir := t.TempDir()
	ovf, image := filepath.Join(dir, "ovf-env.xml"), filepath.Join(dir, "disc")
	if err := os.WriteFile(ovf, []byte(cloud.OVF("web-1", "", countRuns+"bootcmd: [touch /root/from-the-disc]\n")), 0o644); err != nil {
		t.Fatal(err)
	}
	r.Must(need.Program(t, "genisoimage"), "-quiet", "-udf", "-V", "rd_rdfe_stable", "-o", image, ovf)
	disc := r.DiskFrom("provisioning", image)
	disc.Bus = rig.CDROM
	m := r.BootVM(rig.Spec{
		Disks: []*rig.Disk{disc}, Addressing: rig.DHCP, MACs: []string{mac1},
		QEMU: []string{"-smbios", "type=1,uuid=" + c.InstanceID, "-smbios", "type=3,asset=" + c.DMI["chassis_asset_tag"]},
	})
	s := m.WaitSettled(status.Ready)
	wantInstance(t, s, "azure", c.InstanceID)
	wantWarnings(t, s)
	m.MustSSH(cloud.AzureUser, "sudo test -e /root/from-the-disc")
	waitAddress(m, "eth0", leased)
	m.Want("grep -cw udf /proc/filesystems; grep -c sr0 /proc/mounts || true", "1\n0")
	if !slices.Equal(c.Reports(), []string{"Ready"}) {
		t.Errorf("the reports are %v", c.Reports())
	}
}
