package agent

import (
	"context"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// welcomeWithin is how long a node that may be due a configuration, and has none, waits
// to hear from a controller before it is ready without.
const welcomeWithin = 3 * time.Second

// linkFacts is what a controller has said of the node's configuration.
type linkFacts struct {
	welcomed, configDue bool
	// refusal is why the node has not taken the configuration that is due.
	refusal cause
}

func (t *tracker) welcomed(configDue bool) {
	t.update(func(f *facts) {
		if f.link.welcomed, f.link.configDue = true, configDue; !configDue {
			f.link.refusal = cause{}
		}
	})
}

// configRefused says why a node that has no configuration to go on with cannot be ready.
func (s *summary) configRefused() cause {
	if s.link.configDue && s.configDigest == "" && !s.record.Ready {
		return s.link.refusal
	}
	return cause{}
}

// awaitFirstConfig keeps a new member of a pool from being ready without the pool's steps.
// When they come, a new graph takes the place of the one that waits here.
func (b *boot) awaitFirstConfig(ctx context.Context, s *setup, node *modules.Node) {
	known := b.tracker.read()
	if known.record.Ready || known.configDigest != "" || known.controller.State == status.None || !slices.Contains(s.config.Landfall.Controller.Allow, tunnel.AllowConfig) {
		return
	}
	defer b.tracker.await(node.Node, cause{})
	b.tracker.await(node.Node, cause{"config_waiting", "waiting for the controller's configuration"})
	briefly, cancel := context.WithTimeout(ctx, welcomeWithin)
	defer cancel()
	_ = b.tracker.until(briefly, func(f *facts) bool { return f.link.welcomed })
	_ = b.tracker.until(ctx, func(f *facts) bool { return !f.link.configDue && f.current(node.Node) != nil })
}
