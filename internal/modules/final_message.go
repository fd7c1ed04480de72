package modules

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// usualFinalMessage begins as cloud-init's does, because scripts wait for that
// in cloud-init-output.log.
const usualFinalMessage = "Cloud-init v. $version finished at ${timestamp}. Datasource ${datasource}.  Up $uptime seconds"

func planFinalMessage(p *planner) []job {
	template := cmp.Or(strings.TrimSpace(p.FinalMessage), usualFinalMessage)
	run := func(_ context.Context, m *machine) error {
		vars := map[string]any{
			"version": cloudinit.Version(), "timestamp": time.Now().UTC().Format(time.RFC1123Z),
			"datasource": cloudinit.Datasource(m.env.Instance.Platform), "uptime": firstWord(m.read("/proc/uptime")),
		}
		for name, value := range maps.Clone(vars) {
			vars[strings.ToUpper(name)] = value
		}
		message, err := userdata.Render(template, vars)
		if err != nil {
			m.warnf("final_message_unrendered", "final_message is printed as it is written: %v", err)
			message = template
		}
		m.logf("%s", message)
		m.appendOutput(message + "\n")
		_ = m.console(message + "\n") // the logs have it either way
		return nil
	}
	return []job{{per: userdata.PerBoot, summary: "print the final message", input: p.FinalMessage, run: run}}
}
