package userdata

import (
	"slices"
	"strings"
)

// cloudModule is a module of cloud-init's whose work Landfall does.
type cloudModule struct {
	name string
	// stage is the list that the module is usually in: 0, 1 or 2.
	stage int
	// keys are the top-level keys that ask for it.
	keys string
}

func cloudModules() []cloudModule {
	return []cloudModule{
		{"bootcmd", 0, "bootcmd"},
		{"write_files", 0, "write_files"},
		{"set_hostname", 0, "hostname fqdn"},
		{"update_hostname", 0, ""},
		{"update_etc_hosts", 0, "manage_etc_hosts"},
		{"resolv_conf", 0, "resolv_conf"},
		{"ca_certs", 0, "ca_certs"},
		{"rsyslog", 0, "rsyslog"},
		{"users_groups", 0, "users user groups"},
		{"ssh", 0, "ssh_authorized_keys ssh_keys"},
		{"set_passwords", 0, "password chpasswd ssh_pwauth"},
		{"snap", 1, "snap"},
		{"ssh_import_id", 1, "ssh_import_id"},
		{"keyboard", 1, "keyboard"},
		{"locale", 1, "locale"},
		{"apt_configure", 1, "apt"},
		{"yum_add_repo", 1, "yum_repos"},
		{"zypper_add_repo", 1, "zypper"},
		{"ntp", 1, "ntp"},
		{"timezone", 1, "timezone"},
		{"runcmd", 1, "runcmd"},
		{"package_update_upgrade_install", 2, "packages package_update package_upgrade"},
		{"write_files_deferred", 2, ""},
		{"scripts_vendor", 2, ""},
		{"scripts_per_once", 2, ""},
		{"scripts_per_boot", 2, ""},
		{"scripts_per_instance", 2, ""},
		{"scripts_user", 2, "runcmd"},
		{"ssh_authkey_fingerprints", 2, ""},
		{"keys_to_console", 2, ""},
		{"phone_home", 2, "phone_home"},
		{"final_message", 2, "final_message"},
		{"power_state_change", 2, "power_state"},
	}
}

func (m *Module) decode(d *decoder, n *node, at place) {
	parts := n.elements()
	if n.kind == mapping {
		parts = []*node{n.get("name"), n.get("frequency")}
	}
	if len(parts) == 0 || !parts[0].is(scalar) {
		d.wrongType(n, at, "a module's name or [name, frequency]")
		return
	}
	m.Name = strings.TrimPrefix(strings.ReplaceAll(strings.TrimSpace(parts[0].text), "-", "_"), "cc_")
	if len(parts) < 2 || parts[1].isNull() {
		return
	}
	frequencies := map[string]string{"always": PerBoot, "once-per-instance": PerInstance, "once": PerOnce}
	if m.Per = frequencies[strings.TrimSpace(parts[1].text)]; m.Per == "" {
		d.warnf(at, codeBadValue, "the frequency is not always, once-per-instance or once, so the module keeps its own")
	}
}

func (*Module) schema() schema { return anyOf(oneOrListOf(ofType("string")), ofType("object")) }

func (c *Config) resolveModules(d *decoder) {
	lists := []*[]Module{&c.InitModules, &c.ConfigModules, &c.FinalModules}
	c.Frequencies, c.Omitted = map[string]string{}, map[string]bool{}
	listed := map[string]bool{}
	for _, module := range slices.Concat(c.InitModules, c.ConfigModules, c.FinalModules) {
		listed[module.Name] = true
		if module.Per != "" {
			c.Frequencies[module.Name] = module.Per
		}
	}
	asked := map[string]place{}
	for address, at := range d.places {
		if d.given[address] && at.origin == fromUser {
			asked[at.key] = at
		}
	}
	for i := range c.WriteFiles {
		if c.WriteFiles[i].Defer && !listed["write_files_deferred"] && d.given[&c.FinalModules] {
			d.warnOfOmission(d.places[&c.WriteFiles[i].Defer], d.places[&c.FinalModules], "write_files_deferred")
		}
	}
	for _, module := range cloudModules() {
		if listed[module.name] || !d.given[lists[module.stage]] {
			continue
		}
		c.Omitted[module.name] = true
		for key := range strings.FieldsSeq(module.keys) {
			if at, ok := asked[key]; ok {
				d.warnOfOmission(at, d.places[lists[module.stage]], module.name)
			}
		}
	}
}

func (d *decoder) warnOfOmission(at, modules place, module string) {
	d.warnf(at, codeNoEffect, "is not applied, as in cloud-init, because %s (%s:%d) leaves out %s; add it there",
		modules.key, modules.file, modules.line, module)
}
