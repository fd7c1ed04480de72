package network

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func image(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for path, text := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(root+path), 0o755), os.WriteFile(root+path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// everything has each service installed and enabled.
func everything() map[string]string {
	return map[string]string{
		"/usr/sbin/netplan": "", "/usr/lib/systemd/systemd-networkd": "", "/etc/network/interfaces": "source /etc/network/interfaces.d/*",
		"/usr/lib/systemd/system/networking.service": "", "/etc/systemd/system/multi-user.target.wants/networking.service": "",
		"/usr/lib/systemd/system/NetworkManager.service": "", "/etc/systemd/system/multi-user.target.wants/NetworkManager.service": "",
		"/usr/lib/systemd/system/wicked.service": "", "/etc/systemd/system/multi-user.target.wants/wicked.service": "",
	}
}

func TestTheServiceIsOneThatTheImageRuns(t *testing.T) {
	files := everything()
	if s, err := chooseService(image(t, files), []string{"freebsd", "sysconfig"}); err != nil || s.name() != networkManager {
		t.Errorf("the image's preference gave %v, %v", s, err)
	}
	for _, step := range [][2]string{
		{netplan, "/usr/sbin/netplan"},
		{ifupdown, "/etc/systemd/system/multi-user.target.wants/networking.service"},
		{networkManager, "/etc/systemd/system/multi-user.target.wants/NetworkManager.service"},
		{wicked, "/etc/systemd/system/multi-user.target.wants/wicked.service"},
		{networkd, "/usr/lib/systemd/systemd-networkd"},
	} {
		if s, err := chooseService(image(t, files), nil); err != nil || s.name() != step[0] {
			t.Fatalf("the service is %v, %v; want %s", s, err, step[0])
		}
		delete(files, step[1])
	}
	if s, err := chooseService(image(t, files), nil); s != nil || err == nil {
		t.Errorf("with none the service is %v", s)
	}
}

func TestANICThatTheImageConfiguresIsNoticed(t *testing.T) {
	for _, test := range []struct{ path, text, want string }{
		{"/etc/systemd/network/a.network", "[Match]\nName=eth0 en*\n", networkd},
		{"/etc/systemd/network/a.network", "[Match]\nType=ether\nKind=!*\n", networkd},
		{"/etc/systemd/network/a.network", "[Match]\nMACAddress=52:54:00:00:00:99\n", ""},
		{"/etc/systemd/network/a.network", "[Match]\nType=wlan\n", ""},
		{networkdPrefix + "ens3.network", "[Match]\nName=ens3\n", ""},
		{"/etc/netplan/90-default.yaml", "network: {version: 2, ethernets: {all: {match: {name: \"en*\"}, dhcp4: true}}}", netplan},
		{"/etc/netplan/90-default.yaml", "network: {version: 2, ethernets: {eth0: {dhcp4: true}}}", ""},
		{"/etc/network/interfaces.d/lan", "iface br0 inet dhcp\n bridge_ports ens3\n", ifupdown},
		{"/etc/NetworkManager/system-connections/a", "[connection]\ntype=ethernet\n", networkManager},
		{"/etc/NetworkManager/system-connections/a", "[connection]\ntype=ethernet\ninterface-name=ens4\n", ""},
		{ifcfgPrefix + "ens3", "BOOTPROTO=dhcp\n", wicked},
		{ifcfgPrefix + "lo", "", ""},
	} {
		files := everything()
		files[test.path] = test.text
		got := ""
		if s := claimant(image(t, files), fourNICs()[0]); s != nil {
			got = s.name()
		}
		if got != test.want {
			t.Errorf("%+v is claimed by %q", test, got)
		}
	}
}

func TestCloudInitsFilesAreAdoptedOnlyOnTheirOwnMachine(t *testing.T) {
	for _, test := range []struct {
		text, instance string
		want           bool
	}{
		{"macaddress: 52:54:00:00:00:02", "", true},
		{"macaddress: 52:54:00:00:00:99", "", false},
		{"eth0: {}", "i-1", true},
		{"eth0: {}", "i-2", false},
	} {
		root := image(t, map[string]string{"/var/lib/cloud/data/instance-id": "i-1\n", netplanFile: test.text})
		if got := adopt(root, test.instance, fourNICs()); (got != nil) != test.want {
			t.Errorf("%+v gave %+v", test, got)
		}
	}
}

func TestCloudInitsIfcfgFilesAreAdopted(t *testing.T) {
	for text, want := range map[string]bool{
		"# Created by cloud-init automatically, do not edit.\n#\nDEVICE=eth0\nHWADDR=52:54:00:00:00:02\n":     true,
		"# Created by cloud-init on instance boot automatically, do not edit.\n#\nHWADDR=52:54:00:00:00:02\n": true,
		"DEVICE=eth0\nHWADDR=52:54:00:00:00:02\n":                                                             false,
	} {
		root := image(t, map[string]string{"/var/lib/cloud/data/instance-id": "i-1\n", "/etc/sysconfig/network-scripts/ifcfg-eth0": text})
		last := adopt(root, "i-1", fourNICs())
		if got := (Request{Instance: "i-1", Config: &Config{}}).keeps(last) && last.fits(fourNICs()); got != want {
			t.Errorf("%q gave %+v", text, last)
		}
	}
}

func TestFilesWrittenWithoutAnIDStayWhenTheImageGivesOne(t *testing.T) {
	for _, r := range []Request{{}, {WasNameless: true}, {WasNameless: true, Stranger: true}} {
		r.Instance, r.Config = "iid-datasource-none", &Config{}
		if got := r.keeps(&record{}); got != (r.WasNameless && !r.Stranger) {
			t.Errorf("%+v: got %v", r, got)
		}
	}
}
