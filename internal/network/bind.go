package network

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// link is one of the machine's NICs.
type link struct {
	name, mac, driver string
	// virtual links, a container's, have no permanent address to be matched by.
	virtual   bool
	carrier   bool
	enslaved  bool
	addressed bool
	// fixed is set if one of its addresses never runs out.
	fixed bool
	// named is set once udev will not rename the link any more.
	named bool
}

// pin ties a name to a NIC.
type pin struct {
	MAC  string `json:"mac"`
	Name string `json:"name"`
}

// binding is a description applied to the NICs that the machine has.
type binding struct {
	// config has every interface's ID and Name set to the name of its link.
	config *Config
	// renames maps the present name of a NIC to its new one.
	renames map[string]string
	// pins are the NICs that were found by address.
	pins []pin
	// found holds the address of each NIC that was found, and present those of all.
	found, present []string
	missing        []string
}

func (m Match) fits(l link) bool {
	return (m.MAC == "" || m.MAC == l.mac) && fitsPattern(m.Name, l.name) && fitsPattern(m.Driver, l.driver)
}

// fitsPattern reports whether any of the patterns fits, or there is none.
func fitsPattern(patterns, text string) bool {
	return patterns == "" || slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		fits, _ := path.Match(pattern, text)
		return fits
	})
}

// find returns the NICs that an interface stands for.
func (i *Interface) find(links []link) []link {
	match := i.Match
	if match == (Match{}) {
		match.Name = i.Name
	}
	found := slices.DeleteFunc(slices.Clone(links), func(l link) bool { return !match.fits(l) })
	if len(found) == 0 && match.Name != "" && i.Name != "" {
		// An earlier boot has renamed it.
		found = slices.DeleteFunc(slices.Clone(links), func(l link) bool { return l.name != i.Name })
	}
	if len(found) > 1 && (match.MAC != "" || match.Primary || i.Name != "") {
		return found[:1]
	}
	return found
}

// bind finds each NIC among links, which are in the order of sortLinks.
func bind(c *Config, links []link) binding {
	b := binding{config: &Config{netplan: c.netplan, unknown: c.unknown}, renames: map[string]string{}, present: pluggable(links)}
	names := map[string][]string{}
	links = slices.Clone(links)
	for _, i := range c.Interfaces {
		if i.Kind != Ethernet {
			b.config.Interfaces = append(b.config.Interfaces, i)
			names[i.ID] = []string{i.Name}
			continue
		}
		found := i.find(links)
		for _, l := range found {
			names[i.ID] = append(names[i.ID], b.addNIC(i, l))
			links = slices.DeleteFunc(links, func(other link) bool { return other == l })
		}
		if len(found) > 0 {
			continue
		}
		if !i.Optional {
			b.missing = append(b.missing, cmp.Or(i.Match.MAC, i.Match.Name, i.Name, i.ID))
		}
		// With a name it can be configured now, for when it is plugged in.
		if i.Name != "" {
			i.Optional = true
			b.config.Interfaces = append(b.config.Interfaces, i)
			names[i.ID] = []string{i.Name}
		}
	}
	b.config.resolveNames(names)
	return b
}

func (b *binding) addNIC(i Interface, l link) string {
	i.Name, i.driver = cmp.Or(i.Name, l.name), l.driver
	if i.Name != l.name {
		b.renames[l.name] = i.Name
	}
	if i.Match.MAC != "" || i.Match.Primary || i.Name != l.name {
		b.pins = append(b.pins, pin{MAC: l.mac, Name: i.Name})
		i.Match.MAC = l.mac
	}
	if l.virtual {
		i.Match.MAC = ""
	}
	b.found = append(b.found, l.mac)
	b.config.Interfaces = append(b.config.Interfaces, i)
	return i.Name
}

// resolveNames replaces each ID by its link's name, and drops what is built on nothing.
func (c *Config) resolveNames(names map[string][]string) {
	c.Interfaces = slices.DeleteFunc(c.Interfaces, func(i Interface) bool { return i.Kind == VLAN && len(names[i.Parent]) == 0 })
	for n := range c.Interfaces {
		if i := &c.Interfaces[n]; i.Kind == VLAN {
			i.Parent = names[i.Parent][0]
			i.Name = cmp.Or(i.Name, fmt.Sprintf("%s.%d", i.Parent, i.VLANID))
			if !validLinkName(i.Name) {
				i.Name = fmt.Sprintf("vlan%d", i.VLANID)
			}
			names[i.ID] = []string{i.Name}
		}
	}
	for n := range c.Interfaces {
		i := &c.Interfaces[n]
		var members []string
		for _, id := range i.Members {
			members = append(members, names[id]...)
		}
		i.ID, i.Members = i.Name, members
		if primary := names[i.Parameters["primary"]]; len(primary) > 0 {
			i.Parameters = maps.Clone(i.Parameters)
			i.Parameters["primary"] = primary[0]
		}
		i.Routes = slices.Clone(i.Routes)
		for r := range i.Routes {
			i.Routes[r].OnLink = i.Routes[r].OnLink || i.needsOnLink(i.Routes[r])
		}
	}
}

// sortLinks puts first the NIC that is most likely the primary one.
func sortLinks(links []link) {
	preferences := []func(link) bool{
		func(l link) bool { return !l.enslaved },
		// An accelerated NIC on Azure has a twin with the same address.
		func(l link) bool { return l.driver == "hv_netvsc" },
		func(l link) bool { return l.carrier },
		func(l link) bool { return l.name == "eth0" },
	}
	slices.SortFunc(links, func(a, b link) int {
		for _, prefer := range preferences {
			if prefer(a) != prefer(b) {
				if prefer(a) {
					return -1
				}
				return 1
			}
		}
		return strings.Compare(padNumbers(a.name), padNumbers(b.name))
	})
}

// padNumbers makes ens9 sort before ens10.
func padNumbers(name string) string {
	var padded strings.Builder
	for name != "" {
		digits := len(name) - len(strings.TrimLeft(name, "0123456789"))
		if digits == 0 {
			padded.WriteByte(name[0])
		} else {
			fmt.Fprintf(&padded, "%015s", name[:digits])
		}
		name = name[max(digits, 1):]
	}
	return padded.String()
}

// onlyDHCPOn reports whether the binding asks for no more than the fallback gives to nic.
func (b *binding) onlyDHCPOn(nic []pin) bool {
	if len(b.config.Interfaces) != 1 || !slices.Equal(b.pins, nic) || len(b.config.unknown) > 0 {
		return false
	}
	i := b.config.Interfaces[0]
	return i.onlyDHCP() && (i.AcceptRA == nil || *i.AcceptRA)
}
