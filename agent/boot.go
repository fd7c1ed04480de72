package agent

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/systemd"
)

// bootMachine is what the boot asks of the machine.
type bootMachine interface {
	// Reached reports whether a gate's unit has left its mark.
	Reached(mark string) bool
	// NetworkUnits returns the units that will say when the network is up, or none if it plainly is.
	NetworkUnits() []string
	// NetworkFollowsServices reports whether the network's service starts only after basic.target.
	NetworkFollowsServices() bool
	PlannedShutdown(context.Context) (systemd.Shutdown, bool)
	TryCheck(context.Context, userdata.Check, bootstrap.Secrets) error
	HostKeys() []string
	// PowerOn returns the uptime at which the machine started.
	PowerOn() time.Duration
}

// boot does the work of the graph's nodes, and the watching that follows. A drain ends
// it, and "agent resume" makes a new one. It knows nothing of their order.
type boot struct {
	steps   *stepTable
	units   bootUnits
	machine bootMachine

	tracker    *tracker
	record     *recorder
	watchdog   *watchdog
	completion *completion
	// pokes tells of what systemd or the network may have done.
	pokes        *signal
	configurator *configurator
}

func (b *boot) run(ctx context.Context) {
	graph.Scheduler{Watch: b.tracker.survey, Do: b.do, Replaced: errReplaced}.Run(ctx)
}

type replacedError struct{}

func (replacedError) Error() string {
	return "stopped, as a new configuration has changed or removed it"
}
func (replacedError) Unwrap() error { return bootstrap.ErrStopped }

var errReplaced error = replacedError{}

func (b *boot) do(ctx context.Context, planned graph.Node) {
	var node *modules.Node
	var s *setup
	b.tracker.update(func(f *facts) {
		if n := f.current(planned); n != nil {
			node, s, n.span = n.Node, f.setup, graph.Span{Start: b.tracker.clock()}
		}
	})
	if node == nil {
		return
	}
	switch node.Kind {
	case modules.StepNode:
		b.runStep(ctx, s, node)
	case modules.VolumeNode:
		b.watchVolume(ctx, s, node)
	case modules.CheckNode:
		watchCheck(ctx, b.tracker, node, b.checkTrier(node))
	case modules.SecretNode:
		b.fetchSecret(ctx, s, node)
	case modules.WaitNode:
		b.reachMilestone(ctx, s, node)
	}
}
