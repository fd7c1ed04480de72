package ssh

import (
	"cmp"
	"context"
	"strings"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/sshfile"
)

func sshdUnit(p *module.Planner) string {
	usual := "sshd"
	if p.Family() == module.Debian {
		usual = "ssh"
	}
	return strings.TrimSuffix(cmp.Or(p.SystemInfo.SSHServiceName, usual), ".service") + ".service"
}

func socketOf(service string) string { return strings.TrimSuffix(service, ".service") + ".socket" }

// restartSSHD has nothing to do in an ordinary boot, where sshd is still held
// back, nor where a socket has yet to start it.
func restartSSHD(ctx context.Context, p *module.Planner, m *module.Machine) error {
	if err := m.Relabel(ctx); err != nil {
		return err
	}
	// If sshd's turn came before it had keys, as on a full disk, its socket may have given up.
	socket := socketOf(sshdUnit(p))
	if state, err := m.Unit(ctx, socket); err == nil && state.Active == "failed" {
		if err := m.Revive(ctx, socket); err != nil {
			return err
		}
	}
	return m.RestartIfStarted(ctx, sshdUnit(p))
}

// CloudDropIn keeps cloud-init's name, which scripts edit and remove.
const CloudDropIn = sshfile.DropInDir + "/50-cloud-init.conf"

func sshdConfig(m *module.Machine) sshfile.Config {
	return sshfile.Config{Root: m.FS(), Ignore: spareDropIn}
}

// EditSSHD changes sshd's settings: in dropIn, or in the main file where sshd
// reads no other.
func EditSSHD(ctx context.Context, p *module.Planner, m *module.Machine, dropIn string, change func(string) string) error {
	file := sshfile.ConfigPath
	if sshdConfig(m).HasDropIns() {
		file = dropIn
	}
	changed, err := m.Edit(file, 0o600, change)
	if err != nil || !changed {
		return err
	}
	return restartSSHD(ctx, p, m)
}
