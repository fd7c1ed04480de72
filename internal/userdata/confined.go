package userdata

import (
	"reflect"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Mistake is an error that costs one module, as it does in cloud-init.
type Mistake struct {
	// Module is spelled as in the module lists.
	Module string
	// Text is the finding, with its file and line.
	Text string
}

// confinedTo returns the module that alone is lost to an error in a top-level key, or "".
// bootcmd and write_files have none, since disks and logins may depend on what they do.
func confinedTo(key string) string {
	switch key {
	case "packages", "package_update", "package_upgrade", "package_reboot_if_required":
		return "package_update_upgrade_install"
	case "apt":
		return "apt_configure"
	case "yum_repos", "yum_repo_dir":
		return "yum_add_repo"
	case "zypper":
		return "zypper_add_repo"
	case "locale", "locale_configfile":
		return "locale"
	case "resolv_conf", "manage_resolv_conf":
		return "resolv_conf"
	case "hostname", "fqdn":
		return "set_hostname"
	case "manage_etc_hosts":
		return "update_etc_hosts"
	case "power_state":
		return "power_state_change"
	case "snap", "timezone", "keyboard", "ntp", "ca_certs", "rsyslog", "runcmd", "phone_home", "final_message":
		return key
	}
	return ""
}

// decodeConfined is decodeConfig, but if every error is confined to a module it leaves
// their keys out, and returns the errors as warnings and as Config.Mistakes.
func decodeConfined(root *yamltree.Node) (*Config, *decoder) {
	config, d := decodeConfig(root)
	errs := d.Errors()
	if len(errs) == 0 || d.Stopped {
		return config, d
	}
	top := d.fieldsOf(reflect.TypeFor[Config]())
	var mistakes []Mistake
	rest := root
	for _, e := range errs {
		key := e.Key[:strings.IndexAny(e.Key+".", ".[")]
		f, known := top.named(key)
		// Vendor-data is left out whole. The other codes mean that more than this key may be lost.
		if !known || confinedTo(f.keys[0]) == "" || e.Origin == yamltree.FromVendor || swallowsVitalKey(root.Get(key), 2) ||
			!slices.Contains([]string{yamltree.CodeBadValue, yamltree.CodeWrongType, yamltree.CodeMissingKey}, e.Code) {
			return config, d
		}
		mistakes, rest = append(mistakes, Mistake{Module: confinedTo(f.keys[0]), Text: e.Text()}), rest.Without(f.keys...)
	}
	without, again := decodeConfig(rest)
	if len(again.Errors()) > 0 {
		return config, d
	}
	for _, e := range d.Entries {
		if e.Severity == Error {
			e.Severity, e.Confined, e.Message = Warning, true, e.Message+"; so its step fails, and the rest is applied"
		}
		again.Keep(e)
	}
	without.Mistakes = mistakes
	return without, again
}

// swallowsVitalKey reports whether a value holds a key for disks or logins, which was then indented by mistake.
func swallowsVitalKey(n *yamltree.Node, depth int) bool {
	const vital = "landfall mounts fs_setup disk_setup device_aliases growpart resize_rootfs bootcmd write_files users user ssh_authorized_keys ssh_pwauth"
	if n == nil || depth == 0 {
		return false
	}
	return slices.ContainsFunc(n.Items, func(item *yamltree.Node) bool { return swallowsVitalKey(item, depth-1) }) ||
		slices.ContainsFunc(n.Pairs, func(p yamltree.Pair) bool { return slices.Contains(strings.Fields(vital), p.Key) })
}
