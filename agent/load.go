package agent

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/rehearsal"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/platform"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
	"github.com/landfall-agent/landfall/internal/userdata"
	"github.com/landfall-agent/landfall/internal/volumes"
	"github.com/landfall-agent/landfall/systemd"
)

const (
	rediscoverEvery = 15 * time.Second
	// maxLoadCrashes is how many daemons in a row may die of the configuration, before
	// one does without it for reloadAfter.
	maxLoadCrashes = 5
	reloadAfter    = 5 * time.Minute
)

// loader reads the configuration, and makes a setup of it.
type loader struct {
	daemon  *daemon
	machine bootMachine
	systemd *systemd.Manager
	options Options
	rsa     modules.RSASearch
	// turn holds a token while the configuration is not being read.
	turn chan struct{}
	// networkChanged wakes the tunnel.
	networkChanged chan struct{}
	// These outlast a configuration, as the tunnel may.
	remoteSecrets *uplink.Secrets
	seen          secrets.Seen
}

// configuration is what was read from the image and the platform.
type configuration struct {
	*setup
	// data is nil without a platform that could be read.
	data     *platform.Data
	platform platform.Options
	// rehearsing is set under "agent try", which must spend no real token and tell nobody.
	rehearsing bool
	// newBoot is set for the first reading since the machine started.
	newBoot bool
	// awaitBetter, if set, returns true once there is more to read than there was.
	awaitBetter func(context.Context) bool
}

// load returns nil only when ctx ends: whatever else goes wrong is shown in the
// status, and the machine still gets what it can.
func (l *loader) load(ctx context.Context) *setup {
	t := l.daemon.tracker
	newBoot := !cloudinit.Started()
	t.warnOfCloudInitFiles(cloudinit.Start())
	var c *configuration
	if known := t.read(); known.record.LoadCrashes > maxLoadCrashes {
		c = withoutConfiguration(ctx)
	} else {
		var shown *warningList
		t.view(func(f *facts) { shown = f.setupWarnings })
		c = l.read(ctx, shown, storedStandIn, l.awaitPlatform)
	}
	c.newBoot = newBoot
	if ctx.Err() != nil {
		return nil
	}
	l.rsa.Configure(c.config)
	return l.setUp(c, false)
}

func withoutConfiguration(ctx context.Context) *configuration {
	defaults, _ := userdata.Load(ctx, userdata.Input{})
	return &configuration{
		setup: &setup{config: defaults, unknown: true, warnings: new(warningList), problem: cause{"agent_crashed",
			"the agent keeps dying while it reads the configuration, so none is applied; see journalctl -u landfall"}},
		awaitBetter: func(ctx context.Context) bool { return retry.Sleep(ctx, reloadAfter) == nil },
	}
}

// reload takes up what could not be read before.
func (l *loader) reload(ctx context.Context) {
	select {
	case <-l.turn:
		defer func() { l.turn <- struct{}{} }()
	case <-ctx.Done():
		return
	}
	l.daemon.log.Info("reading the configuration again")
	if c := l.read(ctx, new(warningList), storedStandIn, nil); ctx.Err() == nil {
		l.daemon.configurator.adopt(ctx, l.setUp(c, false), false)
	}
}

// read changes nothing but the network and the platform's last good copy. Only a daemon's
// first reading has waiting, and it may also run boothooks.
func (l *loader) read(ctx context.Context, warnings *warningList, standIn standInSource, waiting func(code, reason string)) *configuration {
	t := l.daemon.tracker
	scope := t.scoped(warnings)
	image, err := userdata.ReadImage(os.DirFS("/"))
	if err != nil {
		scope.warn(status.Warning{Code: "image_unreadable", Message: err.Error()})
	}
	options := platform.Options{
		StateDir: host.PlatformDir, Systemd: l.systemd, Warn: scope.warn,
		NetworkWritten: func() { t.release(networkGate) }, Waiting: waiting,
	}
	input := userdata.Input{Image: image}
	settings, findings := userdata.Load(ctx, input)
	t.update(func(f *facts) { f.deadline = cmp.Or(f.deadline, settings.Landfall.Deadline) })

	forIncludes := options
	includer := platform.NewIncluder(forIncludes)
	options.Image, input.Fetch = settings, includer.Fetch
	off := cloudinit.DisabledBy(image.CommandLine, waiting == nil)
	if off != "" {
		scope.warn(disabledWarning(off))
		if cloudinit.HasBeenAnInstance() { // any other has no network yet, and so no tunnel
			options.Image = leaveNetwork(settings)
		}
	}
	data, err := platform.Discover(ctx, options)
	options.Waiting = nil // nothing that follows holds the boot up
	c := &configuration{setup: &setup{config: settings, warnings: warnings, off: off}, platform: options, data: data, awaitBetter: includer.Await}
	switch {
	case err != nil:
		c.problem, c.unknown = cause{"platform_unreadable", err.Error()}, true
		c.awaitBetter = func(ctx context.Context) bool { return rediscover(ctx, options) }
		return c
	case data == nil:
		c.awaitBetter = func(ctx context.Context) bool { return platform.AwaitSeed(ctx, options) }
	default:
		c.env.Instance, c.byCloudInit = data.Instance, cloudinit.AlreadyProvisioned(data.Instance.ID)
		input.Instance, input.PlatformConfig, input.VendorData, input.UserData = data.Instance, data.Config, data.VendorData, data.UserData
	}
	file, err := standIn(input.Instance.ID)
	if err != nil {
		c.problem = cause{"config_invalid", err.Error() + `; use "agent apply FILE" again, or "agent apply --reset"`}
		return c
	}
	if c.standIn = file.Name; c.standIn != "" {
		input.Name, input.UserData = file.Name, file.Text
		scope.warn(standInWarning(file.Name))
	}
	if data != nil || c.standIn != "" {
		c.config, findings = userdata.Load(ctx, input)
		if findings.HasErrors() && waiting != nil && off == "" {
			if early := hooksForMissingFile(ctx, input); early != nil {
				l.runHooksEarly(ctx, early, c)
				includer = platform.NewIncluder(forIncludes)
				input.Fetch, c.awaitBetter = includer.Fetch, includer.Await
				c.config, findings = userdata.Load(ctx, input)
			}
		}
	} else {
		c.unconfigured = !settings.Configured
	}
	c.problem = scope.show(findings)
	return c
}

