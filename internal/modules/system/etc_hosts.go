package system

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/files"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// HostsTemplate writes the template of /etc/hosts for commands that edit it.
var HostsTemplate = module.Module{Name: "update_etc_hosts", Plan: planHostsTemplate}

// EtcHosts puts the host's names in /etc/hosts.
var EtcHosts = module.Module{
	Name: "update_etc_hosts",
	List: module.InitList,
	Keys: "manage_etc_hosts",
	Plan: planEtcHosts,
}

func planEtcHosts(p *module.Planner) []module.Job {
	if p.ManageEtcHosts != "true" && p.ManageEtcHosts != "localhost" {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		names := p.Names(m.PlatformNames())
		if !module.IsOneWord(names.Short + names.FQDN) {
			names = m.PlatformNames()
		}
		if !module.IsOneWord(p.Hostname + p.FQDN + strings.TrimSpace(m.Env.Instance.Hostname)) {
			m.Warnf("hostname_invalid", "%s names this host %s, because a name that it was given is not one word", module.HostsFile, names.FQDN)
		}
		if p.ManageEtcHosts == "localhost" {
			return m.Update(module.HostsFile, 0o644, func(text string) string { return withOwnEntry(text, p.Family(), names) })
		}
		text, err := files.Render(p, m, files.Template{
			Name: hostsTemplate(p), Vars: map[string]any{"hostname": names.Short, "fqdn": names.FQDN},
			BuiltIn: standardHosts(p.Family(), names), Essential: "localhost",
		})
		if err != nil {
			return err
		}
		return m.Ensure(module.HostsFile, text, 0o644)
	}
	input := []string{p.ManageEtcHosts, p.Hostname, p.FQDN}
	return []module.Job{{Per: userdata.PerBoot, Summary: "put the host's names in " + module.HostsFile, Input: input, Run: run}}
}

func hostsTemplate(p *module.Planner) string {
	return "hosts." + [...]string{module.Debian: "debian", module.RedHat: "redhat", module.SUSE: "suse"}[p.Family()]
}

// planHostsTemplate gives commands that edit the template one to edit. Other machines
// get none, since dpkg would ask about it if cloud-init were installed later.
func planHostsTemplate(p *module.Planner) []module.Job {
	file := files.TemplatePath(hostsTemplate(p))
	if p.ManageEtcHosts != "true" || !p.CommandsMention("cloud/templates") || p.Env.Has(file) {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		if m.Exists(file) {
			return nil
		}
		return m.WriteFile(file, files.JinjaHeader+standardHosts(p.Family(), module.HostNames{Short: "{{hostname}}", FQDN: "{{fqdn}}"}), 0o644)
	}
	return []module.Job{{Part: "template", Per: userdata.PerBoot, Summary: "write " + file, Run: run}}
}

func ownAddress(of module.Family) string {
	if of == module.RedHat {
		return "127.0.0.1"
	}
	return "127.0.1.1"
}

func withOwnEntry(text string, of module.Family, names module.HostNames) string {
	for line := range strings.Lines(text) {
		fields := module.WordsOf(line)
		if len(fields) > 2 && fields[0] == ownAddress(of) && fields[1] == names.FQDN && slices.Contains(fields[2:], names.Short) {
			return text
		}
	}
	return module.Terminated(text) + fmt.Sprintf("%s\t%s %s\n", ownAddress(of), names.FQDN, names.Short)
}

func standardHosts(of module.Family, names module.HostNames) string {
	own := " " + names.FQDN + " " + names.Short
	lines := []string{
		"# Landfall rewrites this file at every boot, because manage_etc_hosts is true.",
		ownAddress(of) + own,
	}
	if of == module.Debian {
		return module.AsLines(append(lines,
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
	if of == module.SUSE {
		lines = append(lines, "::1 localhost ipv6-localhost ipv6-loopback", "ff02::1 ipv6-allnodes", "ff02::2 ipv6-allrouters")
	}
	return module.AsLines(lines...)
}
