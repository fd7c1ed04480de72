package network

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const netplanFile = "/etc/netplan/50-cloud-init.yaml"

// fields is a YAML mapping.
type fields map[string]any

// trim drops the keys that say nothing.
func (f fields) trim() fields {
	maps.DeleteFunc(f, func(_ string, value any) bool {
		switch value := value.(type) {
		case fields:
			return len(value.trim()) == 0
		case []fields:
			return len(value) == 0
		case []string:
			return len(value) == 0
		case *bool:
			return value == nil
		default:
			return value == "" || value == 0 || value == false
		}
	})
	return f
}

func renderNetplan(c *Config) ([]file, error) {
	text := c.netplan
	if text == nil {
		body := fields{"version": 2}
		for _, i := range c.Interfaces {
			section := version2Sections[i.Kind]
			if body[section] == nil {
				body[section] = fields{}
			}
			body[section].(fields)[i.Name] = netplanInterface(&i)
		}
		var err error
		if text, err = marshalNetplan(body); err != nil {
			return nil, err
		}
	}
	return []file{{path: netplanFile, mode: 0o600, text: header + string(text)}}, nil
}

func marshalNetplan(body any) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(fields{"network": body}), encoder.Close())
	return text.Bytes(), err
}

func netplanInterface(i *Interface) fields {
	entry := fields{
		"macaddress": i.MAC, "mtu": i.MTU, "wakeonlan": i.WakeOnLAN, "optional": i.Optional,
		"dhcp4": i.DHCP4, "dhcp6": i.DHCP6, "accept-ra": i.AcceptRA,
		"addresses":   texts(i.Addresses),
		"nameservers": fields{"addresses": texts(i.DNS), "search": i.Search},
		"interfaces":  i.Members, "parameters": netplanOptions(i), "link": i.Parent,
	}
	if i.Match.MAC != "" {
		match := fields{"macaddress": i.Match.MAC}
		if i.driver == "hv_netvsc" {
			match["driver"] = i.driver
		}
		entry["match"], entry["set-name"] = match, i.Name
	}
	lease := fields{"route-metric": i.Lease.Metric}
	if i.Lease.NoDNS {
		lease["use-dns"] = new(false)
	}
	if i.Lease.NoRoutes {
		lease["use-routes"] = new(false)
	}
	if i.DHCP4 {
		entry["dhcp4-overrides"] = lease
	}
	if i.DHCP6 {
		entry["dhcp6-overrides"] = lease
	}
	var routes, rules []fields
	for _, r := range i.Routes {
		route := fields{"to": r.To.String(), "via": optional(r.Via), "on-link": r.OnLink, "metric": r.Metric, "table": r.Table}
		if !r.Via.IsValid() {
			route["scope"] = "link"
		}
		routes = append(routes, route.trim())
	}
	for _, r := range i.Rules {
		rules = append(rules, fields{"from": optional(r.From), "to": optional(r.To), "table": r.Table, "priority": r.Priority}.trim())
	}
	entry["routes"], entry["routing-policy"] = routes, rules
	if entry.trim(); i.Kind == VLAN {
		entry["id"] = i.VLANID
	}
	return entry
}

func netplanOptions(i *Interface) fields {
	options := fields{}
	if i.Kind == Bridge && len(i.Parameters) > 0 {
		options["stp"] = new(false) // netplan would turn it on
	}
	for _, p := range parameters(i.Kind) {
		switch value, set := i.Parameters[p.kernel]; {
		case !set:
		case p.flag:
			options[p.netplan] = new(value == "1")
		case p.kernel == "arp_ip_target":
			options[p.netplan] = strings.Fields(value)
		default:
			options[p.netplan] = &yaml.Node{Kind: yaml.ScalarNode, Value: value}
		}
	}
	return options
}

// netplanClaims reports whether a netplan file configures a NIC.
func netplanClaims(text string, l link) bool {
	c, err := Parse("", []byte(text))
	if err != nil || c == nil {
		return false
	}
	return slices.ContainsFunc(c.Interfaces, func(i Interface) bool { return i.Kind == Ethernet && len(i.find([]link{l})) > 0 })
}
