package blockdev

import (
	"os"
	"path/filepath"
	"testing"
	"unsafe"
)

// sysfs writes a disk's attributes. Its device lies where Hyper-V's would.
func sysfs(t *testing.T, name, address, controller string, attributes map[string]string) *Device {
	t.Helper()
	root := t.TempDir()
	sys, device := filepath.Join(root, name), filepath.Join(root, "vmbus/host1/target1:0:0", address)
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	check(os.MkdirAll(sys, 0o755))
	check(os.MkdirAll(device, 0o755))
	check(os.Symlink(device, filepath.Join(sys, "device")))
	check(os.WriteFile(filepath.Join(root, "vmbus/device_id"), []byte(controller+"\n"), 0o644))
	for file, value := range attributes {
		check(os.WriteFile(filepath.Join(sys, file), []byte(value), 0o644))
	}
	return &Device{Sys: sys}
}

func scsi(vendor, model string, codeSet, kind byte, designator string) map[string]string {
	page := append([]byte{0, 0x83, 0, byte(4 + len(designator)), codeSet, kind, 0, byte(len(designator))}, designator...)
	return map[string]string{"device/vendor": vendor + "   \n", "device/model": model + "    \n", "device/vpd_pg83": string(page)}
}

func nvme(model, serial, namespace string) map[string]string {
	return map[string]string{"device/model": model + "      \n", "device/serial": serial + "\n", "nsid": namespace + "\n"}
}

func TestCloudIDsNeedNoUdevRules(t *testing.T) {
	const (
		openStack  = "0b3c1a52-77de-4f0a-9c55-2e1d8e6f4a90"
		azureData  = "{f8b3781b-1e82-4818-a1c3-63d806ec15bb}"
		azureFixed = "{f8b3781a-1e82-4818-a1c3-63d806ec15bb}"
	)
	for _, c := range []struct {
		name, kernel, address, controller string
		attributes                        map[string]string
		// vendor is what an NVMe Identify reply holds at vendorAt.
		vendor       string
		vendorAt     int
		answers, not []string
	}{
		{
			name: "DigitalOcean", kernel: "sda", attributes: scsi("DO", "Volume", 2, 0, "home"),
			answers: []string{"scsi-0DO_Volume_home", "home"}, not: []string{"hom", "home2"},
		},
		{name: "Hetzner", kernel: "sdb", attributes: scsi("HC", "Volume", 2, 0, "1234567"), answers: []string{"scsi-0HC_Volume_1234567", "1234567"}},
		{name: "GCE on SCSI", kernel: "sdb", attributes: scsi("Google", "PersistentDisk", 2, 0, "data"), answers: []string{"data", "google-data"}},
		{
			name: "WWN", kernel: "sdb", attributes: scsi("VMware", "Virtual disk", 1, 3, "\x60\x00\xc2\x91\x00\x00\x00\xab"),
			answers: []string{"wwn-0x6000c291000000ab", "0x6000c291000000ab", "naa.6000c291000000ab", "scsi-36000c291000000ab"},
		},
		{name: "a port's name", kernel: "sdb", attributes: scsi("A", "B", 1, 0x13, "\x50\x01"), not: []string{"wwn-0x5001"}},
		{
			name: "OpenStack on virtio", kernel: "vdb", attributes: map[string]string{"serial": openStack[:20]},
			answers: []string{openStack, openStack[:20], "virtio-" + openStack, "virtio-" + openStack[:20]}, not: []string{openStack[:19]},
		},
		{name: "a serial under the limit", kernel: "vdb", attributes: map[string]string{"serial": "home"}, answers: []string{"virtio-home"}, not: []string{"home-2"}},
		{name: "no serial", kernel: "vdb", not: []string{"", "virtio-"}},
		{name: "Xen", kernel: "xvdf", answers: []string{"/dev/sdf"}},
		{
			name: "Azure data disk", kernel: "sdc", address: "1:0:0:10", controller: azureData,
			answers: []string{"azure/scsi1/lun10", "azure/data/by-lun/10", "lun10", "10"}, not: []string{"lun1", "ephemeral0"},
		},
		{name: "Azure temporary disk", kernel: "sdb", address: "0:0:0:1", controller: azureFixed, answers: []string{"ephemeral0", "azure/resource"}, not: []string{"lun1"}},
		{name: "Azure system disk", kernel: "sda", address: "0:0:0:0", controller: azureFixed, not: []string{"lun0", "0"}},
		{name: "Azure on NVMe", kernel: "nvme0n2", attributes: nvme("MSFT NVMe Accelerator v1.0", "SN: 000001", "12"), answers: []string{"azure/scsi1/lun10"}},
		{
			name: "EBS", kernel: "nvme1n1", attributes: nvme("Amazon Elastic Block Store", "vol0123456789abcdef0", "1"), vendor: "/dev/sdf    ", vendorAt: 3072,
			answers: []string{"vol-0123456789abcdef0", "nvme-Amazon_Elastic_Block_Store_vol0123456789abcdef0_1", "/dev/sdf", "/dev/xvdf"},
			not:     []string{"vol-0123456789abcdef1", "/dev/sdg"},
		},
		{
			name: "GCE on NVMe", kernel: "nvme0n2", attributes: nvme("nvme_card-pd", "nvme_card-pd", "2"), vendor: `{"device_name":"data"}`, vendorAt: 384,
			answers: []string{"data", "google-data"},
		},
	} {
		if c.address == "" {
			c.address = "0:0:0:0"
		}
		d := sysfs(t, c.kernel, c.address, c.controller, c.attributes)
		if c.attributes["nsid"] == "" {
			identify(d)
		} else {
			identifyNVMe(d, func(uint32, uint32) []byte {
				reply := make([]byte, nvmeReplySize)
				copy(reply[c.vendorAt:], c.vendor)
				return reply
			})
		}
		for _, id := range c.answers {
			if !d.Answers(id) {
				t.Errorf("%s does not answer to %q: %+v", c.name, id, d)
			}
		}
		for _, id := range c.not {
			if d.Answers(id) {
				t.Errorf("%s answers to %q", c.name, id)
			}
		}
	}
}

func TestNVMeCommandHasTheKernelsLayout(t *testing.T) {
	var c nvmeCommand
	got := [...]uintptr{unsafe.Offsetof(c.namespace), unsafe.Offsetof(c.data), unsafe.Offsetof(c.dataSize), unsafe.Offsetof(c.kind), unsafe.Sizeof(c)}
	if want := [...]uintptr{4, 24, 36, 40, 72}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
