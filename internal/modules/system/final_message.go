package system

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// FinalMessage says that cloud-config has finished.
var FinalMessage = module.Module{Name: "final_message", List: module.FinalList, Keys: "final_message", Plan: planFinalMessage}

// usualFinalMessage begins as cloud-init's does, because scripts wait for that
// in cloud-init-output.log.
const usualFinalMessage = "Cloud-init v. $version finished at ${timestamp}. Datasource ${datasource}.  Up $uptime seconds"

func planFinalMessage(p *module.Planner) []module.Job {
	template := cmp.Or(strings.TrimSpace(p.FinalMessage), usualFinalMessage)
	run := func(_ context.Context, m *module.Machine) error {
		vars := map[string]any{
			"version": cloudinit.Version(), "timestamp": time.Now().UTC().Format(time.RFC1123Z),
			"datasource": cloudinit.Datasource(m.Env.Instance.Platform), "uptime": module.FirstWord(m.ReadFile("/proc/uptime")),
		}
		for name, value := range maps.Clone(vars) {
			vars[strings.ToUpper(name)] = value
		}
		message, err := userdata.Render(template, vars)
		if err != nil {
			m.Warnf("final_message_unrendered", "final_message is printed as it is written: %v", err)
			message = template
		}
		m.Logf("%s", message)
		m.AppendOutput(message + "\n")
		_ = m.Console(message + "\n") // the logs have it either way
		return nil
	}
	return []module.Job{{Per: userdata.PerBoot, Summary: "print the final message", Input: p.FinalMessage, Run: run}}
}
