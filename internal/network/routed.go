package network

import (
	"slices"

	"github.com/vishvananda/netlink"
)

// Routed reports whether the machine has one NIC, and a default IPv4 route. All that
// a network service then still waits for, a second or two, is the check that its
// IPv6 link-local address is unique.
func Routed() bool {
	links, err := listLinks()
	if err != nil || len(links) != 1 || !links[0].addressed || !links[0].carrier {
		return false
	}
	routes, err := dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_V4) })
	return err == nil && slices.ContainsFunc(routes, func(route netlink.Route) bool {
		return route.Gw != nil && (route.Dst == nil || route.Dst.IP.IsUnspecified())
	})
}
