//go:build vm

package bench

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/landfall-agent/landfall/e2e/internal/rig"
)

const (
	homeUnit   = "[Mount]\nWhat=/dev/disk/by-id/scsi-0DO_Volume_home\nWhere=/home/dev\nType=ext4\n"
	keygenUnit = "[Unit]\nBefore=ssh.service\n[Service]\nType=oneshot\n" +
		"ExecStart=ssh-keygen -q -N '' -t ecdsa -f /etc/ssh/ssh_host_ecdsa_key\n" +
		"ExecStart=ssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key\n"
)

// ignitionConfig asks for what userData does. Ignition runs nothing by itself, so the
// mount, the host keys and the script are units.
func ignitionConfig(key string) string {
	file := func(path, content string) string {
		return fmt.Sprintf(`{"path": %q, "mode": 493, "overwrite": true, "contents": {"source": "data:,%s"}}`, path, url.PathEscape(content))
	}
	enabled := func(target, unit string) string {
		return fmt.Sprintf(`{"path": "/etc/systemd/system/%s.target.wants/%s", "target": "../%[2]s"}`, target, unit)
	}
	return fmt.Sprintf(`{
		"ignition": {"version": "3.3.0"},
		"passwd": {"users": [{"name": "dev", "shell": "/bin/bash", "sshAuthorizedKeys": [%q]}]},
		"storage": {
			"filesystems": [{"device": "/dev/disk/by-id/scsi-0DO_Volume_home", "format": "ext4", "path": "/home/dev"}],
			"files": [%s, %s, %s, %s], "links": [%s, %s, %s]
		},
		"systemd": {"units": [
			{"name": "home-dev.mount", "contents": %q}, {"name": "keygen.service", "contents": %q}, {"name": "mark.service", "contents": %q}
		]}
	}`, key,
		file("/etc/hostname", "workspace\n"), file("/etc/greeting", "hello"), file(scriptPath, script), file(networkPath, networkFile(setting{})),
		enabled("local-fs", "home-dev.mount"), enabled("multi-user", "keygen.service"), enabled("graphical", "mark.service"),
		homeUnit, keygenUnit, markUnit)
}

// Ignition runs in the initramfs, which must be dracut's, and on the first boot only.
func BenchmarkBootBesideIgnition(b *testing.B) {
	compareBoots(b, setting{inVM: true, stock: true, dracut: true})
}

func withIgnition(b *testing.B, spec *rig.Spec, key string) {
	path := filepath.Join(b.TempDir(), "config.ign")
	if err := os.WriteFile(path, []byte(ignitionConfig(key)), 0o600); err != nil {
		b.Fatal(err)
	}
	spec.QEMU = append(spec.QEMU, "-fw_cfg", "name=opt/com.coreos/config,file="+path)
	spec.KernelArguments = []string{"ignition.firstboot", "ignition.platform.id=qemu"}
	// Debian's build fails unless it can run setfiles with a policy. This one labels nothing.
	spec.Files = map[string]string{
		"/etc/selinux/config":                            "SELINUX=disabled\nSELINUXTYPE=none\n",
		"/etc/selinux/none/contexts/files/file_contexts": "/.* <<none>>\n",
	}
}
