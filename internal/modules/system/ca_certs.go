package system

import (
	"context"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
)

// CACerts changes which certificate authorities are trusted.
var CACerts = module.Module{
	Name:  "ca_certs",
	List:  module.InitList,
	Keys:  "ca_certs",
	Check: checkCACerts,
	Plan:  planCACerts,
}

func planCACerts(p *module.Planner) []module.Job {
	certs := p.CACerts
	if certs == nil || !certs.RemoveDefaults && len(certs.Trusted) == 0 {
		return nil
	}
	dir, update := "/usr/local/share/ca-certificates", "update-ca-certificates"
	switch p.Family() {
	case module.RedHat:
		dir, update = "/usr/share/pki/ca-trust-source/anchors", "update-ca-trust"
	case module.SUSE:
		dir = "/usr/share/pki/trust/anchors"
	}
	run := func(ctx context.Context, m *module.Machine) error {
		if certs.RemoveDefaults {
			if err := distrustDefaults(ctx, m, p.Family()); err != nil {
				return err
			}
		}
		for i, entry := range certs.Trusted {
			for j, cert := range splitCertificates(entry) {
				name := fmt.Sprintf("%s/cloud-init-ca-cert-%d", dir, i+1)
				if j > 0 {
					name += fmt.Sprintf("-%d", j+1)
				}
				if err := m.Ensure(name+".crt", module.Terminated(cert), 0o644); err != nil {
					return err
				}
			}
		}
		return m.Run(ctx, update)
	}
	summary := "trust " + module.Counted(len(certs.Trusted), "certificate authority", "certificate authorities")
	if certs.RemoveDefaults {
		summary += ", and no other"
	}
	return []module.Job{{Summary: summary, Input: certs, Run: run}}
}

const endOfCertificate = "-----END CERTIFICATE-----"

// splitCertificates is needed because OpenSSL makes no hash link for a file that
// has more than one.
func splitCertificates(text string) []string {
	if strings.Count(text, endOfCertificate) < 2 {
		return []string{text}
	}
	pieces := strings.SplitAfter(text, endOfCertificate)
	return module.Mapped(pieces[:len(pieces)-1], strings.TrimSpace)
}

func checkCACerts(c *module.Checker) {
	if c.CACerts == nil {
		return
	}
	for i, entry := range c.CACerts.Trusted {
		if block, _ := pem.Decode([]byte(entry)); block == nil {
			c.BadValue(&c.CACerts.Trusted[i], "is not a certificate in PEM form; write it after `- |`, so that it keeps its lines")
		}
	}
}

func distrustDefaults(ctx context.Context, m *module.Machine, of module.Family) error {
	if of == module.Debian {
		if err := m.Update("/etc/ca-certificates.conf", 0o644, deselected); err != nil {
			return err
		}
		return m.Feed(ctx, "ca-certificates ca-certificates/trust_new_crts select no\n", "debconf-set-selections")
	}
	dir := map[module.Family]string{module.RedHat: "/usr/share/pki/ca-trust-source", module.SUSE: "/usr/share/pki/trust"}[of]
	entries, err := os.ReadDir(m.Path(dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			if err := m.Remove(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// deselected turns off every certificate in /etc/ca-certificates.conf.
func deselected(text string) string {
	var result strings.Builder
	for line := range strings.Lines(text) {
		if !strings.ContainsAny(line[:1], "#!\n") {
			result.WriteString("!")
		}
		result.WriteString(line)
	}
	return result.String()
}
