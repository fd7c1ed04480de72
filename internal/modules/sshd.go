package modules

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/systemd"
)

func (p *planner) sshdUnit() string {
	usual := "sshd"
	if p.family() == debian {
		usual = "ssh"
	}
	return strings.TrimSuffix(cmp.Or(p.SystemInfo.SSHServiceName, usual), ".service") + ".service"
}

func socketOf(service string) string { return strings.TrimSuffix(service, ".service") + ".socket" }

// restartSSHD has nothing to do in an ordinary boot, where sshd is still held
// back, nor where a socket has yet to start it.
func (p *planner) restartSSHD(ctx context.Context, m *machine) error {
	if err := m.relabel(ctx); err != nil {
		return err
	}
	state, err := m.Unit(ctx, p.sshdUnit())
	switch {
	case err != nil:
		return err
	case state.Active == "active":
		return m.run(ctx, "systemctl", "--no-block", "try-restart", "--", p.sshdUnit())
	case state.Active == "failed":
		return m.startFailedSSHD(ctx, p.sshdUnit())
	}
	return nil
}

// startFailedSSHD is for an sshd whose turn came before it had keys, as on a full
// disk. Its socket may have given up with it.
func (m *machine) startFailedSSHD(ctx context.Context, service string) error {
	units := []string{service}
	if state, err := m.Unit(ctx, socketOf(service)); err == nil && state.Active == "failed" {
		units = []string{socketOf(service), service}
	}
	if err := m.run(ctx, append([]string{"systemctl", "reset-failed", "--"}, units...)...); err != nil {
		return err
	}
	return m.run(ctx, append([]string{"systemctl", "--no-block", "start", "--"}, units...)...)
}

const sshdPoll = 10 * time.Millisecond

// awaitSSHD gives an sshd that is starting a moment to finish.
func (p *planner) awaitSSHD(ctx context.Context, m *machine) {
	const patience = 2 * time.Second
	_ = retry.Poll(ctx, sshdPoll, patience, func() bool { // whoever goes on finds that ctx has ended
		jobs, _ := m.Jobs(ctx)
		return !slices.ContainsFunc(jobs, func(job systemd.Job) bool { return job.Unit == p.sshdUnit() })
	})
}
