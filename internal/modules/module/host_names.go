package module

import (
	"cmp"
	"net/netip"
	"os"
	"slices"
	"strings"
	"unicode"
)

// HostsFile gives hosts' names their addresses.
const HostsFile = "/etc/hosts"

// HostNames are a machine's short and fully qualified names.
type HostNames struct{ Short, FQDN string }

// NamesFrom splits the name that a platform gives.
func NamesFrom(name string) HostNames {
	if address, err := netip.ParseAddr(name); err == nil && address.Is4() {
		name = "ip-" + strings.ReplaceAll(name, ".", "-")
	}
	short, domain, _ := strings.Cut(name, ".")
	if domain == "localdomain" {
		name = short
	}
	return HostNames{short, name}
}

// Names returns the names that user-data gives, filled in from base.
func (p *Planner) Names(base HostNames) HostNames {
	switch {
	case p.FQDN != "":
		short, _, _ := strings.Cut(p.FQDN, ".")
		return HostNames{cmp.Or(p.Hostname, short), p.FQDN}
	case strings.Index(p.Hostname, ".") > 0:
		short, _, _ := strings.Cut(p.Hostname, ".")
		return HostNames{short, p.Hostname}
	}
	return HostNames{cmp.Or(p.Hostname, base.Short), cmp.Or(base.FQDN, p.Hostname)}
}

// IsOneWord reports whether a name stays one name in the files that get it.
func IsOneWord(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r == '#' || unicode.IsSpace(r) || !unicode.IsPrint(r) })
}

// PlatformNames returns the platform's names for the machine, or else its own.
func (m *Machine) PlatformNames() HostNames {
	if name := strings.TrimSpace(m.Env.Instance.Hostname); name != "" && IsOneWord(name) {
		return NamesFrom(name)
	}
	current, _ := os.Hostname() // empty on an error, which is dealt with next
	if current == "" || !IsOneWord(current) {
		current = "localhost"
	}
	for line := range strings.Lines(m.ReadFile(HostsFile)) {
		if fields := WordsOf(line); len(fields) > 2 && slices.Contains(fields[2:], current) && strings.Contains(fields[1], ".") {
			return NamesFrom(fields[1])
		}
	}
	return NamesFrom(current)
}
