package packages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// GrubDpkg tells debconf where GRUB is installed.
var GrubDpkg = module.Module{Name: "grub_dpkg", List: module.ConfigList, Keys: "grub_dpkg", Plan: planGrubDpkg}

func planGrubDpkg(p *module.Planner) []module.Job {
	config := p.GrubDpkg
	if config == nil || !config.Enabled || p.Family() != module.Debian {
		return nil
	}
	run := func(ctx context.Context, m *module.Machine) error {
		var selections string
		if m.Exists("/sys/firmware/efi") {
			selections = "grub-pc grub-efi/install_devices string " + grubDevices(ctx, m, config.EFIDevices, "device", "/boot/efi")
		} else {
			devices := grubDevices(ctx, m, config.Devices, "disk", "/boot")
			empty := devices == ""
			if config.DevicesEmpty != nil {
				empty = *config.DevicesEmpty
			}
			selections = fmt.Sprintf("grub-pc grub-pc/install_devices string %s\ngrub-pc grub-pc/install_devices_empty boolean %t", devices, empty)
		}
		return setSelections(ctx, m, []userdata.AptDebconf{{Selections: selections}})
	}
	return []module.Job{{Summary: "tell debconf where GRUB is installed", Input: config, Slow: true, Run: run}}
}

// grubDevices returns what was given, or else a lasting name of what holds dir. A
// container has none.
func grubDevices(ctx context.Context, m *module.Machine, given *string, target, dir string) string {
	if given != nil {
		return *given
	}
	device, err := m.Capture(ctx, "", "grub-probe", "-t", target, dir)
	if device = strings.TrimSpace(device); err != nil || device == "" || !m.Exists(device) {
		m.Logf("no disk of GRUB's is found for %s", dir)
		return ""
	}
	links, _ := m.Capture(ctx, "", "udevadm", "info", "--root", "--query=symlink", device) // the kernel's name will do
	for _, link := range slices.Sorted(strings.FieldsSeq(links)) {
		if strings.HasPrefix(link, "/dev/disk/by-id/") {
			return link
		}
	}
	return device
}
