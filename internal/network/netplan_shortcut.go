package network

import (
	"context"
	"slices"

	"github.com/landfall-agent/landfall/systemd"
)

// generateNetplan has networkd's files made from netplan's, which have just been written.
func generateNetplan(ctx context.Context, manager *systemd.Manager, c *Config) error {
	f, found := netplanShortcut("", c)
	if !found {
		return run(ctx, "netplan", "generate")
	}
	if err := f.write(ctx, ""); err != nil {
		return err
	}
	if !enabled("", waitOnlineUnit) {
		_ = manager.Enqueue(ctx, waitOnlineUnit) // as netplan would; an image may have masked it
	}
	return nil
}

// netplanShortcut returns what netplan would make of c, where that is certain: DHCP on
// one NIC, with no other input. `netplan generate` starts Python and reloads systemd,
// which takes several times as long as all else in a first boot. The file has netplan's
// name, so that netplan replaces it whenever it does run.
func netplanShortcut(root string, c *Config) (_ file, found bool) {
	if c.netplan != nil || len(c.Interfaces) != 1 {
		return file{}, false
	}
	i := c.Interfaces[0]
	plain := i.Kind == Ethernet && i.onlyDHCP() && i.AcceptRA == nil && !i.Optional && !i.WakeOnLAN
	alone := slices.Equal(glob(root, "/lib/netplan/*.yaml", "/etc/netplan/*.yaml", "/run/netplan/*.yaml"), []string{root + netplanFile})
	// From netplan 1.2, a unit clears the folder while the agent is at work.
	untouched := !anyExists(root, netplanNetworks, "/usr/lib/systemd/system/netplan-configure.service")
	if !plain || !alone || !untouched || !hasNetworkd(root) || enabled(root, "NetworkManager.service") {
		return file{}, false
	}

	var w ini
	w.section("Match")
	if i.Match.MAC != "" && i.driver == "hv_netvsc" {
		w.set("Driver", i.driver)
	}
	w.set("PermanentMACAddress", i.Match.MAC)
	w.set("Name", i.Name)
	w.section("Network")
	w.set("DHCP", networkdDHCP(&i))
	w.set("LinkLocalAddressing", "ipv6")
	w.section("DHCP")
	w.set("RouteMetric", 100)
	w.set("UseMTU", true)
	return w.file("/run/systemd/network/10-netplan-"+i.Name+".network", 0o644), true
}
