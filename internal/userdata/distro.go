package userdata

import (
	"cmp"
	"fmt"
	"strings"
)

// builtinSettings stands in for the cloud.cfg that the distribution's cloud-init
// package would bring: its usual default user, and what goes with it.
func builtinSettings(distro Distro) string {
	name, gecos, groups, extra := cmp.Or(distro.ID, "cloud-user"), "Cloud User", "wheel, adm, systemd-journal", ""
	const noPasswords = "ssh_pwauth: false"
	switch {
	case distro.ID == "amzn":
		name, gecos, extra = "ec2-user", "EC2 Default User", noPasswords
	case distro.ID == "azurelinux":
		name, gecos, extra = "azureuser", "Azure Linux", noPasswords
	case distro.ID == "rhel", distro.ID == "centos":
		name, groups, extra = "cloud-user", "adm, systemd-journal", noPasswords
	case distro.Is("rhel"):
		groups, extra = "adm, systemd-journal", noPasswords
	case distro.Is("fedora"):
		extra = noPasswords
	case distro.Is("ubuntu"):
		name, gecos, groups = "ubuntu", "Ubuntu", "adm, cdrom, dip, lxd, sudo"
	case distro.Is("debian"):
		name, gecos, groups = "debian", "Debian", "adm, audio, cdrom, dialout, dip, floppy, plugdev, sudo, video"
		extra = "apt: {preserve_sources_list: true}"
	case distro.Is("suse", "opensuse", "sles"):
		name, _, _ = strings.Cut(distro.ID, "-")
		groups = "cdrom, users"
	case distro.Is("arch"):
		groups = "wheel, users"
	}
	return fmt.Sprintf(`
system_info:
  default_user:
    name: %q
    gecos: %s
    groups: [%s]
    sudo: ["ALL=(ALL) NOPASSWD:ALL"]
    shell: /bin/bash
%s
`, name, gecos, groups, extra)
}

// NamedDistro returns the distribution that has this ID in its os-release.
func NamedDistro(id string) Distro {
	switch {
	case id == "almalinux", id == "rocky", id == "ol":
		return Distro{ID: id, Like: []string{"rhel", "fedora"}}
	case id == "sles", strings.HasPrefix(id, "opensuse"):
		return Distro{ID: id, Like: []string{"suse"}}
	}
	return Distro{ID: id}
}
