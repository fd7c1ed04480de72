package platform

import (
	"context"
	"strings"

	"github.com/landfall-agent/landfall/internal/network"
)

func scaleway() source {
	return source{
		name: "scaleway",
		detect: func(m *machine) bool {
			_, word := m.argument("scaleway")
			return m.vendor() == "Scaleway" || word || m.has("/run/scaleway")
		},
		read: readScaleway, networkEveryBoot: true,
	}
}

func readScaleway(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{base: "http://169.254.42.42", alternates: []string{"fd00:42::42"}, privileged: true})
	meta, err := c.tree(ctx, "/conf?format=json")
	if err != nil {
		return nil, err
	}
	r := &result{}
	if r.UserData, err = c.optional(ctx, "/user_data/cloud-init"); err != nil {
		return nil, err
	}
	vendorData, err := c.optional(ctx, "/vendor_data/cloud-init")
	if err != nil {
		return nil, err
	}
	r.VendorData = [][]byte{vendorData}
	r.Instance.ID, r.Instance.Hostname, r.Instance.Zone = meta.text("id"), meta.text("hostname"), meta.text("zone")
	r.Instance.Region = regionOf(r.Instance.Zone)
	for _, key := range meta.trees("ssh_public_keys") {
		r.Instance.SSHKeys = append(r.Instance.SSHKeys, key.lines("key")...)
	}
	for _, tag := range meta.lines("tags") {
		if key, found := strings.CutPrefix(tag, "AUTHORIZED_KEY="); found {
			r.Instance.SSHKeys = append(r.Instance.SSHKeys, strings.ReplaceAll(key, "_", " "))
		}
	}
	r.setMeta(meta)
	if addresses := meta.trees("public_ips"); len(addresses) > 0 {
		r.addScalewayNIC(addresses)
	}
	return r, nil
}

// addScalewayNIC leaves the first IPv4 address to DHCP, and sets the others.
func (r *result) addScalewayNIC(addresses []tree) {
	nic := network.Interface{ID: "public", Match: network.Match{Primary: true}}
	for _, ip := range addresses {
		prefix := r.prefix(ip.text("address"), ip.text("netmask"))
		if prefix.Addr().Is4() && !nic.DHCP4 {
			nic.DHCP4 = true
			continue
		}
		nic.Addresses = append(nic.Addresses, prefix)
		if gateway := ip.text("gateway"); prefix.Addr().Is6() && gateway != "" && len(nic.Routes) == 0 {
			nic.Routes = append(nic.Routes, network.DefaultRoute(r.address(gateway)))
		}
	}
	r.addNIC(nic)
}
