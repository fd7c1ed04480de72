//go:build e2e || vm

// Package platforms_test boots machines on each platform and each network service.
// Every metadata address here is a mock's, inside the rig's own network namespace.
package platforms_test

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/cloud"
)

const (
	mac1 = "52:54:00:00:00:01"
	mac2 = "52:54:00:00:00:02"
	mac3 = "52:54:00:00:00:03"
	mac4 = "52:54:00:00:00:04"

	// leased is what DHCP gives a rig's first machine.
	leased = "192.0.2.101"

	// countRuns leaves a line for each time that it runs.
	countRuns = "#cloud-config\nssh_genkeytypes: [ed25519]\nruncmd: [echo user >>/root/runs]\n"
)

func guest(r *rig.Rig) cloud.Instance {
	return cloud.Instance{
		ID: "4711", Hostname: "web-1", Key: r.SSHKey(), UserData: countRuns,
		VendorData: "#cloud-config\nwrite_files: [{path: /root/vendor, content: vendor}]\n",
		NICs:       []cloud.NIC{{MAC: mac1, Addresses: []string{leased}}},
	}
}

// serve puts a cloud on its IPv4 addresses.
func serve(r *rig.Rig, c *cloud.Cloud) {
	for _, address := range c.Addresses {
		if !strings.Contains(address, ":") {
			r.AddAddress(address + "/32")
			r.Serve(net.JoinHostPort(address, "80"), c)
		}
	}
}

func wantWarnings(t *testing.T, s status.Status, want ...string) {
	t.Helper()
	if !slices.Equal(rig.WarningCodes(s), want) {
		t.Errorf("the warnings are %v, want %v", s.Warnings, want)
	}
}

func wantInstance(t *testing.T, s status.Status, platform, id string) {
	t.Helper()
	if s.Platform != platform || s.InstanceID != id {
		t.Errorf("the machine is %s on %s, want %s on %s", s.InstanceID, s.Platform, id, platform)
	}
}

// waitAddress waits for a link to have an address.
func waitAddress(m *rig.Machine, link, address string) {
	m.WaitFor("ip -brief address show dev " + link + " | grep -F ' " + address + "'")
}

// sample returns one of the network package's descriptions.
func sample(t *testing.T, r *rig.Rig, name string) string {
	t.Helper()
	text, err := os.ReadFile(r.Source("internal/network/testdata/" + name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
