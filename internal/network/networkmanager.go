package network

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const keyfilePrefix = "/etc/NetworkManager/system-connections/cloud-init-"

var keyfileTypes = []string{Ethernet: "ethernet", Bond: "bond", Bridge: "bridge", VLAN: "vlan"}

func renderNetworkManager(c *Config) ([]file, error) {
	files := linkFiles(c)
	for _, i := range c.Interfaces {
		files = append(files, keyfile(c, &i))
	}
	return files, nil
}

// connectionUUID is the same for a link each time, so that a rewritten file
// replaces its connection.
func connectionUUID(name string) string {
	sum := sha256.Sum256([]byte("landfall " + name))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func keyfile(c *Config, i *Interface) file {
	master := c.master(i.ID)
	var w ini
	w.section("connection")
	w.set("id", "cloud-init "+i.Name)
	w.set("uuid", connectionUUID(i.Name))
	w.set("type", keyfileTypes[i.Kind])
	w.set("interface-name", i.Name)
	w.set("autoconnect-priority", 120)
	if len(i.Members) > 0 {
		w.set("autoconnect-slaves", 1)
	}
	if master != nil {
		w.set("slave-type", keyfileTypes[master.Kind])
		w.set("master", connectionUUID(master.Name))
	}

	w.section("ethernet")
	w.set("mac-address", c.matchMAC(i))
	w.set("cloned-mac-address", i.MAC)
	w.set("mtu", i.MTU)
	if i.WakeOnLAN {
		const magic = 64
		w.set("wake-on-lan", magic)
	}
	keyfileDevice(&w, i)
	if master == nil {
		keyfileIPv4(&w, i)
		keyfileIPv6(&w, i)
	}
	return w.file(keyfilePrefix+i.Name+".nmconnection", 0o600)
}

func keyfileDevice(w *ini, i *Interface) {
	w.section(keyfileTypes[i.Kind])
	switch i.Kind {
	case VLAN:
		w.set("id", strconv.Itoa(i.VLANID))
		w.set("parent", i.Parent)
	case Bond:
		w.set("mode", cmp.Or(i.Parameters["mode"], "balance-rr"))
		for _, p := range bondParameters[1:] {
			w.set(p.kernel, strings.ReplaceAll(i.Parameters[p.kernel], " ", ","))
		}
	case Bridge:
		w.set("stp", strconv.FormatBool(i.Parameters["stp"] == "1"))
		for _, p := range bridgeParameters[1:] {
			// It refuses a forward delay of 0, which without STP is what it uses.
			if value := i.Parameters[p.kernel]; value != "0" || p.kernel != "fd" {
				w.set(p.netplan, value)
			}
		}
	case Ethernet:
	}
}

func (i *Interface) hasStatic(is4 bool) bool {
	return slices.ContainsFunc(i.Addresses, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
}

func keyfileIPv4(w *ini, i *Interface) {
	w.section("ipv4")
	switch {
	case i.DHCP4:
		w.set("method", "auto")
		w.set("dhcp-timeout", "2147483647") // never give up
	case i.hasStatic(true):
		w.set("method", "manual")
	default:
		w.set("method", "disabled")
		return
	}
	keyfileAddressing(w, i, true)
}

func keyfileIPv6(w *ini, i *Interface) {
	w.section("ipv6")
	switch {
	case i.DHCP6 && i.AcceptRA != nil && !*i.AcceptRA:
		w.set("method", "dhcp")
	case i.DHCP6 || i.AcceptRA != nil && *i.AcceptRA:
		w.set("method", "auto")
	case i.hasStatic(false):
		w.set("method", "manual")
	default:
		w.set("method", "ignore")
		return
	}
	// Clouds route only the address that they derive from the MAC.
	w.set("addr-gen-mode", "eui64")
	keyfileAddressing(w, i, false)
}

func keyfileAddressing(w *ini, i *Interface, is4 bool) {
	counts := map[string]int{}
	next := func(key string) string {
		counts[key]++
		return key + strconv.Itoa(counts[key])
	}
	for _, address := range i.Addresses {
		if address.Addr().Is4() == is4 {
			w.set(next("address"), address)
		}
	}
	for _, r := range i.Routes {
		if r.To.Addr().Is4() == is4 {
			keyfileRoute(w, next("route"), r)
		}
	}
	for _, r := range i.Rules {
		if r.is4() == is4 {
			// It insists on a priority. This one is just ahead of the main table.
			w.set(next("routing-rule"), ruleArguments(Rule{From: r.From, To: r.To, Table: r.Table, Priority: cmp.Or(r.Priority, 32765)}))
		}
	}
	servers := slices.DeleteFunc(slices.Clone(i.DNS), func(a netip.Addr) bool { return a.Is4() != is4 })
	w.set("dns", strings.Join(texts(servers), ";"))
	w.set("dns-search", strings.Join(i.Search, ";"))
	w.set("route-metric", i.Lease.Metric)
	w.set("ignore-auto-dns", i.Lease.NoDNS)
	w.set("ignore-auto-routes", i.Lease.NoRoutes)
}

func keyfileRoute(w *ini, key string, r Route) {
	value := r.To.String()
	if r.Via.IsValid() || r.Metric != 0 {
		value += "," + optional(r.Via)
	}
	if r.Metric != 0 {
		value += "," + strconv.Itoa(r.Metric)
	}
	w.set(key, value)
	var options []string
	if r.OnLink {
		options = append(options, "onlink=true")
	}
	if r.Table != 0 {
		options = append(options, "table="+strconv.Itoa(r.Table))
	}
	w.set(key+"_options", strings.Join(options, ","))
}

// keyfileClaims reports whether a connection of NetworkManager's configures a NIC.
func keyfileClaims(text string, l link) bool {
	connection := iniSection(text, "connection")
	mac := cmp.Or(iniSection(text, "ethernet")["mac-address"], iniSection(text, "802-3-ethernet")["mac-address"])
	return strings.HasSuffix(connection["type"], "ethernet") && connection["autoconnect"] != "false" &&
		fitsPattern(connection["interface-name"], l.name) && fitsPattern(strings.ToLower(mac), l.mac)
}
