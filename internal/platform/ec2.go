package platform

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/network"
)

func ec2() source {
	return source{
		name: "ec2", aliases: []string{"aws", "ec2kubernetes"},
		detect: func(m *machine) bool { return onAWS(m) || onEC2Imitation(m) },
		serial: func(m *machine) string {
			if tag := m.dmi("board_asset_tag"); strings.HasPrefix(tag, "i-") {
				return tag
			}
			return ""
		},
		read: readEC2, notices: ec2Notices,
	}
}

func onAWS(m *machine) bool {
	vendor := m.vendor()
	if vendor == "Amazon EC2" {
		return true
	}
	// One random UUID in two thousand looks like Amazon's, so it counts only where
	// the firmware names no other maker. EC2's older machines say Xen.
	if vendor != "" && vendor != "Xen" && vendor != "QEMU" {
		return false
	}
	uuid := cmp.Or(strings.ToLower(m.firmware("/sys/hypervisor/uuid")), m.uuid())
	looksLike := strings.HasPrefix(uuid, "ec2") || strings.HasPrefix(swapUUID(uuid), "ec2")
	// EC2 repeats the UUID as the serial number.
	return looksLike && (vendor != "QEMU" || strings.HasPrefix(strings.ToLower(m.productSerial()), "ec2"))
}

func onEC2Imitation(m *machine) bool {
	return strings.HasSuffix(strings.ToLower(m.productSerial()), ".brightbox.com") ||
		strings.HasSuffix(strings.ToLower(m.dmi("chassis_asset_tag")), ".zstack.io") ||
		slices.Contains([]string{"e24cloud", "tilaa", "3ds outscale"}, strings.ToLower(m.vendor()))
}

func ec2Service(m *machine) service {
	return service{
		base: linkLocal, alternates: []string{"fd00:ec2::254"},
		token: &tokenRequest{
			path:   "/latest/api/token",
			header: http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"21600"}},
			sendAs: "X-Aws-Ec2-Metadata-Token", optional: !onAWS(m),
		},
	}
}

func readEC2(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, ec2Service(s.machine))
	base := "/2021-03-23/"
	crawler := &ec2Crawler{client: c}
	meta, err := crawler.crawl(ctx, base+"meta-data/")
	if isMissing(err) {
		base = "/latest/"
		meta, err = crawler.crawl(ctx, base+"meta-data/")
	}
	if err != nil {
		return nil, err
	}
	userData, err := c.optional(ctx, base+"user-data")
	if err != nil {
		return nil, err
	}
	document, err := c.tree(ctx, base+"dynamic/instance-identity/document")
	if err != nil && !isMissing(err) {
		return nil, err
	}

	r := &result{}
	r.Instance.ID, r.Instance.Hostname = meta.text("instance-id"), cmp.Or(meta.text("local-hostname"), meta.text("hostname"))
	r.Instance.Zone = meta.text("placement", "availability-zone")
	r.Instance.Region = cmp.Or(document.text("region"), meta.text("placement", "region"))
	r.Instance.SSHKeys = meta.lines("public-keys")
	r.UserData = maybeBase64(userData)
	r.setMeta(meta)
	r.Instance.Meta["dynamic"] = tree{"instance-identity": tree{"document": document}}
	r.addEC2NICs(meta.tree("network", "interfaces", "macs"))
	if s.turnedOff("apply_full_imds_network_config") {
		r.keepFirstNIC()
		r.keepLeasedAddresses()
	}
	return r, nil
}

// ec2Crawler reads the whole tree, any part of which a template may use.
type ec2Crawler struct {
	*client
	requests, size int
}

func (c *ec2Crawler) get(ctx context.Context, path string) ([]byte, error) {
	const maxRequests = 2000
	if c.requests++; c.requests > maxRequests {
		return nil, errors.New("the metadata tree has no end")
	}
	body, err := c.client.get(ctx, path)
	if c.size += len(body); c.size > maxDocument {
		return nil, fmt.Errorf("the metadata tree is larger than %d MiB", maxDocument>>20)
	}
	return body, err
}

