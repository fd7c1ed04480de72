package network

import (
	"strconv"
	"strings"
	"time"
)

const networkdPrefix = "/etc/systemd/network/10-cloud-init-"

func renderNetworkd(c *Config) ([]file, error) {
	files := linkFiles(c)
	for _, i := range c.Interfaces {
		if i.Kind != Ethernet {
			files = append(files, networkdNetdev(&i))
		}
		files = append(files, networkdNetwork(c, &i))
	}
	return files, nil
}

func networkdNetdev(i *Interface) file {
	section := map[Kind]string{Bond: "Bond", Bridge: "Bridge", VLAN: "VLAN"}[i.Kind]
	var w ini
	w.section("NetDev")
	w.set("Name", i.Name)
	w.set("Kind", strings.ToLower(section))
	w.set("MACAddress", i.MAC)
	w.section(section)
	if i.Kind == VLAN {
		w.set("Id", strconv.Itoa(i.VLANID))
	}
	for _, p := range parameters(i.Kind) {
		value := i.Parameters[p.kernel]
		if value != "" && p.unit == time.Millisecond {
			value += "ms"
		}
		if p.networkd != "" {
			w.set(p.networkd, value)
		}
	}
	return w.file(networkdPrefix+i.Name+".netdev", 0o644)
}

func networkdNetwork(c *Config, i *Interface) file {
	master := c.master(i.ID)
	var w ini
	w.section("Match")
	w.set("Name", i.Name)
	w.set("MACAddress", c.matchMAC(i))

	w.section("Link")
	w.set("MTUBytes", i.MTU)
	if i.Kind == Ethernet {
		w.set("MACAddress", i.MAC)
	}
	if i.Optional || !i.addressed() {
		w.set("RequiredForOnline", "no")
	}

	w.section("Network")
	w.set("DHCP", networkdDHCP(i))
	if i.AcceptRA != nil {
		w.set("IPv6AcceptRA", strconv.FormatBool(*i.AcceptRA))
	}
	for _, address := range i.Addresses {
		w.set("Address", address)
	}
	w.set("DNS", strings.Join(texts(i.DNS), " "))
	w.set("Domains", strings.Join(i.Search, " "))
	w.set("ConfigureWithoutCarrier", i.Kind == Bridge)
	if master != nil {
		w.set("LinkLocalAddressing", "no")
		w.set(map[Kind]string{Bond: "Bond", Bridge: "Bridge"}[master.Kind], master.Name)
		w.set("PrimarySlave", master.Parameters["primary"] == i.Name)
	}
	for _, other := range c.Interfaces {
		if other.Parent == i.Name {
			w.set("VLAN", other.Name)
		}
	}
	networkdLease(&w, i)
	networkdRoutes(&w, i)
	return w.file(networkdPrefix+i.Name+".network", 0o644)
}

func networkdDHCP(i *Interface) string {
	switch {
	case i.DHCP4 && i.DHCP6:
		return "yes"
	case i.DHCP4:
		return "ipv4"
	case i.DHCP6:
		return "ipv6"
	default:
		return "no"
	}
}

func networkdLease(w *ini, i *Interface) {
	if !i.DHCP4 && !i.DHCP6 {
		return
	}
	// The section's old name is the one that every version of systemd knows.
	w.section("DHCP")
	w.set("UseMTU", true)
	w.set("UseDomains", !i.Lease.NoDNS)
	w.set("RouteMetric", i.Lease.Metric)
	if i.Lease.NoDNS {
		w.set("UseDNS", "no")
	}
	if i.Lease.NoRoutes {
		w.set("UseRoutes", "no")
	}
}

func networkdRoutes(w *ini, i *Interface) {
	for _, r := range i.Routes {
		w.section("Route")
		w.set("Destination", r.To)
		w.set("Gateway", optional(r.Via))
		w.set("GatewayOnlink", r.OnLink && r.Via.IsValid())
		w.set("Metric", r.Metric)
		w.set("Table", r.Table)
		if !r.Via.IsValid() && r.To.Addr().Is4() {
			w.set("Scope", "link")
		}
	}
	for _, r := range i.Rules {
		w.section("RoutingPolicyRule")
		w.set("From", optional(r.From))
		w.set("To", optional(r.To))
		w.set("Table", r.Table)
		w.set("Priority", r.Priority)
	}
}

// networkdClaims reports whether a .network file configures a NIC.
func networkdClaims(text string, l link) bool {
	match := iniSection(text, "Match")
	macs := strings.ToLower(match["MACAddress"] + " " + match["PermanentMACAddress"])
	return fitsPattern(match["Name"], l.name) && fitsPattern(strings.TrimSpace(macs), l.mac) &&
		fitsPattern(match["Driver"], l.driver) && fitsPattern(match["Type"], "ether") &&
		(match["Kind"] == "" || match["Kind"][0] == '!' || l.virtual)
}

// iniSection returns the keys of one section. Repeated ones are joined by spaces.
func iniSection(text, name string) map[string]string {
	keys := map[string]string{}
	inside := false
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			inside = line == "["+name+"]"
		}
		if key, value, found := strings.Cut(line, "="); found && inside {
			key = strings.TrimSpace(key)
			keys[key] = strings.TrimSpace(keys[key] + " " + value)
		}
	}
	return keys
}
