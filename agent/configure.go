package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// reopenEvery is how often a journal that cannot be used is tried again.
const reopenEvery = 2 * time.Second

// configurator owns the graph in force, and every change of it: a setup that has been
// read, a controller's configuration, scripts that were found, a journal that opens.
type configurator struct {
	tracker   *tracker
	record    *recorder
	steps     *stepTable
	lifecycle *lifecycle
	services  *serviceSet
	store     configStore

	// replacing is held for the whole of adopt, which may have to wait for the boot
	// and so cannot keep mu.
	replacing sync.Mutex
	mu        sync.Mutex
	// planned is nil while the journal cannot be read. generation counts the setups.
	planned    *modules.Boot
	generation int
	// provisional is set while the image's settings stand in for user-data with an error.
	provisional bool
	// config is the setup's with what the controller has given, and digest that of the latter.
	config *userdata.Config
	digest string
}

// adopt puts a setup in force. asked says that an operator wants it.
func (c *configurator) adopt(ctx context.Context, s *setup, asked bool) []Change {
	c.replacing.Lock()
	defer c.replacing.Unlock()
	old := c.tracker.read().setup
	another := old != nil && old.runner.InstanceID != s.runner.InstanceID
	if another {
		// No record of the one instance holds for the other.
		if c.lifecycle.endBoot(ctx, errReplaced) != nil {
			return nil
		}
		defer c.lifecycle.startBoot()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if another {
		c.steps.runner.Store(nil)
		c.tracker.update((*facts).rewind)
	}
	var err error
	if c.config, c.digest = s.config, ""; !s.problem.isSet() {
		c.config, c.digest, err = c.store.addTo(s.config, s.runner.InstanceID)
	}
	c.tracker.warnWhile(err, "config_unusable", "the controller's configuration is not applied")
	c.generation++
	c.record.update(func(r *bootRecord) {
		if old != nil {
			c.record.beginAgain(r)
		}
		r.LoadCrashes, r.Idle = 0, s.unconfigured || s.problem.isSet()
	})
	changes := c.plan(ctx, s, asked)
	c.services.replace(s.services)
	return changes
}

// plan opens the journal, and plans the whole boot. It needs mu held.
func (c *configurator) plan(ctx context.Context, s *setup, asked bool) []Change {
	c.planned = nil
	wasOpen := c.steps.runner.Load() != nil
	if err := c.steps.open(s.runner); err != nil {
		return c.publish(s, asked, cause{"journal_unreadable", err.Error()})
	}
	provisioned := c.steps.runner.Load().Provisioned()
	c.planned, c.provisional = s.plan(provisioned), s.problem.isSet() && !s.unknown && !provisioned
	if release, _ := c.steps.Note(releaseNote); provisioned && release == "" {
		s.mounts.ForbidOverwrites() // the first release did not always note that disks were in use
	}
	if !s.problem.isSet() && !s.unconfigured {
		c.tracker.scoped(s.warnings).show(modules.Check(s.config, c.planned.Steps()))
		if !s.edited && !asked {
			c.steps.withhold(c.planned)
		}
	}
	changes := c.publish(s, asked, cause{})
	if boot := c.tracker.read().boot; !wasOpen && !s.partial() {
		known := slices.Clone(boot.Teardown)
		for _, step := range boot.Steps() {
			known = append(known, step.Step)
		}
		c.steps.stopOthers(ctx, known)
	}
	return changes
}

// publish gives the scheduler its graph. It needs mu held.
func (c *configurator) publish(s *setup, asked bool, journalProblem cause) []Change {
	boot := c.planned
	if boot == nil {
		boot = modules.Stepless(s.env)
	}
	boot = boot.WithOwn(c.config).With(func(n *modules.Node) {
		switch {
		case n.Kind == modules.StepNode:
			if n.Step.Provisional = c.provisional; s.work != nil {
				n.Step.Step = s.work(n.Step)
			}
		case n.Milestone == modules.Ready:
			n.Digest = fmt.Sprint(c.generation, c.digest)
		case n.Kind == modules.SecretNode:
			n.Digest += fmt.Sprint(c.generation) // another setup may have another controller
		case n.Kind != modules.CheckNode:
			n.Digest = fmt.Sprint(c.generation) // so that another setup's volumes are gone through again
		}
	})
	for i, step := range boot.Teardown {
		if s.work != nil {
			boot.Teardown[i] = s.work(modules.Step{Step: step})
		}
	}
	return c.steps.load(boot, asked, func(f *facts) {
		if f.setup != s {
			f.released[loginGate], f.released[finalGate], f.wasReady = false, false, false
			f.forgetFailedVolumes()
		}
		f.setup, f.setupWarnings, f.configDigest = s, s.warnings, c.digest
		f.problem, f.journalProblem, f.deadline = s.problem, journalProblem, s.config.Landfall.Deadline
	})
}

// findScripts plans the scripts again, for those that earlier steps have left.
func (c *configurator) findScripts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.planned == nil {
		return
	}
	if found, changed := c.planned.FindScripts(); changed {
		c.planned = found
		c.publish(c.tracker.read().setup, false, cause{})
	}
}

// between runs do while no graph is being replaced.
func (c *configurator) between(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// Configure stores a controller's configuration, and takes it up. Empty text clears it.
func (c *configurator) Configure(ctx context.Context, text []byte) (err error) {
	if c.tracker.awaitSetup(ctx) == nil {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.tracker.update(func(f *facts) {
		if f.link.configDue, f.link.refusal = f.link.configDue && err != nil, (cause{}); err != nil {
			f.link.refusal = cause{"config_refused", "the controller's configuration cannot be used: " + err.Error()}
		}
	})
	known := c.tracker.read()
	if known.problem.isSet() {
		return errors.New(known.problem.Reason)
	}
	config, digest, err := withControllerConfig(known.setup.config, text)
	if err != nil {
		return err
	}
	if err := c.store.save(known.setup.runner.InstanceID, text); err != nil {
		return err
	}
	c.tracker.warnWhile(nil, "config_unusable", "")
	if digest != c.digest {
		c.config, c.digest = config, digest
		c.record.update(c.record.beginAgain)
		c.publish(known.setup, true, known.journalProblem)
	}
	return nil
}

// keepReading tries journals that cannot be read, until ctx ends.
func (c *configurator) keepReading(ctx context.Context) {
	var unread []modules.Step
	troubled := func(f *facts) bool {
		unread = nil
		for i := range f.nodes {
			if n := &f.nodes[i]; n.step.State == bootstrap.Failed && n.step.Code == "journal_unreadable" && f.isMounted(n.Step.Volume) {
				unread = append(unread, n.Step)
			}
		}
		return f.journalProblem.isSet() || len(unread) > 0
	}
	for c.tracker.until(ctx, troubled) == nil && retry.Sleep(ctx, reopenEvery) == nil {
		c.mu.Lock()
		if known := c.tracker.read(); known.journalProblem.isSet() {
			c.plan(ctx, known.setup, false)
		}
		for _, step := range unread {
			c.steps.reread(step)
		}
		c.mu.Unlock()
	}
}