func (c *ec2Crawler) crawl(ctx context.Context, dir string) (tree, error) {
	listing, err := c.get(ctx, dir)
	if err != nil {
		return nil, err
	}
	branch := tree{}
	for _, entry := range asLines(string(listing)) {
		name, isDir := strings.CutSuffix(entry, "/")
		if index, keyName, found := strings.Cut(entry, "="); found && strings.HasSuffix(dir, "/public-keys/") {
			name, entry, isDir = keyName, index+"/openssh-key", false
		}
		var value any
		switch {
		case name == "security-credentials":
			continue
		case isDir:
			value, err = c.crawl(ctx, dir+entry)
		default:
			value, err = c.leaf(ctx, dir+entry)
		}
		if err == nil {
			branch[name] = value
		} else if !isMissing(err) { // some items are listed and yet absent
			return nil, err
		}
	}
	return branch, nil
}

func (c *ec2Crawler) leaf(ctx context.Context, path string) (any, error) {
	body, err := c.get(ctx, path)
	text := string(body)
	if strings.HasPrefix(text, "{") {
		if document, err := decodeTree(path, body); err == nil {
			return document, nil
		}
	}
	if !strings.Contains(text, "\n") {
		return text, err
	}
	var lines []any
	for _, line := range asLines(text) {
		lines = append(lines, line)
	}
	return lines, err
}

func (r *result) addEC2NICs(macs tree) {
	position := func(mac string) int {
		card, _ := strconv.Atoi(macs.text(mac, "network-card"))
		device, _ := strconv.Atoi(macs.text(mac, "device-number"))
		return card<<16 | device
	}
	order := slices.SortedFunc(maps.Keys(macs), func(a, b string) int { return cmp.Or(position(a)-position(b), strings.Compare(a, b)) })
	for n, mac := range order {
		meta, nic := macs.tree(mac), network.NIC(mac)
		v4, v6 := meta.lines("local-ipv4s"), meta.lines("ipv6s")
		// Even a subnet with only IPv6 leases an IPv4 address, in 169.254/16, for the metadata service.
		nic.DHCP4, nic.DHCP6 = true, len(v6) > 0
		_, length, _ := strings.Cut(meta.text("subnet-ipv4-cidr-block"), "/")
		r.addSecondaries(&nic, v4, length)
		r.addSecondaries(&nic, v6, "128")
		if len(order) > 1 {
			nic.Lease.Metric = 100 * (n + 1)
		}
		if n > 0 {
			r.routeBySource(&nic, 100+n, v4, meta.lines("subnet-ipv4-cidr-block"))
			r.routeBySource(&nic, 100+n, v6, meta.lines("subnet-ipv6-cidr-blocks"))
		}
		r.addNIC(nic)
	}
}

// addSecondaries adds every address but the first, which comes by DHCP.
func (r *result) addSecondaries(nic *network.Interface, addresses []string, mask string) {
	for _, address := range addresses[min(1, len(addresses)):] {
		nic.Addresses = append(nic.Addresses, r.prefix(address, mask))
	}
}

// routeBySource makes replies leave by the NIC that has their address: EC2 drops others.
func (r *result) routeBySource(nic *network.Interface, table int, addresses, subnets []string) {
	if len(addresses) == 0 || len(subnets) == 0 {
		return
	}
	subnet := r.prefix(subnets[0], "").Masked()
	nic.Routes = append(nic.Routes, network.Route{To: subnet, Table: table})
	if subnet.Addr().Is4() {
		// A subnet's router has its first address.
		gateway := network.DefaultRoute(subnet.Addr().Next())
		gateway.Table = table
		nic.Routes = append(nic.Routes, gateway)
	}
	for _, text := range addresses {
		address := r.address(text)
		nic.Rules = append(nic.Rules, network.Rule{From: netip.PrefixFrom(address, address.BitLen()), Table: table})
	}
}

func ec2Notices(m *machine, meta tree) *noticePoll {
	if meta.text("instance-life-cycle") != "spot" {
		return nil
	}
	return &noticePoll{service: ec2Service(m), every: 5 * time.Second, ask: func(ctx context.Context, c *client) (*Notice, error) {
		text, err := c.withToken(ctx, request{path: "/latest/meta-data/spot/instance-action"})
		if isMissing(err) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		var document struct{ Action, Time string }
		if json.Unmarshal(text, &document) != nil || !slices.Contains([]string{"terminate", "stop", "hibernate"}, document.Action) {
			return nil, errors.New("the notice is not in the documented form")
		}
		at, _ := time.Parse(time.RFC3339, document.Time)
		return &Notice{Action: document.Action, At: at}, nil
	}}
}
