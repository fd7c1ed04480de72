package userdata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// UnsupportedImageKeys are what cloud-init, or Amazon's fork of it, reads from an image and Landfall does not.
type UnsupportedImageKeys struct {
	_ struct{} `is:"unsupported" key:"allow_userdata" default:"true" doc:"user-data is applied all the same"`
	_ struct{} `is:"unsupported" key:"datasource_pkg_list,unverified_modules,disable_network_activation"`
	_ struct{} `is:"unsupported" key:"selinux"`
	_ struct{} `is:"unsupported" key:"repo_upgrade" default:"none" doc:"use package_upgrade"`
	_ struct{} `is:"unsupported" key:"repo_update" doc:"use package_update"`
	_ struct{} `is:"unsupported" key:"repo_upgrade_exclude" doc:"set exclude in the package manager's own settings"`
	UnsupportedAptKeys
}

// UnsupportedAptKeys change how cloud-init calls apt, at the top level and in system_info.
type UnsupportedAptKeys struct {
	_ struct{} `is:"unsupported" key:"apt_get_command,apt_get_wrapper" doc:"give apt its options with apt.conf"`
	_ struct{} `is:"unsupported" key:"apt_get_upgrade_subcommand" default:"dist-upgrade"`
}

// unsupportedKey warns unless the value asks for nothing: it is off, or else the field's default.
func (d *decoder) unsupportedKey(f field, p yamltree.Pair, parent yamltree.Place) {
	n := p.Value
	idle := n.Get("enabled").IsFalse() || n.IsFalse() || n.Is(yamltree.List) && len(n.Items) == 0
	if f.fallback == "true" {
		idle = n.IsBoolean() && !n.IsFalse()
	}
	if n.IsNull() || idle || f.fallback != "" && strings.TrimSuffix(n.Text, "/") == f.fallback {
		return
	}
	d.Warnf(parent.Child(p.Key, p.Position), yamltree.CodeUnsupported,
		"cloud-init acts on this key and Landfall does not; %s", cmp.Or(f.doc, "do the same with runcmd or landfall.steps"))
}

// isCloudInitsOwn reports whether a key in /etc/cloud says only how cloud-init itself runs and logs.
// One that begins with an underscore holds a YAML anchor. conf_d is followed while the files are read.
func isCloudInitsOwn(at yamltree.Place) bool {
	const keys = "log_cfgs logcfg log_basic warnings di_report conf_d resize_rootfs_tmp"
	return at.Origin == yamltree.FromCloudImage && (strings.HasPrefix(at.Key, "_") || slices.Contains(strings.Fields(keys), at.Key))
}

// isKnownModule reports whether Landfall does a module's work, warns of its keys, or has no need of it.
func isKnownModule(name string) bool {
	const current = `ansible apk_configure apt_configure apt_pipelining bootcmd byobu ca_certs chef disable_ec2_metadata disk_setup fan
		final_message growpart grub_dpkg install_hotplug keyboard keys_to_console landscape locale lxd mcollective mounts ntp
		package_update_upgrade_install phone_home power_state_change puppet raspberry_pi reset_rmc resizefs resolv_conf rh_subscription
		rsyslog runcmd salt_minion scripts_per_boot scripts_per_instance scripts_per_once scripts_user scripts_vendor seed_random
		set_hostname set_passwords snap spacewalk ssh ssh_authkey_fingerprints ssh_import_id timezone ubuntu_autoinstall ubuntu_drivers
		ubuntu_pro update_etc_hosts update_hostname users_groups wireguard write_files write_files_deferred yum_add_repo zypper_add_repo`
	const retired = "emit_upstart migrator refresh_rmc_and_interface rightscale_userdata snappy snap_config ubuntu_init_switch"
	const amazons = "selinux write_metadata"
	return slices.Contains(strings.Fields(current+" "+retired+" "+amazons), name)
}

// finish warns of what a preserved sources list keeps from having any effect.
func (a *Apt) finish(d *decoder) {
	if !a.PreserveSourcesList {
		return
	}
	usesMirror := slices.ContainsFunc(a.Sources, func(s AptSource) bool {
		text := strings.ToUpper(strings.NewReplacer("{{", "$", "{", "", " ", "").Replace(s.Source))
		return strings.Contains(text, "$MIRROR") || strings.Contains(text, "$PRIMARY") || strings.Contains(text, "$SECURITY")
	})
	warn := func(given bool, address any) {
		if given {
			d.Warnf(d.places[address], yamltree.CodeNoEffect, "is not applied, as in cloud-init, because apt.preserve_sources_list is true in %s; "+
				"set preserve_sources_list: false beside this key", d.places[&a.PreserveSourcesList].File)
		}
	}
	warn(a.SourcesList != "", &a.SourcesList)
	warn(len(a.DisableSuites) > 0, &a.DisableSuites)
	warn(len(a.Primary) > 0 && !usesMirror, &a.Primary)
	warn(len(a.Security) > 0 && !usesMirror, &a.Security)
}
