package agent

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/systemd"
)

// reachMilestone does what a milestone stands for; see the table of package modules.
func (b *boot) reachMilestone(ctx context.Context, s *setup, node *modules.Node) {
	reached := true
	switch node.Milestone {
	case modules.LocalFS:
		b.awaitMark(ctx, node, localFSTarget, "systemd-tmpfiles-setup.service")
	case modules.Guard:
		b.guard(ctx, s)
	case modules.Volumes:
		var looking sync.WaitGroup
		defer looking.Wait()
		looking.Go(func() {
			defer b.watchdog.idle(volumesLoop)
			s.mounts.Run(ctx)
		})
		b.tracker.await(node.Node, cause{"volume_waiting", "looking for the volumes"})
		_ = s.mounts.Settle(ctx) // each volume's trouble is in its own line
		b.tracker.update(func(f *facts) { f.wasReady = f.record.Ready })
	case modules.Homes:
		b.claimHomes(ctx, s, node)
	case modules.Login:
		b.openLogins(s)
	case modules.Mounted:
		// Without the user-data, the volumes that it asks for are unknown.
		reached = s.problem.isSet() || b.startTarget(ctx, volumesTarget)
	case modules.MultiUser:
		b.awaitMark(ctx, node, "multi-user.target", "time-sync.target", teardownUnit)
	case modules.Network:
		b.awaitUnits(ctx, node, b.machine.NetworkUnits)
	case modules.Scripts:
		b.awaitSupplied(ctx, s, node)
		b.configurator.findScripts()
	case modules.CloudConfig:
		var failures []string
		b.tracker.view(func(f *facts) { failures = f.cloudConfigFailures() })
		b.noteHostKeys()
		b.completion.announce(failures)
	case modules.Teardown:
		b.awaitUnits(ctx, node, func() []string { return []string{"multi-user.target", teardownUnit} })
	case modules.Ready:
		reached = b.becomeReady(ctx, s, node)
		defer debug.FreeOSMemory() // from here on the daemon mostly sleeps
	}
	if !reached {
		b.tracker.await(node.Node, shuttingDown)
		<-ctx.Done()
	} else if ctx.Err() == nil {
		b.tracker.edit(node.Node, func(n *nodeState) { n.state, n.wait = graph.Done, cause{} })
	}
}

func (b *boot) guard(ctx context.Context, s *setup) {
	b.watchdog.heartbeat(bootLoop)
	defer b.watchdog.idle(bootLoop)
	s.mounts.Guard(ctx)
	if !b.tracker.read().released[guardGate] && b.machine.NetworkFollowsServices() {
		b.tracker.release(guardGate)
	}
	if ctx.Err() == nil && !s.problem.isSet() && !s.unconfigured {
		b.steps.noteRelease() // only now, since a journal says that the guards stand
	}
}

func (b *boot) openLogins(s *setup) {
	if s.unconfigured {
		b.tracker.release(finalGate)
	} else {
		b.tracker.release(loginGate)
	}
	b.noteHostKeys()
}

func (b *boot) noteHostKeys() {
	keys, known := b.machine.HostKeys(), false
	b.tracker.view(func(f *facts) { known = slices.Equal(f.hostKeys, keys) })
	if !known {
		b.tracker.update(func(f *facts) { f.hostKeys = keys })
	}
}

// startTarget reports false if the machine turns out to be going down.
func (b *boot) startTarget(ctx context.Context, target string) bool {
	err := b.units.Enqueue(ctx, target)
	if errors.Is(err, systemd.ErrShuttingDown) {
		b.tracker.update(func(f *facts) { f.goingDown = true })
		return false
	} else if err != nil && ctx.Err() == nil {
		b.tracker.warnf("target_not_started", "%v", err)
	}
	return true
}

func (b *boot) becomeReady(ctx context.Context, s *setup, node *modules.Node) bool {
	b.awaitFirstConfig(ctx, s, node)
	b.awaitStay(ctx, node)
	b.steps.closeDamage(s.mounts.Mounted)
	b.noteHostKeys() // whoever waits for ready takes them from the same status
	if ctx.Err() != nil || !b.startTarget(ctx, readyTarget) {
		return false
	}
	b.configurator.between(func() { b.record.becomeReady(node.Node, b.machine.PowerOn()) })
	return true
}
