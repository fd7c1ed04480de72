package volumes

import (
	"fmt"
	"os"
	"strings"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/status"
)

// noticePath is printed by pam_motd at each login, whatever the user's shell.
const noticePath = "/run/motd.d/landfall-volumes"

// showAtLogin tells whoever logs in which required volumes are not there.
func (m *Manager) showAtLogin(volumes []status.Volume) {
	var kept []record
	if !m.options.ConfigValid {
		kept = m.state.except(m.volumes)
	}
	for _, r := range kept {
		if r.Guarded && !isMounted(r.Path) {
			volumes = append(volumes, status.Volume{Name: r.Name, Path: r.Path, Condition: status.Condition{Reason: "the user-data cannot be used"}})
		}
	}
	// The status says all this too, so a failure here needs no report of its own.
	if text := notice(volumes); text == "" {
		_ = os.Remove(noticePath)
	} else {
		_ = durable.WriteFile(noticePath, []byte(text), 0o644)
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
