package modules

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata"
)

const hostsFile = "/etc/hosts"

func planEtcHosts(p *planner) []job {
	if p.ManageEtcHosts != "true" && p.ManageEtcHosts != "localhost" {
		return nil
	}
	run := func(_ context.Context, m *machine) error {
		names := p.names(m.platformNames())
		if p.ManageEtcHosts == "localhost" {
			return m.update(hostsFile, 0o644, func(text string) string { return withOwnEntry(text, p.family(), names) })
		}
		text := standardHosts(p.family(), names)
		file := "/etc/cloud/templates/hosts." + [...]string{debian: "debian", redHat: "redhat", suse: "suse"}[p.family()] + ".tmpl"
		if template := m.read(file); template != "" {
			var err error
			if text, err = userdata.Render(template, map[string]any{"hostname": names.Short, "fqdn": names.FQDN}); err != nil {
				return fmt.Errorf("cannot render %s: %w", file, err)
			}
		}
		return m.ensure(hostsFile, text, 0o644)
	}
	input := []string{p.ManageEtcHosts, p.Hostname, p.FQDN}
	return []job{{per: userdata.PerBoot, summary: "put the host's names in " + hostsFile, input: input, run: run}}
}

func hostsFields(line string) []string {
	line, _, _ = strings.Cut(line, "#")
	return strings.Fields(line)
}

func ownAddress(of family) string {
	if of == redHat {
		return "127.0.0.1"
	}
	return "127.0.1.1"
}

func withOwnEntry(text string, of family, names hostNames) string {
	for line := range strings.Lines(text) {
		fields := hostsFields(line)
		if len(fields) > 2 && fields[0] == ownAddress(of) && fields[1] == names.FQDN && slices.Contains(fields[2:], names.Short) {
			return text
		}
	}
	return terminated(text) + fmt.Sprintf("%s\t%s %s\n", ownAddress(of), names.FQDN, names.Short)
}

func standardHosts(of family, names hostNames) string {
	own := " " + names.FQDN + " " + names.Short
	lines := []string{
		"# Landfall rewrites this file at every boot, because manage_etc_hosts is true.",
		ownAddress(of) + own,
	}
	if of == debian {
		return asLines(append(lines,
			"127.0.0.1 localhost",
			"::1 localhost ip6-localhost ip6-loopback",
			"ff02::1 ip6-allnodes",
			"ff02::2 ip6-allrouters")...)
	}
	lines = append(lines,
		"127.0.0.1 localhost.localdomain localhost",
		"127.0.0.1 localhost4.localdomain4 localhost4",
		"::1"+own,
		"::1 localhost.localdomain localhost",
		"::1 localhost6.localdomain6 localhost6")
	if of == suse {
		lines = append(lines, "::1 localhost ipv6-localhost ipv6-loopback", "ff02::1 ipv6-allnodes", "ff02::2 ipv6-allrouters")
	}
	return asLines(lines...)
}
