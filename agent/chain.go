package agent

import (
	"time"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
)

// untilRepair names the time in which a boot stood still, and which is no step's fault.
const untilRepair = "until a retry, a skip or a new configuration"

// chain returns the steps and waits that have decided when the boot reached its goal,
// which is now. repaired is when the deadline last began to count.
// All times are on the tracker's clock, which began with the daemon.
func (f *facts) chain(powerOn, repaired, now time.Duration, restarted bool) (links []status.Link) {
	at := powerOn
	add := func(kind modules.Kind, name string, end time.Duration) {
		start, stop := (at - powerOn).Round(time.Millisecond).Milliseconds(), (end - powerOn).Round(time.Millisecond).Milliseconds()
		// A milestone that took no time says nothing.
		if stop > start || kind != modules.WaitNode {
			links, at = append(links, status.Link{Kind: string(kind), Name: name, StartMS: start, DurationMS: max(stop-start, 0)}), max(at, end)
		}
	}
	if restarted {
		add(modules.WaitNode, "until the agent's last restart", 0)
	} else {
		add(modules.WaitNode, "kernel and systemd", 0)
	}
	spans := make([]graph.Span, len(f.nodes))
	for i := range f.nodes {
		spans[i] = f.nodes[i].span
	}
	goal := len(spans) - 1
	spans[goal].End = now
	chain := f.boot.Chain(goal, spans)
	add(modules.WaitNode, "platform", spans[chain[0]].Start)
	for _, i := range chain {
		if repaired > at && spans[i].Start-at >= time.Second {
			add(modules.WaitNode, untilRepair, spans[i].Start)
		}
		add(f.nodes[i].Kind, f.nodes[i].Label, spans[i].End)
	}
	return status.Shorten(links)
}
