package platform

import (
	"context"
	"errors"

	"github.com/landfall-agent/landfall/internal/network"
)

func hetzner() source {
	return source{
		name:   "hetzner",
		detect: func(m *machine) bool { return m.vendor() == "Hetzner" },
		serial: (*machine).productSerial,
		read:   readHetzner, networkEveryBoot: true,
	}
}

func readHetzner(ctx context.Context, s *session) (*result, error) {
	const base = "/hetzner/v1/"
	c := s.connect(ctx, service{base: linkLocal, alternates: []string{linkLocal6}})
	meta, err := c.tree(ctx, base+"metadata")
	if err != nil {
		return nil, err
	}
	if serial := s.machine.productSerial(); serial != "" && serial != meta.text("instance-id") {
		return nil, errors.New("the metadata is another server's: its instance id is not the firmware's serial number")
	}
	text, err := c.optional(ctx, base+"metadata/private-networks")
	if err != nil {
		return nil, err
	}
	private, err := decodeValue("private-networks", text)
	if err != nil {
		return nil, err
	}
	userData, err := c.optional(ctx, base+"userdata")
	if err != nil {
		return nil, err
	}

	r := &result{}
	r.Instance.ID, r.Instance.Hostname = meta.text("instance-id"), meta.text("hostname")
	r.Instance.Region, r.Instance.Zone = meta.text("region"), meta.text("availability-zone")
	r.Instance.SSHKeys = meta.lines("public-keys")
	r.UserData = maybeBase64(userData)
	r.addVendorData(meta.take("vendor_data"))
	meta["private-networks"] = private
	r.setMeta(meta)
	r.parseNetwork("network-config", meta["network-config"])
	for _, attachment := range asTrees(private) {
		nic := network.NIC(attachment.text("mac_address"))
		nic.DHCP4 = true
		r.addNIC(nic)
	}
	return r, nil
}
