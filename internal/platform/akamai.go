package platform

import (
	"context"
	"net/http"
	"strings"
)

func akamai() source {
	return source{
		name: "akamai", aliases: []string{"linode"},
		detect: func(m *machine) bool { return m.vendor() == "Linode" || m.vendor() == "Akamai" },
		serial: (*machine).productSerial,
		read:   readAkamai,
	}
}

// readAkamai leaves the network to DHCP and router advertisements, as cloud-init does.
func readAkamai(ctx context.Context, s *session) (*result, error) {
	c := s.connect(ctx, service{
		base: linkLocal, alternates: []string{"fd00:a9fe:a9fe::1"},
		header: http.Header{"Accept": {"application/json"}},
		token: &tokenRequest{
			path: "/v1/token", sendAs: "Metadata-Token",
			header: http.Header{"Metadata-Token-Expiry-Seconds": {"300"}, "Accept": {"*/*"}},
		},
	})
	meta, err := c.tree(ctx, "/v1/instance")
	if err != nil {
		return nil, err
	}
	keys, err := c.tree(ctx, "/v1/ssh-keys")
	if err != nil && !isMissing(err) {
		return nil, err
	}
	userData, err := c.do(ctx, request{method: http.MethodGet, path: "/v1/user-data", header: http.Header{"Accept": {"*/*"}}})
	if err != nil && !isMissing(err) {
		return nil, err
	}
	r := &result{}
	r.Instance.ID, r.Instance.Region = meta.text("id"), meta.text("region")
	// A label may hold underscores, which a hostname may not.
	r.Instance.Hostname = strings.ReplaceAll(meta.text("label"), "_", "-")
	r.Instance.SSHKeys = keys.lines("users", "root")
	r.UserData = maybeBase64(userData)
	r.setMeta(meta)
	return r, nil
}
