package cloud

import "strconv"

// OpenStack imitates Nova's metadata service, with the EC2 tree that it also serves.
func OpenStack(i Instance) *Cloud {
	site := pages{"/latest/meta-data/instance-id": "i-" + i.ID, "/latest/meta-data/local-ipv4": i.NICs[0].Addresses[0]}
	site.addListings()
	site["/openstack"] = "2012-08-10\n2017-02-22\n2018-08-27\nlatest"
	for _, version := range []string{"2018-08-27", "latest"} {
		for name, text := range OpenStackFiles(i) {
			site["/openstack/"+version+"/"+name] = text
		}
	}
	return &Cloud{
		Name: "openstack", InstanceID: uuidOf(i), Addresses: []string{linkLocal, "fe80::a9fe:a9fe"}, HasVendorData: true,
		DMI:     map[string]string{"product_name": "OpenStack Nova", "product_uuid": uuidOf(i)},
		handler: site,
	}
}

// OpenStackFiles returns one version's folder, as on a config drive. Addresses are static.
func OpenStackFiles(i Instance) map[string]string {
	var links, networks []object
	for n, nic := range i.NICs {
		id := "tap" + strconv.Itoa(n)
		links = append(links, object{"id": id, "type": "ovs", "ethernet_mac_address": nic.MAC, "mtu": 1450})
		routes := []object{}
		if n == 0 {
			routes = append(routes, object{"network": "0.0.0.0", "netmask": "0.0.0.0", "gateway": nic.inSubnet("1")})
		}
		networks = append(networks, object{
			"id": "network" + strconv.Itoa(n), "link": id, "type": "ipv4",
			"ip_address": nic.Addresses[0], "netmask": "255.255.255.0", "routes": routes,
		})
	}
	vendorData := object{}
	if i.VendorData != "" {
		vendorData["cloud-init"] = i.VendorData
	}
	return map[string]string{
		"meta_data.json": asJSON(object{
			"uuid": uuidOf(i), "name": i.Hostname, "hostname": i.Hostname + ".novalocal", "availability_zone": "nova",
			"public_keys": object{"deploy": i.Key + "\n"}, "launch_index": 0, "admin_pass": "must not be shown",
		}),
		"user_data":         i.UserData,
		"vendor_data.json":  asJSON(vendorData),
		"vendor_data2.json": "{}",
		"network_data.json": asJSON(object{
			"links": links, "networks": networks, "services": []object{{"type": "dns", "address": i.NICs[0].inSubnet("1")}},
		}),
	}
}
