package platform

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/landfall-agent/landfall/internal/network"
)

func digitalOcean() source {
	return source{
		name:   "digitalocean",
		detect: func(m *machine) bool { return m.vendor() == "DigitalOcean" },
		serial: (*machine).productSerial,
		read:   readDigitalOcean,
	}
}

func readDigitalOcean(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{base: linkLocal, reach: network.Reach{LinkLocal: true}})
	meta, err := c.tree(ctx, "/metadata/v1.json")
	if err != nil {
		return nil, err
	}
	r := &result{}
	r.Instance.ID, r.Instance.Hostname = meta.text("droplet_id"), meta.text("hostname")
	r.Instance.Region, r.Instance.Zone = meta.text("region"), meta.text("region")
	r.Instance.SSHKeys = meta.lines("public_keys")
	r.UserData = []byte(asText(meta.take("user_data")))
	r.addVendorData(meta.take("vendor_data"))
	meta.take("auth_key")
	r.setMeta(meta)

	for n, kind := range []string{"public", "private"} {
		if nics := meta.trees("interfaces", kind); len(nics) > 0 {
			r.addDropletNIC(nics[0], fmt.Sprintf("eth%d", n), kind == "public")
		}
	}
	var servers []netip.Addr
	for _, server := range meta.lines("dns", "nameservers") {
		servers = append(servers, r.address(server))
	}
	if r.network != nil {
		r.network.AddDNS(servers, nil)
	}
	return r, nil
}

func (r *result) addDropletNIC(meta tree, name string, public bool) {
	nic := network.NIC(meta.text("mac"))
	nic.Name = name
	for _, key := range []string{"ipv4", "ipv6", "anchor_ipv4", "anchor_ipv6"} {
		subnet := meta.tree(key)
		if subnet.text("ip_address") == "" {
			continue
		}
		nic.Addresses = append(nic.Addresses, r.prefix(subnet.text("ip_address"), cmp.Or(subnet.text("cidr"), subnet.text("netmask"))))
		if gateway := subnet.text("gateway"); public && gateway != "" && (key == "ipv4" || key == "ipv6") {
			nic.Routes = append(nic.Routes, network.DefaultRoute(r.address(gateway)))
		}
	}
	r.addNIC(nic)
}
