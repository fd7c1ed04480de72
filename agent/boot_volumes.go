package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/volumes"
)

const (
	// lookEvery is how long a mounted volume is waited for to get its owner, and how often
	// one is looked at whose mount is under way.
	lookEvery = 5 * time.Second
	// mountTimeout outlasts systemd's own limits on the wait for the network and on a mount.
	mountTimeout = 4 * time.Minute
)

// bootVolumes is what the boot needs of a *volumes.Manager.
type bootVolumes interface {
	Volumes() []volumes.Volume
	Guard(context.Context)
	Run(context.Context)
	Settle(context.Context) error
	Claim(context.Context) error
	Wait(ctx context.Context, name string) error
	Mounted(name string) bool
	IsUnderway(name string) bool
	NeedsCloudConfig(name string) bool
	AwaitSupplied(context.Context) error
	ForbidOverwrites()
}

// reportVolumes takes the lines of a setup's volumes. A volume that has come or gone is
// due until it has been looked at, so that nothing starts on what was known before.
func (t *tracker) reportVolumes(s *setup, lines []status.Volume) {
	t.update(func(f *facts) {
		if f.setup != s {
			return
		}
		for _, line := range lines {
			if n := f.named(modules.VolumeNodeName(line.Name)); n != nil && (line.State == status.Mounted) != f.isMounted(line.Name) {
				n.state = graph.Due
			}
		}
		f.volumes = slices.Clone(lines)
		f.volumeReports++
	})
}

// forgetFailedVolumes is for a new setup, which has yet to try them.
func (f *facts) forgetFailedVolumes() {
	f.volumes = slices.Clone(f.volumes)
	for i := range f.volumes {
		if v := &f.volumes[i]; v.State == status.Failed {
			v.Condition = v.Become(status.Waiting, v.Code, "it is tried again with the new configuration", time.Now())
		}
	}
}

func (f *facts) isMounted(name string) bool {
	volume := f.volume(name)
	return volume != nil && volume.State == status.Mounted
}

// claimHomes ends with each volume at hand known to be so, since logins wait for its files.
func (b *boot) claimHomes(ctx context.Context, s *setup, node *modules.Node) {
	b.tracker.await(node.Node, cause{"volume_waiting", "giving new volumes to their owners"})
	_ = s.mounts.Claim(ctx) // it fails only when ctx ends
	nodes := b.tracker.read().boot.Nodes
	for i := range nodes {
		for nodes[i].Kind == modules.VolumeNode && ctx.Err() == nil {
			if _, _, fresh := b.lookAtVolume(ctx, s, &nodes[i], true); fresh {
				break
			}
		}
	}
}

// awaitSupplied lets a volume that needed a package be mounted before the scripts run.
func (b *boot) awaitSupplied(ctx context.Context, s *setup, node *modules.Node) {
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	b.tracker.await(node.Node, cause{"volume_waiting", "mounting the volumes that needed the packages"})
	_ = s.mounts.AwaitSupplied(ctx) // its line says why a volume is not mounted
}

// watchVolume keeps a volume's node true until ctx ends.
func (b *boot) watchVolume(ctx context.Context, s *setup, node *modules.Node) {
	for giveUp := time.Now().Add(mountTimeout); ctx.Err() == nil; {
		state, seen, _ := b.lookAtVolume(ctx, s, node, time.Now().Before(giveUp))
		wait, cancel := ctx, context.CancelFunc(func() {})
		if state == graph.Due {
			wait, cancel = context.WithTimeout(ctx, time.Second)
		}
		_ = b.tracker.until(wait, func(f *facts) bool { return f.volumeReports != seen })
		cancel()
	}
}

// lookAtVolume sets a volume's state, which is done once it is mounted and has its owner.
// It has ended if the boot may go on without it. It is not fresh if the volume changed meanwhile.
func (b *boot) lookAtVolume(ctx context.Context, s *setup, node *modules.Node, patient bool) (state graph.State, seen int, fresh bool) {
	name, warning := node.Label, cause{}
	var mounted, known bool
	b.tracker.view(func(f *facts) {
		n := f.current(node.Node)
		seen, mounted, known = f.volumeReports, f.isMounted(name), n != nil && n.state == graph.Done
	})
	required := slices.ContainsFunc(s.env.Volumes, func(v volumes.Volume) bool { return v.Name == name && v.Required })
	claiming, cancel := context.WithTimeout(ctx, lookEvery)
	defer cancel()
	switch {
	case known:
		return graph.Done, seen, true
	case mounted && s.mounts.Wait(claiming, name) == nil:
		b.steps.readVolume(name)
		state = graph.Done
	case required && s.mounts.NeedsCloudConfig(name):
		state = graph.Ended
	case required, patient && (mounted || s.mounts.IsUnderway(name)):
		state = graph.Due
	case mounted || s.mounts.IsUnderway(name):
		warning = cause{"volume_not_mounted", fmt.Sprintf("volume %s, which is not required, was still being mounted after %s, and the boot went on without it", name, mountTimeout)}
		fallthrough
	default:
		state = graph.Ended
	}
	news := false
	b.tracker.view(func(f *facts) {
		n := f.current(node.Node)
		fresh, news = true, n != nil && (n.state != state || n.wait != warning)
	})
	if news {
		b.tracker.update(func(f *facts) {
			if n := f.current(node.Node); n != nil {
				if fresh = f.volumeReports == seen; fresh {
					n.state, n.wait = state, warning
				}
			}
		})
	}
	return state, seen, fresh
}
