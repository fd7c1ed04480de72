package network

import (
	"maps"
	"net/netip"
	"strings"
	"testing"
)

func TestNetplanIsSparedOnlyWhereItsResultIsCertain(t *testing.T) {
	type files = map[string]string
	for name, test := range map[string]struct {
		change func(*Config, *Interface)
		more   files
		// want is a part of the file, if there is one.
		want string
	}{
		"by address": {want: "[Match]\nPermanentMACAddress=52:54:00:00:00:01\nName=ens3\n\n[Network]\nDHCP=ipv4\n"},
		"on Hyper-V": {
			change: func(_ *Config, i *Interface) { i.driver = "hv_netvsc" },
			want:   "[Match]\nDriver=hv_netvsc\nPermanentMACAddress=",
		},
		"an MTU":             {change: func(_ *Config, i *Interface) { i.MTU = 9000 }},
		"a name server":      {change: func(_ *Config, i *Interface) { i.DNS = []netip.Addr{netip.IPv6Loopback()} }},
		"no advertisements":  {change: func(_ *Config, i *Interface) { i.AcceptRA = new(false) }},
		"two NICs":           {change: func(c *Config, i *Interface) { c.Interfaces = append(c.Interfaces, *i) }},
		"the user's netplan": {change: func(c *Config, _ *Interface) { c.netplan = []byte("network: {}") }},
		"another input":      {more: files{"/etc/netplan/01-renderer.yaml": ""}},
		"earlier output":     {more: files{"/run/systemd/network/10-netplan-eth0.network": ""}},
		"netplan 1.2":        {more: files{"/usr/lib/systemd/system/netplan-configure.service": ""}},
		"NetworkManager": {more: files{
			"/usr/lib/systemd/system/NetworkManager.service": "", "/etc/systemd/system/multi-user.target.wants/NetworkManager.service": "",
		}},
	} {
		present := files{netplanFile: "", "/usr/lib/systemd/systemd-networkd": ""}
		maps.Copy(present, test.more)
		c := &Config{Interfaces: []Interface{{Name: "ens3", Match: Match{MAC: "52:54:00:00:00:01"}, DHCP4: true}}}
		if test.change != nil {
			test.change(c, &c.Interfaces[0])
		}
		f, found := netplanShortcut(image(t, present), c)
		if found != (test.want != "") || !strings.Contains(f.text, test.want) {
			t.Errorf("%s: got %v and %q, want %q", name, found, f.text, test.want)
		}
	}
}
