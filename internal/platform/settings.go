package platform

import (
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/network"
)

// appliedSettings are the keys of datasource.NAME that each platform follows.
func appliedSettings(platform string) string {
	return map[string]string{
		noCloudName: "seedfrom fs_label meta-data user-data vendor-data network-config",
		"azure":     "apply_network_config apply_network_config_for_secondary_ips apply_network_config_set_name disk_aliases",
		"ec2":       "apply_full_imds_network_config",
		"openstack": "apply_network_config",
		"oracle":    "configure_secondary_nics",
		noneName:    "userdata_raw metadata",
	}[platform] + " max_wait"
}

// changesNothing reports whether a platform that has been read would be the same without a setting.
func changesNothing(key string, value any) bool {
	// These pace cloud-init's attempts, where Landfall tries until it has an answer.
	const pacing = "timeout retries sec_between_retries wait wait_retry sleep_time strict_id"
	// Azure's older images still have these, which cloud-init no longer reads.
	const retired = "agent_command set_hostname hostname_bounce dhclient_lease_file"
	switch text := asText(value); key {
	case "dsmode":
		return text == "local" || text == "net"
	case "data_dir":
		return strings.TrimSuffix(text, "/") == waagentDir
	case "experimental_fail_on_missing_customdata", "experimental_skip_ready_report":
		return isOff(value)
	}
	return value == nil || slices.Contains(strings.Fields(pacing+" "+retired), key)
}

func isOff(value any) bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(asText(value)))
}

// turnedOff reports whether the image sets a key of the platform being read to false.
func (s *session) turnedOff(key string) bool { return isOff(s.settings(s.source.name)[key]) }

// warnOfUnusedSettings names what the image says about its platform and the boot did not follow.
// The settings of other platforms change nothing here. data is nil without a platform.
func (s *session) warnOfUnusedSettings(data *Data) {
	if data == nil || data.Instance.Platform == noneName {
		s.warnOfMissedPlatforms()
	}
	if data == nil {
		return
	}
	name := data.Instance.Platform
	settings, applied := s.settings(name), strings.Fields(appliedSettings(name))
	if name != "scaleway" { // whose service has an address of its own
		applied = append(applied, "metadata_urls")
	}
	unused := slices.DeleteFunc(slices.Sorted(maps.Keys(settings)), func(key string) bool {
		return slices.Contains(applied, key) || changesNothing(key, settings[key])
	})
	if len(unused) > 0 {
		s.warn("platform_unsupported", "the image's datasource settings for %s have keys that are not applied: %.300s", name, strings.Join(unused, ", "))
	}
}

// warnOfMissedPlatforms names the settings that may be why no seed or cloud was found.
func (s *session) warnOfMissedPlatforms() {
	if s.namedPlatform() != "" {
		return
	}
	others := slices.DeleteFunc(sources(), named(noneName))
	list := s.Image.DatasourceList
	if len(list) > 0 && !slices.ContainsFunc(list, func(name string) bool { return slices.ContainsFunc(others, named(name)) }) {
		// A server from Ubuntu's installer is meant to be so, unless it is a clone that was given a seed.
		if len(s.settings(noneName)) == 0 || s.offersData(others) {
			s.warn("platform_excluded", "the image's datasource_list is [%.200s], which allows none of Landfall's platforms, so no seed or cloud is read; "+
				"remove it from /etc/cloud, or set landfall.platform: none if that is meant", strings.Join(list, ", "))
		}
		return
	}
	if off := s.Image.NoVMwareCustomization; off != nil && !*off && vmware().detect(s.machine) {
		s.warn("platform_unsupported", "the image has disable_vmware_customization: false, but VMware's guest customization is not read; use guestinfo or a seed")
	}
	if isOff(s.settings("ec2")["strict_id"]) && !s.offersData(others) {
		s.warn("platform_unsupported", "the image has datasource.Ec2.strict_id: false, but a cloud that is not recognised is never asked; set landfall.platform: ec2")
	}
}

// offersData reports, without waiting, whether a seed drive is attached or the firmware names a cloud.
func (s *session) offersData(among []source) bool {
	labels := s.seedLabels([]source{noCloud(), configDrive()})
	s.drives = s.machine.drives()
	return len(s.labelled(labels...)) > 0 || slices.ContainsFunc(among, func(src source) bool {
		return src.detect != nil && src.name != "vmware" && src.detect(s.machine) // any VMware guest has that mark
	})
}

// keepFirstNIC leaves a description with the NIC that a machine without one would use.
func (r *result) keepFirstNIC() {
	if r.network != nil && len(r.network.Interfaces) > 0 {
		r.network.Interfaces = r.network.Interfaces[:1]
		r.network.Interfaces[0].Lease = network.Lease{}
	}
}

// keepLeasedAddresses drops a description's static addresses, which may be meant for pods.
func (r *result) keepLeasedAddresses() {
	if r.network != nil {
		for n := range r.network.Interfaces {
			r.network.Interfaces[n].Addresses = nil
		}
	}
}
