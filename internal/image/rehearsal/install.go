package rehearsal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/sandbox"
	"github.com/landfall-agent/landfall/internal/image/seal"
	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/packaging"
)

// Marker tells the daemon that it is in a rehearsal, and must not spend a join token.
const Marker = host.StateDir + "/rehearsal"

const (
	seedDir  = "/var/lib/cloud/seed/nocloud"
	unitsDir = "/etc/systemd/system/"
	// settings outrank the image's own, which may name its real platform.
	settingsFile = "/etc/landfall/config.d/zz-try.yaml"
	settings     = "network: {config: disabled}\nlandfall: {platform: nocloud}\n"
)

// maskedUnits would provision the container themselves, wait for a network that never
// comes, or with the host's network compete for its ports.
func maskedUnits(hostNetwork bool) []string {
	units := append(network.OnlineUnits(),
		"cloud-init-main.service", "cloud-init-hotplugd.socket",
	)
	if hostNetwork {
		units = append(units, "ssh.service", "ssh.socket", "sshd.service", "sshd.socket",
			"systemd-resolved.service", "systemd-networkd.service", "systemd-networkd.socket", "NetworkManager.service")
	}
	return units
}

// readImage returns the image's settings, and refuses what cannot boot.
func readImage(root *sandbox.Root) (image userdata.Image, err error) {
	err = root.Edit(func() error {
		hasSystemd := slices.ContainsFunc([]string{"/usr/lib/systemd/systemd", "/lib/systemd/systemd"}, func(name string) bool {
			_, err := os.Stat(name)
			return err == nil
		})
		if !hasSystemd {
			return errors.New("it is not a root filesystem with systemd: there is no /usr/lib/systemd/systemd in it")
		}
		image, _ = userdata.ReadImage(os.DirFS("/")) // the daemon will warn of the same
		return nil
	})
	return image, err
}

// copyUpMountPoints moves the image's own mount points to the overlay's top layer. Until then
// they show flags of the image's filesystem, which that layer refuses when they are locked.
func copyUpMountPoints(root *sandbox.Root, config *userdata.Config) error {
	return root.Edit(func() error {
		for _, volume := range volumes.Plan(config) {
			if info, _ := os.Stat(volume.Path); info != nil && info.IsDir() {
				if err := os.Chmod(volume.Path, info.Mode()); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// install makes the root a new machine with this agent and the user-data.
func install(root *sandbox.Root, options Options) error {
	// Otherwise an image that has been booted would skip steps, and pose as its builder.
	if _, err := seal.Directory(root.Dir(), seal.Options{}); err != nil {
		return err
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return fmt.Errorf("cannot read this program: %w", err)
	}
	errs := []error{
		root.WriteFile("/usr/bin/agent", self, 0o755),
		root.WriteFile(Marker, nil, 0o600),
		root.WriteFile(settingsFile, []byte(settings), 0o644),
		root.Edit(func() error { return os.RemoveAll(path.Dir(seedDir)) }),
		root.WriteFile(seedDir+"/user-data", options.UserData, 0o600),
		root.WriteFile(seedDir+"/meta-data", fmt.Appendf(nil, "instance-id: %s\nlocal-hostname: %[1]s\n", instanceID), 0o600),
		root.Symlink("../landfall.service", unitsDir+"multi-user.target.wants/landfall.service"),
		root.Symlink("/dev/null", "/etc/systemd/system-generators/cloud-init-generator"),
	}
	for _, name := range []string{"landfall", "cloud-init", "cloud-init-per", "cloud-id"} {
		errs = append(errs, root.Symlink("agent", "/usr/bin/"+name))
	}
	units, err := fs.Glob(packaging.Units, "systemd/*")
	errs = append(errs, err)
	for _, unit := range units {
		text, err := packaging.Units.ReadFile(unit)
		errs = append(errs, err, root.WriteFile(unitsDir+path.Base(unit), text, 0o644))
	}
	for _, unit := range maskedUnits(options.Network) {
		errs = append(errs, root.Symlink("/dev/null", unitsDir+unit))
	}
	return errors.Join(errs...)
}
