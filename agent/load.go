package agent

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/image/rehearsal"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/platform"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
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

// loader is stage 1 of the boot: it reads the configuration, and makes the setup of it.
type loader struct {
	daemon     *daemon
	systemd    *systemd.Manager
	supervisor []string
}

// configuration is what was read from the image and the platform.
type configuration struct {
	goal
	instance userdata.Instance
	config   *userdata.Config
	// data is nil without a platform that could be read.
	data     *platform.Data
	platform platform.Options
	// unknown is set when the platform could not be read, so that this may be any instance.
	unknown bool
	// rehearsing is set under "agent try", which must spend no real token and tell nobody.
	rehearsing bool
	store      *configStore
}

// load returns nil only when ctx ends: whatever else goes wrong is shown in the
// status, and the machine still gets what it can.
func (l *loader) load(ctx context.Context) *setup {
	t := l.daemon.tracker
	t.warnOfCloudInitFiles(cloudinit.Start())
	c := l.read(ctx)
	if ctx.Err() != nil {
		return nil
	}
	if _, err := os.Stat(rehearsal.Marker); err == nil {
		c.rehearsing = true
		rehearsal.Simplify(c.config)
	}
	if c.data != nil && !c.problem.isSet() && !c.byCloudInit {
		modules.NameHost(c.config, c.instance) // before the lease, for dynamic DNS
	}
	t.release(networkGate)
	c.store = &configStore{path: host.StateDir + "/config.json", instanceID: c.instance.ID, spawn: l.daemon.spawn, startOver: l.daemon.startOver}
	digest, err := c.store.apply(c.config, c.problem)
	t.warnWhile(err, "config_unusable", "the controller's configuration is not applied")
	c.checks = c.config.Landfall.Checks
	t.update(func(f *facts) {
		f.platform, f.instanceID, f.deadline = c.instance.Platform, c.instance.ID, c.config.Landfall.Deadline
		f.configDigest = digest
	})
	if warning, failed := cloudinit.InheritedFailure(c.instance.ID); failed {
		t.warn(warning)
	}
	if c.unconfigured {
		t.warnOfCloudInitFiles(cloudinit.Disable())
	} else {
		t.warnOfCloudInitFiles(cloudinit.Begin(c.instance, c.config))
	}

	var steps *stepTable
	mounts := l.volumeManager(c, notes{&steps})
	env := modules.Env{
		Instance: c.instance, Volumes: mounts.Volumes(), Root: os.DirFS("/"), Systemd: l.systemd,
		Mounted: mounts.Mounted, HomeOwner: mounts.HomeOwner,
		RebootScheduled: func(reason string) { l.daemon.record.update(func(r *bootRecord) { r.Reboot = reason }) },
	}
	runner := bootstrap.Config{
		StateDir: host.StateDir, RunDir: host.StepsDir, LogDir: host.LogDir, InstanceID: c.instance.ID,
		Systemd: l.systemd, Supervisor: l.supervisor, StopsAfter: []string{teardownUnit},
	}
	for _, volume := range env.Volumes {
		if !volume.Required {
			runner.OptionalMounts = append(runner.OptionalMounts, volume.Path)
		}
	}
	steps = newStepTable(t, l.daemon.lifecycle.wake, runner, func(provisioned bool) []modules.Step { return c.plan(t, env, provisioned) })
	return &setup{
		goal: c.goal, partial: c.problem.isSet() || c.config.Partial, mounts: mounts, teardown: modules.Teardown(c.config),
		startServices: func() { l.startServices(c) },
		steps:         steps,
		syncSpareKeys: func(ctx context.Context) error { return modules.SyncSpareKeys(ctx, env) },
	}
}

func (l *loader) volumeManager(c *configuration, journal notes) *volumes.Manager {
	d := l.daemon
	return volumes.New(volumes.Options{
		Config: c.config, Instance: c.instance, InstanceID: c.instance.ID, ConfigValid: !c.problem.isSet() && !c.unconfigured, Provisioned: c.byCloudInit,
		StateDir: host.VolumesDir, Journal: journal, Systemd: l.systemd, Warn: d.tracker.warn, Withdraw: d.tracker.withdraw,
		Beat: func() { d.watchdog.heartbeat(volumesLoop) },
		Report: func(report []status.Volume) {
			d.tracker.update(func(f *facts) { f.volumes = slices.Clone(report) })
			d.lifecycle.wake()
		},
	})
}

