// Package handover owns changing a machine's provisioner: taking a boot over from
// cloud-init, and handing the machine back when the package is removed.
package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
)

// heldUnits wait for cloud-init's first stages, and must go on waiting until
// Landfall's units hold them.
const heldUnits = "sysinit.target network-online.target systemd-user-sessions.service cloud-config.service cloud-final.service " +
	"ssh.service sshd.service sshd-keygen.service sshd-keygen.target " +
	"sshd-keygen@rsa.service sshd-keygen@ecdsa.service sshd-keygen@ed25519.service"

// cloudInitServices is a pattern, since the units differ by release.
const cloudInitServices = "cloud-init*.service"

// Detach runs this program in a unit that outlives cloud-init and holds the boot
// meanwhile. It waits for that unit, so that cloud-init goes no further.
func Detach(ctx context.Context, args ...string) error {
	if os.Getenv("INSTANCE_ID") == "" || os.Geteuid() != 0 {
		return errors.New(`this is for cloud-init to run, in the user-data that "agent wrap" prints`)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return host.Run(ctx, append([]string{
		"systemd-run", "--unit=landfall-take-over", "--description=Landfall takes over from cloud-init",
		"--property=Type=oneshot", "--property=DefaultDependencies=no", "--property=Before=" + heldUnits,
		"--property=StandardOutput=journal+console", self,
	}, args...)...)
}

// TakeOver ends cloud-init and starts the daemon. The package must have been installed
// without a reload of systemd, which then still has cloud-init's units.
func TakeOver(ctx context.Context) error {
	systemctl := func(args ...string) error { return host.Run(ctx, append([]string{"systemctl"}, args...)...) }
	// Nothing less keeps cloud-init from running modules: vendor-data can undo any
	// setting, and since 24.3 it outlives SIGTERM. The job of cloud-final.service
	// stays, and after the reload starts Landfall's unit of that name.
	_ = systemctl("kill", "--signal=KILL", cloudInitServices) // some have no process; "stop" is the test
	errs := []error{
		systemctl("stop", cloudInitServices, "cloud-config.servic[e]", "cloud-init-hotplugd.socke[t]"),
		systemctl("reset-failed", cloudInitServices),
		cloudinit.DiscardBoot(),
		systemctl("daemon-reload"),
		// Even after an error: nothing else is left to let the owner in.
		systemctl("start", "--no-block", "landfall.service"),
		removeInstallUnit(),
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("cannot take over from cloud-init; reboot to start Landfall: %w", err)
	}
	return nil
}

// removeInstallUnit removes the unit with which the boothook of "agent wrap" outlasts a
// power cut. The package stays for as long as that unit has work to do.
func removeInstallUnit() error {
	if left, _ := filepath.Glob("/var/lib/cloud/landfall-install.*"); len(left) > 0 {
		return nil
	}
	return errors.Join(
		os.RemoveAll("/etc/systemd/system/sysinit.target.wants/landfall-install.service"),
		os.RemoveAll("/etc/systemd/system/landfall-install.service"),
	)
}
