package agent

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/check"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/mount"
	"github.com/landfall-agent/landfall/systemd"
)

// linuxMachine is the machine that the daemon runs on.
type linuxMachine struct{ systemd *systemd.Manager }

func (linuxMachine) Uptime() time.Duration          { return host.Uptime() }
func (linuxMachine) PowerOn() time.Duration         { return host.PowerOn() }
func (linuxMachine) Finish(failures []string) error { return cloudinit.Finish(failures) }
func (linuxMachine) HostKeys() []string             { return hostKeys("/etc/ssh") }

func (linuxMachine) Reached(mark string) bool {
	_, err := os.Stat(host.RunDir + "/reached/" + mark)
	return err == nil
}

func (linuxMachine) NetworkUnits() []string {
	if network.Routed() {
		return nil
	}
	return network.OnlineUnits() // not network-online.target, which itself waits for the accounts
}

func (linuxMachine) NetworkFollowsServices() bool {
	return slices.ContainsFunc([]string{"NetworkManager.service", "wicked.service"}, func(unit string) bool {
		_, err := os.Lstat("/etc/systemd/system/multi-user.target.wants/" + unit)
		return err == nil
	})
}

func (linuxMachine) PlannedShutdown(ctx context.Context) (systemd.Shutdown, bool) {
	return systemd.PlannedShutdown(ctx)
}

func (m linuxMachine) TryCheck(ctx context.Context, c userdata.Check, secrets bootstrap.Secrets) error {
	return check.Try(ctx, c, secrets, m.systemd)
}

// IsMounted takes a path that cannot be examined for a mount whose disk has failed.
func (linuxMachine) IsMounted(path string) bool {
	mounted, err := mountinfo.Mounted(path)
	return mounted || err != nil
}

func (linuxMachine) DataMounts() []string {
	mounts, _ := mountinfo.GetMounts(nil) // without /proc the daemon does not start
	return dataMounts(mounts)
}

func (linuxMachine) Unmount(ctx context.Context, path string, force bool) error {
	return mount.Unmount(ctx, "", path, force)
}

// dataMounts returns one mount point of each disk that the system does not itself lie on.
func dataMounts(mounts []*mountinfo.Info) (paths []string) {
	seen := map[string]bool{}
	for _, m := range mounts {
		seen[m.Source] = seen[m.Source] || isSystemMount(m.Mountpoint)
	}
	for _, m := range mounts {
		if strings.HasPrefix(m.Source, "/dev/") && !seen[m.Source] && m.FSType != "squashfs" && m.FSType != "iso9660" && m.FSType != "udf" {
			paths, seen[m.Source] = append(paths, m.Mountpoint), true
		}
	}
	return paths
}

func isSystemMount(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return slices.Contains([]string{"", "boot", "dev", "efi", "etc", "proc", "run", "snap", "sys", "tmp", "usr"}, top) ||
		slices.Contains([]string{"/var", "/var/lib", "/var/log", "/var/log/audit", "/var/tmp", host.StateDir}, path)
}

// hostKeys returns the public keys in sshd's directory, without their comments.
func hostKeys(dir string) (keys []string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	names, _ := fs.Glob(root.FS(), "ssh_host_*_key.pub")
	for _, name := range names {
		text, _ := durable.ReadIn(root, name, 1<<16)
		if words := strings.Fields(string(text)); len(words) >= 2 {
			keys = append(keys, words[0]+" "+words[1])
		}
	}
	return keys
}
