package volumes

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// noticePath is printed by pam_motd at each login, whatever the user's shell.
	noticePath = "/run/motd.d/landfall-volumes"

	// logind makes each session wait for the mount unit of the user's home. When that
	// wait is given up, the login goes on without a session of systemd's.
	loginTimeoutPath = "/run/systemd/system/session-.scope.d/landfall-volumes.conf"
	loginTimeout     = "[Unit]\nJobTimeoutSec=2s\n"
)

// allowLogins lets users in although /home is missing, which systemd would wait for.
func (m *Manager) allowLogins(ctx context.Context) {
	if !slices.ContainsFunc(m.volumes, func(v *volume) bool { return v.Path == "/home" && !m.Mounted(v.Name) }) {
		return
	}
	if err := m.system.units.EnqueueAlone(ctx, "systemd-user-sessions.service"); err != nil && ctx.Err() == nil {
		m.warn(codeHome, "only root may be able to log in until /home is mounted: %v", err)
	}
}

// showAtLogin tells whoever logs in which required volumes are not there, and sees
// to it that they can.
func (m *Manager) showAtLogin(volumes []status.Volume) {
	var kept []record
	if !m.complete {
		kept = m.state.except(m.volumes)
	}
	for _, r := range kept {
		if r.Guarded && !m.system.isMounted(r.Path) {
			volumes = append(volumes, status.Volume{Name: r.Name, Path: r.Path, Home: true, Condition: status.Condition{Reason: "the user-data cannot be used"}})
		}
	}
	// The status says all this too, so a failure here needs no report of its own.
	if text := notice(volumes); text == "" {
		_ = os.Remove(m.system.path(noticePath))
	} else {
		_ = durable.WriteFile(m.system.path(noticePath), []byte(text), 0o644)
	}
	if !slices.ContainsFunc(volumes, func(v status.Volume) bool { return (v.Home || v.Path == "/root") && v.State != status.Mounted }) {
		_ = os.Remove(m.system.path(loginTimeoutPath))
	} else {
		_ = durable.WriteFile(m.system.path(loginTimeoutPath), []byte(loginTimeout), 0o644)
	}
}

func notice(volumes []status.Volume) string {
	var text strings.Builder
	for _, v := range volumes {
		if v.Optional || v.State == status.Mounted {
			continue
		}
		reason := v.Reason
		if v.State == status.Unmounted {
			reason = "the node has been drained"
		}
		fmt.Fprintf(&text, "Landfall: volume %s is not available at %s: %s\n", status.Printable(v.Name), status.Printable(v.Path), reason)
	}
	if text.Len() == 0 {
		return ""
	}
	return "\n" + text.String() + "Nothing can be saved there for now. Run `agent status` for more.\n\n"
}
