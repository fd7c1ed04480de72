// Package system owns the modules for the machine's own settings, such as its names,
// clock and locale, and those that end a boot.
package system

import (
	"context"
	"fmt"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// SetHostname names a new instance.
var SetHostname = module.Module{
	Name:  "set_hostname",
	List:  module.InitList,
	Keys:  "hostname fqdn",
	Check: checkHostname,
	Plan:  planSetHostname,
}

// UpdateHostname keeps the host name in every boot, unless it was changed by hand.
var UpdateHostname = module.Module{Name: "update_hostname", List: module.InitList, Plan: planUpdateHostname}

const (
	hostnameFile = "/etc/hostname"
	// previousHostname is cloud-init's record of the name that it last set.
	previousHostname = "/var/lib/cloud/data/previous-hostname"
	maxHostname      = 64 // the kernel's limit
	hostnameFault    = "is not one word of at most 64 characters"
)

// wantedHostname is empty where the host name is to be left alone.
func wantedHostname(p *module.Planner) string {
	if p.PreserveHostname {
		return ""
	}
	names := p.Names(module.NamesFrom(p.Env.Instance.Hostname))
	preferFQDN := p.Family() == module.RedHat && !p.Distro.Is("azurelinux", "mariner")
	if p.PreferFQDN != nil {
		preferFQDN = *p.PreferFQDN
	}
	// A name in user-data counts for more than a platform's name without a domain.
	if preferFQDN && strings.Contains(names.FQDN, ".") && len(names.FQDN) <= maxHostname && module.IsOneWord(names.FQDN) {
		return names.FQDN
	}
	return names.Short
}

func planSetHostname(p *module.Planner) []module.Job {
	name := wantedHostname(p)
	if name == "" {
		return nil
	}
	return []module.Job{{Summary: "set the host name to " + status.Printable(name), Input: name, Run: func(_ context.Context, m *module.Machine) error {
		return setHostname(m, name, p.CreateHostnameFile)
	}}}
}

// NameHost names a new instance, and leaves any fault to the step.
func NameHost(p *module.Planner, m *module.Machine) {
	id, name := p.Env.Instance.ID, wantedHostname(p)
	isNew := id != "" && strings.TrimSpace(m.ReadFile("/var/lib/cloud/data/instance-id")) != id
	if isNew && isHostname(name) && !p.Omitted["set_hostname"] {
		// The step does the same again, and reports what goes wrong.
		_ = m.Do(context.Background(), func(context.Context, *module.Machine) error { return setHostname(m, name, p.CreateHostnameFile) })
	}
}

func isHostname(name string) bool {
	return name != "" && len(name) <= maxHostname && module.IsOneWord(name)
}

func checkHostname(c *module.Checker) {
	given := &c.Hostname
	if c.Hostname == "" {
		given = &c.FQDN
	}
	// A name of several words has its warning already.
	if name := wantedHostname(c.Planner); *given != "" && len(name) > maxHostname {
		c.BadValue(given, "the host name will stay as it is: this one %s", hostnameFault)
	}
	for _, name := range []*string{&c.Hostname, &c.FQDN} {
		if strings.Contains("."+*name, "..") {
			c.BadValue(name, "no resolver takes a name with an empty part between its dots")
		}
	}
}

func planUpdateHostname(p *module.Planner) []module.Job {
	name := wantedHostname(p)
	if name == "" {
		return nil
	}
	run := func(_ context.Context, m *module.Machine) error {
		current, previous := module.FirstWord(m.ReadFile(hostnameFile)), module.FirstWord(m.ReadFile(previousHostname))
		if current != "" && current != previous {
			m.Logf("%s has been changed by someone else, and stays as it is", hostnameFile)
			return nil
		}
		if current == name {
			return nil
		}
		return setHostname(m, name, p.CreateHostnameFile)
	}
	return []module.Job{{Per: userdata.PerBoot, Summary: "keep the host name, unless it was changed by hand", Input: name, Run: run}}
}

func setHostname(m *module.Machine, name string, createFile bool) error {
	if !isHostname(name) {
		m.Warnf("hostname_invalid", "the host name stays as it is: %.100q %s", name, hostnameFault)
		return nil
	}
	if createFile || m.Exists(hostnameFile) {
		if err := m.Ensure(hostnameFile, name+"\n", 0o644); err != nil {
			return err
		}
	}
	if err := m.SetHostname(name); err != nil {
		return fmt.Errorf("cannot set the host name: %w", err)
	}
	return m.Ensure(previousHostname, name+"\n", 0o644)
}
