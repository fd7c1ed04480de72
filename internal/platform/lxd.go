package platform

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/landfall-agent/landfall/internal/network"
)

func lxd() source {
	return source{name: "lxd", aliases: []string{"incus"}, detect: func(m *machine) bool { return lxdSocket(m) != "" }, read: readLXD}
}

// lxdSocket returns the socket that LXD or Incus offers. In a VM the platform's own
// agent makes it, later, so there it counts only if the image has that agent.
func lxdSocket(m *machine) string {
	for _, name := range []string{"incus", "lxd"} {
		if m.has("/dev/" + name + "/sock") {
			return "/dev/" + name + "/sock"
		}
	}
	var ports []string
	for _, port := range m.glob("/sys/class/virtio-ports/*/name") {
		ports = append(ports, m.firmware(port))
	}
	hasAgent := func(name string) bool {
		return m.has("/usr/lib/systemd/system/"+name+"-agent.service") || m.has("/etc/systemd/system/"+name+"-agent.service")
	}
	incus := slices.Contains(ports, "org.linuxcontainers.incus") || m.dmi("board_name") == "Incus"
	switch {
	case incus && (hasAgent("incus") || hasAgent("lxd")):
		return "/dev/incus/sock"
	case hasAgent("lxd") && (slices.Contains(ports, "com.canonical.lxd") || slices.Contains(ports, "org.linuxcontainers.lxd") || m.dmi("board_name") == "LXD"):
		return "/dev/lxd/sock"
	default:
		return ""
	}
}

func readLXD(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{base: "http://lxd", socket: cmp.Or(lxdSocket(s.machine), "/dev/lxd/sock")})
	meta, err := c.tree(ctx, "/1.0/meta-data")
	if err != nil {
		return nil, err
	}
	listing, err := c.get(ctx, "/1.0/config")
	if err != nil {
		return nil, err
	}
	paths, err := decodeValue("the list of keys", listing)
	if err != nil {
		return nil, err
	}
	values := tree{}
	for _, keyPath := range asLines(paths) {
		value, err := c.optional(ctx, "/1.0/config/"+path.Base(keyPath))
		if err != nil {
			return nil, err
		}
		values[path.Base(keyPath)] = string(value)
	}
	document := func(name string) []byte {
		return []byte(cmp.Or(asText(values.take("cloud-init."+name)), asText(values.take("user."+name))))
	}
	overlay, err := decodeTree("user.meta-data", document("meta-data"))
	if err != nil {
		return nil, err
	}
	overlay.fill(meta)

	r := &result{}
	r.Instance.ID, r.Instance.Hostname = overlay.text("instance-id"), overlay.text("local-hostname")
	r.Instance.SSHKeys = overlay.lines("public-keys")
	r.UserData, r.VendorData = document("user-data"), [][]byte{document("vendor-data")}
	r.network, r.networkErr = network.Parse("network-config", document("network-config"))
	r.setMeta(overlay)
	r.Instance.Meta["config"] = values
	return r, nil
}