// awaitPlatform shows what the first reading is waiting for. That may be a network whose
// service must not be kept from basic.target.
func (l *loader) awaitPlatform(code, reason string) {
	t := l.daemon.tracker
	t.update(func(f *facts) { f.loading = cause{code, reason} })
	if open := t.read().released; open[networkGate] && !open[guardGate] && l.machine.NetworkFollowsServices() {
		t.release(guardGate)
	}
}

// rediscover asks a platform that refused again, until it has been fixed.
func rediscover(ctx context.Context, options platform.Options) bool {
	for retry.Sleep(ctx, rediscoverEvery) == nil {
		if _, err := platform.Discover(ctx, options); err == nil {
			return true
		}
	}
	return false
}

// setUp publishes the instance, and gives a configuration its means. One that an operator
// applies to a running machine overwrites no disk.
func (l *loader) setUp(c *configuration, applied bool) *setup {
	d, t, instance := l.daemon, l.daemon.tracker, c.env.Instance
	scope := t.scoped(c.warnings)
	if _, err := os.Stat(rehearsal.Marker); err == nil {
		c.rehearsing = true
		rehearsal.Simplify(c.config)
	}
	if c.off != "" {
		modules.DropDiskWork(c.config)
	} else if c.data != nil && !c.problem.isSet() && !c.byCloudInit {
		modules.NameHost(c.config, instance) // before the lease, for dynamic DNS
	}
	t.release(networkGate)
	if warning, failed := cloudinit.InheritedFailure(instance.ID); failed {
		scope.warn(warning)
	}
	c.edited = cloudinit.Edited(instance.ID, c.config.UserData)
	if c.unconfigured {
		t.warnOfCloudInitFiles(cloudinit.Disable(c.off))
	} else {
		t.warnOfCloudInitFiles(cloudinit.Begin(instance, c.config, c.off))
	}

	c.secrets = l.supply(c)
	mounts := volumes.New(volumes.Options{
		Config: c.config, Instance: instance, InstanceID: instance.ID, ConfigValid: !c.problem.isSet() && !c.unconfigured, Provisioned: c.byCloudInit || applied || c.off != "",
		StateDir: host.VolumesDir, Journal: d.steps, Secrets: c.secrets, Systemd: l.systemd, Warn: scope.warn, Withdraw: scope.withdraw,
		Beat:   func() { d.watchdog.heartbeat(volumesLoop) },
		Report: func(lines []status.Volume) { t.reportVolumes(c.setup, lines) },
	})
	c.mounts, c.env = mounts, modules.Env{
		Instance: instance, Volumes: mounts.Volumes(), Root: os.DirFS("/"), Systemd: l.systemd,
		Mounted: mounts.Mounted, HomeOwner: mounts.HomeOwner, RSASearch: l.rsa,
	}
	c.runner = l.runnerConfig(instance.ID)
	for _, volume := range c.env.Volumes {
		if !volume.Required {
			c.runner.OptionalMounts = append(c.runner.OptionalMounts, volume.Path)
		}
	}
	c.syncSpareKeys = func(ctx context.Context) error { return modules.SyncSpareKeys(ctx, c.env) }
	c.services = l.services(c)
	if !c.problem.isSet() && !c.unconfigured && c.off == "" {
		marks := &marker{daemon: d, marks: cloudinit.MarksOf(instance.ID), heed: c.newBoot || applied}
		c.services = append(c.services, marks.service())
	}
	return c.setup
}

func (l *loader) runnerConfig(instanceID string) bootstrap.Config {
	return bootstrap.Config{
		StateDir: host.StateDir, RunDir: host.StepsDir, LogDir: host.LogDir, InstanceID: instanceID,
		Systemd: l.systemd, Supervisor: l.options.Supervisor, StopsAfter: []string{teardownUnit},
	}
}
