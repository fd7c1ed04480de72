// Package seal owns turning a machine into an image: it removes whatever must not be
// the same on two machines, and whatever the builder was told in confidence.
package seal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
)

// spareKeys holds copies of keys for users whose homes are on volumes.
const spareKeys = "etc/ssh/landfall_keys/"

// imageRecords holds what was done for the image itself, and so for every clone.
const imageRecords = host.StateDir + "/image"

// readLimit is far above any file that sealing has reason to read.
const readLimit = 64 << 20

// Options changes what is removed.
type Options struct {
	// AllKeys removes every authorized SSH key, not only those from the platform.
	AllKeys bool
}

// A Report says what was done. Its paths are as the image sees them.
type Report struct {
	// Ran names the image's hooks that succeeded.
	Ran     []string
	Removed []string
	// Kept describes what stays, and which the baker may not want in the image.
	Kept []string
}

// removedWhole returns patterns for all that is removed whole. What tells which keys were
// the platform's comes last, so that a run that is cut short can be repeated.
func removedWhole() []string {
	return append(cloudinit.NetworkFiles(),
		"/etc/ssh/ssh_host_*", "/etc/ssh/.landfall-new-*", "/"+spareKeys+"*",
		host.LogDir+"/*", "/var/log/cloud-init.log*", "/var/log/cloud-init-output.log*", "/var/log/journal/*",
		"/var/lib/systemd/random-seed", "/var/lib/systemd/credential.secret",
		"/var/lib/dhcp/*.leases", "/var/lib/dhcpcd/*", "/var/lib/NetworkManager/*.lease", "/var/lib/NetworkManager/secret_key",
		"/var/lib/cloud/instance", "/var/lib/cloud/instances/*", "/var/lib/cloud/data/*", "/var/lib/cloud/sem/*",
		"/var/lib/waagent/ovf-env.xml", "/var/lib/waagent/provisioned",
		host.StateDir+"/*")
}

type sealer struct {
	Options
	root   *os.Root
	report Report
}

// Files seals the filesystem at root, on which no daemon may be running. It goes on
// past an error, and can be run again.
func Files(root *os.Root, options Options) (Report, error) {
	s := &sealer{Options: options, root: root}
	if err := s.removeKeys(); err != nil {
		// Going on would destroy the list of keys that have yet to go.
		return s.report, err
	}
	errs := []error{s.removeUsedSeeds(), s.removeRenderedIfcfg(), s.clearMachineID()}
	for _, pattern := range removedWhole() {
		for _, name := range s.glob(pattern) {
			// volumes.Forget has left only what keeps the builder's own disks from being overwritten.
			if "/"+name != imageRecords && "/"+name != host.VolumesDir {
				errs = append(errs, s.remove(name))
			}
		}
	}
	return s.report, errors.Join(errs...)
}

// glob returns names under the root.
func (s *sealer) glob(pattern string) []string {
	names, _ := fs.Glob(s.root.FS(), strings.TrimPrefix(pattern, "/")) // the patterns are well formed
	return slices.DeleteFunc(names, func(name string) bool { return path.Base(name) == "lost+found" })
}

// read returns nil for a file that cannot be read.
func (s *sealer) read(name string) []byte {
	data, _ := durable.ReadIn(s.root, name, readLimit)
	return data
}

func (s *sealer) remove(name string) error {
	if err := s.root.RemoveAll(name); err != nil {
		return fmt.Errorf("cannot remove /%s: %w", name, err)
	}
	s.report.Removed = append(s.report.Removed, "/"+name)
	return nil
}

// removeUsedSeeds removes the seed that the builder was provisioned from, which every
// clone would otherwise take for its own. Any other was put there for the clones.
func (s *sealer) removeUsedSeeds() error {
	var errs []error
	for _, seed := range s.glob("/var/lib/cloud/seed/*/user-data") {
		used := slices.ContainsFunc(s.glob("/var/lib/cloud/instances/*/user-data.txt"), func(cached string) bool {
			return bytes.Equal(s.read(cached), s.read(seed))
		})
		if used {
			errs = append(errs, s.remove(path.Dir(seed)))
		} else {
			s.report.Kept = append(s.report.Kept, "the seed in /"+path.Dir(seed)+", which every clone will boot from")
		}
	}
	return errors.Join(errs...)
}

// removeRenderedIfcfg removes what cloud-init wrote for the builder's NICs on the RHEL
// family and SUSE. Only a comment tells those files from the image's own.
func (s *sealer) removeRenderedIfcfg() error {
	var errs []error
	for _, name := range append(s.glob("/etc/sysconfig/network*/ifcfg-*"), s.glob("/etc/sysconfig/network*/*route*-*")...) {
		if bytes.HasPrefix(s.read(name), []byte("# Created by cloud-init")) {
			errs = append(errs, s.remove(name))
		}
	}
	return errors.Join(errs...)
}

// clearMachineID leaves the file empty. If it were missing or said "uninitialized",
// systemd would apply presets at the next boot, and enable what the baker disabled.
func (s *sealer) clearMachineID() error {
	// In place, because systemd may have mounted a file over it.
	file, err := s.root.OpenFile("etc/machine-id", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o444)
	if err != nil {
		return fmt.Errorf("cannot empty /etc/machine-id: %w", err)
	}
	if err := file.Close(); err != nil {
		return err
	}
	s.report.Removed = append(s.report.Removed, "the id in /etc/machine-id")
	// systemd would take the old id back from D-Bus's copy.
	const copyOfID = "var/lib/dbus/machine-id"
	if info, err := s.root.Lstat(copyOfID); err == nil && info.Mode().IsRegular() {
		return s.remove(copyOfID)
	}
	return nil
}
