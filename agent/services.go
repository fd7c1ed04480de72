package agent

import (
	"context"
	"net"
	"slices"
	"sync"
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

// services returns what runs beside the boot on a machine with this configuration.
func (l *loader) services(c *configuration) []service {
	d := l.daemon
	all := []service{
		{name: "network", run: l.watchNetwork},
		{name: "reload", settings: always, run: func(ctx context.Context) {
			if c.awaitBetter(ctx) {
				d.spawn(l.reload)
			}
		}},
	}
	if settings := c.config.Landfall; !c.rehearsing {
		var reporter *report.Reporter
		all = append(all, service{
			name: "report", settings: []any{settings.Coder, c.config.Reporting},
			prepare: func() {
				reporter = report.New(report.Options{Config: c.config, Watch: d.tracker.Watch, Warn: d.tracker.warn})
			},
			run: func(ctx context.Context) {
				if reporter != nil {
					reporter.Run(ctx)
				}
			},
		})
		if settings.Controller.IsSet() {
			all = append(all, service{
				name: "tunnel", settings: []any{settings.Controller, c.env.Instance.ID},
				prepare: func() { d.tracker.connecting("", "") },
				run:     func(ctx context.Context) { l.keepTunnel(ctx, c) },
			})
		}
	}
	if address := c.config.Landfall.Health.Listen; address != "" && !c.rehearsing {
		all = append(all, service{name: "health", settings: address, run: func(ctx context.Context) { serveHealth(ctx, d.tracker, address) }})
	}
	if c.data != nil {
		all = append(all, service{name: "platform", settings: always, run: func(ctx context.Context) { l.followPlatform(ctx, c) }})
	}
	return all
}

func (l *loader) watchNetwork(ctx context.Context) {
	d := l.daemon
	err := network.Watch(ctx, func() {
		d.pokes.send()
		if d.tracker.read().controller.State != status.None {
			retry.Wake(l.networkChanged)
			l.noteAddresses()
		}
	})
	if err != nil {
		d.log.Warn("going by timers alone", "error", err)
	}
}

// followPlatform goes on with the platform once it has been read. Each part ends at once
// on a machine that has no use for it.
func (l *loader) followPlatform(ctx context.Context, c *configuration) {
	d := l.daemon
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() {
		platform.WatchPreemption(ctx, c.platform, c.data, func(notice *platform.Notice) {
			d.api.onPreemption(ctx, notice, c.config.Landfall.OnPreemption == userdata.PreemptionDrain)
		})
	})
	if c.problem.isSet() {
		return
	}
	parts.Go(func() { platform.Track(ctx, c.platform, c.data, c.config) })
	var keys []string
	for d.tracker.until(ctx, func(f *facts) (changed bool) {
		changed, keys = !slices.Equal(keys, f.hostKeys), f.hostKeys
		return changed
	}) == nil {
		platform.PublishHostKeys(ctx, c.platform, c.data, c.config, keys)
	}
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
	*configurator
}

// keepTunnel keeps the link to the controllers up, whatever the boot does.
func (l *loader) keepTunnel(ctx context.Context, c *configuration) {
	d, t, settings := l.daemon, l.daemon.tracker, c.config.Landfall.Controller
	t.connecting("", "")
	options := uplink.Options{
		Domain: settings.Domain, Addresses: settings.Addresses, Token: settings.Token, TokenFile: settings.TokenFile,
		Allow: settings.Allow, StateDir: host.IdentityDir, InstanceID: c.env.Instance.ID, Node: remoteNode{d.api, d.configurator}, Wake: l.networkChanged, Log: d.log,
		Report:   func(link status.Controller) { t.update(func(f *facts) { f.controller = link }) },
		Welcomed: t.welcomed, Secrets: l.remoteSecrets,
		Prove: func(ctx context.Context, key, challenge []byte) (string, error) {
			return platform.Prove(ctx, c.platform, c.env.Instance.Platform, platform.Binding{Key: key, Challenge: challenge})
		},
		Stopping: func() bool { return t.read().shuttingDown },
	}
	if scope := t.scoped(&t.facts.warnings); len(l.options.RemoteSupervisor) > 0 {
		options.Units = &uplink.Units{
			Start: l.systemd.StartTransient, Supervisor: l.options.RemoteSupervisor, Dir: uplink.CommandsDir, Warn: scope.warn, Withdraw: scope.withdraw,
		}
	}
	l.noteAddresses()
	d.lifecycle.untilGoodbye(ctx, func(ctx context.Context) {
		if err := uplink.Run(ctx, options); err != nil && ctx.Err() == nil {
			t.connecting("controller_unusable", err.Error())
		}
	})
	<-ctx.Done() // which a configuration with another controller, or none, brings about
	t.update(func(f *facts) {
		f.link = linkFacts{}
		f.controller = status.Controller{Condition: status.Condition{State: status.None, Since: time.Now()}}
	})
}

func (t *tracker) connecting(code, reason string) {
	t.update(func(f *facts) {
		f.controller.Condition = f.controller.Become(status.Connecting, code, reason, time.Now())
	})
}
