package network

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const ifupdownFile = "/etc/network/interfaces.d/50-cloud-init"

func renderIfupdown(c *Config) ([]file, error) {
	// ifup goes through the file in order, so each link follows what it is built on.
	order := []Kind{Ethernet, Bond, VLAN, Bridge}
	interfaces := slices.Clone(c.Interfaces)
	slices.SortStableFunc(interfaces, func(a, b Interface) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	var text strings.Builder
	for _, i := range interfaces {
		if i.Optional {
			fmt.Fprintf(&text, "\nallow-hotplug %s\n", i.Name)
		} else {
			fmt.Fprintf(&text, "\nauto %s\n", i.Name)
		}
		for _, stanza := range ifupdownStanzas(c, &i) {
			fmt.Fprintf(&text, "iface %s %s\n", i.Name, strings.Join(stanza, "\n    "))
		}
	}
	return append(linkFiles(c), file{path: ifupdownFile, mode: 0o644, text: header + text.String()}), nil
}

// ifupdownStanzas returns a method and its options for each address of an interface.
func ifupdownStanzas(c *Config, i *Interface) [][]string {
	var stanzas [][]string
	if i.DHCP4 {
		stanzas = append(stanzas, []string{"inet dhcp"})
		if i.Lease.Metric != 0 {
			stanzas[0] = append(stanzas[0], "metric "+strconv.Itoa(i.Lease.Metric))
		}
	}
	for _, address := range i.Addresses {
		method := "inet6 static"
		if address.Addr().Is4() {
			method = "inet static"
		}
		stanzas = append(stanzas, []string{method, "address " + address.String()})
	}
	if i.DHCP6 {
		stanzas = append(stanzas, []string{"inet6 dhcp"})
	} else if i.AcceptRA != nil && *i.AcceptRA {
		stanzas = append(stanzas, []string{"inet6 auto"})
	}
	if len(stanzas) == 0 {
		stanzas = append(stanzas, []string{"inet manual"})
	}
	stanzas[0] = append(stanzas[0], ifupdownLink(c, i)...)
	last := &stanzas[len(stanzas)-1]
	for _, r := range i.Routes {
		*last = append(*last, "post-up ip route replace "+routeArguments(r)+" dev "+i.Name)
	}
	for _, r := range i.Rules {
		ip := "ip -6"
		if r.is4() {
			ip = "ip"
		}
		*last = append(*last, "post-up "+ip+" rule add "+ruleArguments(r), "pre-down "+ip+" rule del "+ruleArguments(r)+" || true")
	}
	return stanzas
}

func ifupdownLink(c *Config, i *Interface) []string {
	var options []string
	add := func(key string, values ...string) {
		if value := strings.Join(values, " "); value != "" {
			options = append(options, key+" "+value)
		}
	}
	add("hwaddress", i.MAC)
	if i.MTU != 0 {
		// The mtu option does not work with every method.
		add("post-up ip link set dev", i.Name, "mtu", strconv.Itoa(i.MTU))
	}
	if i.AcceptRA != nil && !*i.AcceptRA {
		add("post-up echo 0 >", "/proc/sys/net/ipv6/conf/"+i.Name+"/accept_ra || true")
	}
	add("dns-nameservers", texts(i.DNS)...)
	add("dns-search", i.Search...)
	if master := c.master(i.ID); master != nil && master.Kind == Bond {
		add("bond-master", master.Name)
	}
	members := cmp.Or(strings.Join(i.Members, " "), "none")
	switch i.Kind {
	case Bond:
		add("bond-slaves", members)
		for _, p := range bondParameters {
			add("bond-"+strings.ReplaceAll(p.kernel, "_", "-"), i.Parameters[p.kernel])
		}
	case Bridge:
		add("bridge_ports", members)
		for _, p := range bridgeParameters {
			add("bridge_"+p.kernel, i.Parameters[p.kernel])
		}
	case VLAN:
		// ifup makes a link named PARENT.ID by itself.
		if id := strconv.Itoa(i.VLANID); i.Name != i.Parent+"."+id {
			add("pre-up ip link add link", i.Parent, "name", i.Name, "type vlan id", id)
			add("post-down ip link del", i.Name)
		}
	case Ethernet:
	}
	return options
}

// routeArguments spells a route for ip-route(8).
func routeArguments(r Route) string {
	text := r.To.String()
	if r.Via.IsValid() {
		text += " via " + r.Via.String()
		if r.OnLink {
			text += " onlink"
		}
	}
	if r.Metric != 0 {
		text += " metric " + strconv.Itoa(r.Metric)
	}
	if r.Table != 0 {
		text += " table " + strconv.Itoa(r.Table)
	}
	return text
}

// ruleArguments spells a rule for ip-rule(8) and NetworkManager.
func ruleArguments(r Rule) string {
	const mainTable = 254
	var text string
	if r.Priority != 0 {
		text += "priority " + strconv.Itoa(r.Priority) + " "
	}
	if r.From.IsValid() {
		text += "from " + r.From.String() + " "
	}
	if r.To.IsValid() {
		text += "to " + r.To.String() + " "
	}
	return text + "table " + strconv.Itoa(cmp.Or(r.Table, mainTable))
}

// ifupdownClaims reports whether an interfaces file configures a NIC.
func ifupdownClaims(text string, l link) bool {
	for line := range strings.Lines(text) {
		words := strings.Fields(strings.ReplaceAll(line, "_", "-"))
		if len(words) > 1 && slices.Contains([]string{"iface", "bridge-ports", "bond-slaves"}, words[0]) && slices.Contains(words[1:], l.name) {
			return true
		}
	}
	return false
}