func (l *loader) read(ctx context.Context) *configuration {
	d, t := l.daemon, l.daemon.tracker
	if t.read().record.LoadCrashes > maxLoadCrashes {
		d.spawn(func(ctx context.Context) {
			if retry.Sleep(ctx, reloadAfter) == nil {
				d.startOver("the configuration is due another try")
			}
		})
		defaults, _ := userdata.Load(ctx, userdata.Input{})
		return &configuration{config: defaults, unknown: true, goal: goal{problem: cause{"agent_crashed",
			"the agent keeps dying while it reads the configuration, so none is applied; see journalctl -u landfall"}}}
	}
	image, err := userdata.ReadImage(os.DirFS("/"))
	if err != nil {
		t.warnf("image_unreadable", "%v", err)
	}
	options := platform.Options{
		StateDir: host.PlatformDir, Systemd: l.systemd, Warn: t.warn,
		NetworkWritten: func() { t.release(networkGate) },
		Waiting:        func(code, reason string) { l.awaitPlatform(ctx, cause{code, reason}) },
	}
	input := userdata.Input{Image: image}
	settings, findings := userdata.Load(ctx, input)
	t.update(func(f *facts) { f.deadline = settings.Landfall.Deadline })

	includer := platform.NewIncluder(options)
	options.Image, input.Fetch = settings, includer.Fetch
	data, err := platform.Discover(ctx, options)
	c := &configuration{config: settings, platform: options, data: data}
	switch {
	case err != nil:
		c.problem, c.unknown = cause{"platform_unreadable", err.Error()}, true
		d.spawn(func(ctx context.Context) { l.rediscover(ctx, options) })
		return c
	case data == nil:
		c.unconfigured = !settings.Configured
		d.spawn(func(ctx context.Context) {
			if platform.AwaitSeed(ctx, options) {
				d.startOver("a seed drive has appeared late")
			}
		})
	default:
		c.instance, c.byCloudInit = data.Instance, cloudinit.AlreadyProvisioned(data.Instance.ID)
		input.Instance, input.PlatformConfig, input.VendorData, input.UserData = data.Instance, data.Config, data.VendorData, data.UserData
		c.config, findings = userdata.Load(ctx, input)
		d.spawn(func(ctx context.Context) {
			if includer.Await(ctx) {
				d.startOver("an #include can be fetched now")
			}
		})
	}
	c.problem = showFindings(t, findings)
	return c
}

// awaitPlatform shows what stage 1 is waiting for. If that may be a network which
// NetworkManager or ifupdown is to bring up, they must not be kept from basic.target.
func (l *loader) awaitPlatform(ctx context.Context, why cause) {
	t := l.daemon.tracker
	t.block(why)
	if open := t.read().released; open[networkGate] && !open[guardGate] {
		if jobs, _ := l.systemd.Jobs(ctx); hasJob(jobs, "NetworkManager.service") || hasJob(jobs, "networking.service") {
			t.release(guardGate)
		}
	}
}

// rediscover asks a platform that refused again, until it has been fixed.
func (l *loader) rediscover(ctx context.Context, options platform.Options) {
	options.Waiting = nil // the refusal stays the reason
	for retry.Sleep(ctx, rediscoverEvery) == nil {
		if _, err := platform.Discover(ctx, options); err == nil {
			l.daemon.startOver("the platform can be read now")
			return
		}
	}
}

// showFindings returns the first error, and makes warnings of all else.
func showFindings(t *tracker, findings userdata.Findings) (problem cause) {
	for _, finding := range findings {
		if finding.Severity == userdata.Error && !problem.isSet() {
			problem = cause{"config_invalid", "the user-data was not applied: " + finding.Text()}
		} else {
			t.warnf(finding.Code, "%s", finding.Text())
		}
	}
	return problem
}

// plan returns the steps to run. Without the user-data, the image's settings stand
// in for it so that someone can get in, but they must not undo what the user-data
// once did, such as by bringing back the default user.
func (c *configuration) plan(t *tracker, env modules.Env, provisioned bool) []modules.Step {
	if c.unconfigured || c.unknown || c.problem.isSet() && provisioned {
		return modules.Unconfigured(env)
	}
	steps := modules.Plan(c.config, env)
	for i := range steps {
		steps[i].Provisional = c.problem.isSet()
	}
	if !c.problem.isSet() {
		showFindings(t, modules.Check(c.config, steps))
	}
	return steps
}
