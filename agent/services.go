package agent

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/network"
	"github.com/landfall-agent/landfall/internal/platform"
	"github.com/landfall-agent/landfall/internal/report"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// startServices starts what runs beside the boot on a machine with this configuration.
func (l *loader) startServices(c *configuration) {
	d := l.daemon
	networkChanged := func() {}
	if c.config.Landfall.Controller.IsSet() && !c.rehearsing {
		changed := make(chan struct{}, 1)
		networkChanged = func() { retry.Wake(changed); l.noteAddresses() }
		l.startTunnel(c, changed)
	}
	if r := report.New(report.Options{Config: c.config, Watch: d.tracker.Watch, Warn: d.tracker.warn}); r != nil && !c.rehearsing {
		d.spawn(r.Run)
	}
	if c.data != nil {
		l.followPlatform(c)
	}
	d.spawn(func(ctx context.Context) {
		err := network.Watch(ctx, func() {
			networkChanged()
			if d.lifecycle.wantsNetwork.Load() {
				d.lifecycle.wake()
			}
		})
		if err != nil {
			d.log.Warn("going by timers alone", "error", err)
		}
	})
}

// followPlatform starts what goes on with the platform after stage 1. Each part ends
// at once on a machine that has no use for it.
func (l *loader) followPlatform(c *configuration) {
	d, options := l.daemon, c.platform
	options.Waiting = nil // none of this holds the boot up
	d.spawn(func(ctx context.Context) {
		platform.WatchPreemption(ctx, options, c.data, func(notice *platform.Notice) {
			d.api.onPreemption(ctx, notice, c.config.Landfall.OnPreemption == userdata.PreemptionDrain)
		})
	})
	if c.problem.isSet() {
		return
	}
	d.spawn(func(ctx context.Context) { platform.Track(ctx, options, c.data, c.config) })
	d.spawn(func(ctx context.Context) {
		var keys []string
		for d.tracker.until(ctx, func(f *facts) (changed bool) {
			changed, keys = !slices.Equal(keys, f.hostKeys), f.hostKeys
			return changed
		}) == nil {
			platform.PublishHostKeys(ctx, options, c.data, c.config, keys)
		}
	})
}

func (l *loader) noteAddresses() {
	all, _ := net.InterfaceAddrs() // the next change asks again
	addresses, known := globalAddresses(all), false
	l.daemon.tracker.view(func(f *facts) { known = slices.Equal(f.addresses, addresses) })
	if !known {
		l.daemon.tracker.update(func(f *facts) { f.addresses = addresses })
	}
}

func globalAddresses(all []net.Addr) (global []string) {
	const most = 16 // a host of containers may have thousands
	for _, address := range all {
		if prefix, ok := address.(*net.IPNet); ok && prefix.IP.IsGlobalUnicast() && len(global) < most {
			global = append(global, prefix.IP.String())
		}
	}
	return global
}

// remoteNode is the daemon as a controller sees it.
type remoteNode struct {
	*api
	*configStore
}

// startTunnel keeps the link to the controllers up, whatever the boot does.
func (l *loader) startTunnel(c *configuration, networkChanged <-chan struct{}) {
	d, t, settings := l.daemon, l.daemon.tracker, c.config.Landfall.Controller
	connecting := func(code, reason string) {
		t.update(func(f *facts) {
			f.controller.Condition = f.controller.Become(status.Connecting, code, reason, time.Now())
		})
	}
	connecting("", "")
	options := uplink.Options{
		Domain: settings.Domain, Addresses: settings.Addresses, Token: settings.Token, TokenFile: settings.TokenFile,
		Allow: settings.Allow, StateDir: host.IdentityDir, InstanceID: c.instance.ID, Node: remoteNode{d.api, c.store}, Wake: networkChanged, Log: d.log,
		Report:   func(link status.Controller) { t.update(func(f *facts) { f.controller = link }) },
		Stopping: func() bool { return t.read().shuttingDown },
	}
	if len(l.supervisor) > 0 {
		options.Units = &uplink.Units{
			Start: l.systemd.StartTransient, Supervisor: []string{l.supervisor[0], "remote", "--supervise"}, Dir: uplink.CommandsDir,
			Warn: t.warn, Withdraw: t.withdraw,
		}
	}
	d.spawn(func(ctx context.Context) {
		l.noteAddresses()
		d.lifecycle.untilGoodbye(ctx, func(ctx context.Context) {
			if err := uplink.Run(ctx, options); err != nil && ctx.Err() == nil {
				connecting("controller_unusable", err.Error())
			}
		})
	})
}
