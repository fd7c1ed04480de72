package cloudinit

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
)

// perInstanceModules are those of cloud-init 22.4 to 26.2, but for set_hostname: a
// returning cloud-init first sets the platform's name, and only that module sets the
// user-data's again.
var perInstanceModules = strings.Fields(`
	ansible apk_configure apt_configure apt_pipelining byobu ca_certs disk_setup fan grub_dpkg
	install_hotplug keyboard keys_to_console landscape locale lxd mcollective mounts ntp
	package_update_upgrade_install phone_home power_state_change puppet raspberry_pi reset_rmc
	resolv_conf rh_subscription rightscale_userdata rsyslog runcmd salt_minion scripts_per_instance
	scripts_user scripts_vendor seed_random set_passwords snap spacewalk ssh ssh_authkey_fingerprints
	ssh_import_id timezone ubuntu_advantage ubuntu_drivers ubuntu_pro users_groups wireguard
	write_files write_files_deferred write_metadata yum_add_repo`)

// HandBack leaves the marks by which cloud-init, if it is installed again, knows that
// this instance is set up. It does nothing where Landfall has never run.
func HandBack() error { return thisMachine.handBack() }

// Unfinished reports whether Landfall had begun cloud-config in its last boot, and not ended it.
func Unfinished() bool { return thisMachine.hasRun() && !thisMachine.exists(bootFinished) }

func (r root) hasRun() bool { return r.exists(host.JournalDir) && r.exists(instanceLink) }

func (r root) handBack() error {
	if !r.hasRun() {
		return nil
	}
	// First, or a Landfall that comes back could take the marks for cloud-init's own.
	if id := r.readID(instanceIDFile); !r.alreadyProvisioned(id) {
		if err := r.write(handedBackFile, []byte(id+"\n"), 0o644); err != nil {
			return fmt.Errorf("cannot record that Landfall set this instance up: %w", err)
		}
	}
	marks := []string{instanceLink + removedMark, cloudDir + "/sem/config_scripts_per_once.once"}
	for _, module := range perInstanceModules {
		marks = append(marks, instanceLink+"/sem/config_"+module)
	}
	for _, mark := range marks {
		if r.hasCloudInitsMark(mark) {
			continue
		}
		if err := r.remove(mark); err != nil { // Landfall's link
			return err
		}
		if err := r.write(mark, fmt.Appendf(nil, "%d: %d\n", os.Getpid(), time.Now().Unix()), 0o644); err != nil {
			return fmt.Errorf("cannot mark this instance as set up, so cloud-init would set it up again: %w", err)
		}
	}
	if hostname := instanceLink + "/sem/config_set_hostname"; !r.hasCloudInitsMark(hostname) {
		if err := r.remove(hostname); err != nil {
			return err
		}
	}
	return r.remove(instanceLink + pendingMark)
}
