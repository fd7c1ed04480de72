package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/host"
	"github.com/landfall-agent/landfall/internal/host/fetch"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/steplog"
	"github.com/landfall-agent/landfall/internal/userdata"
)

const hooksLookEvery = 200 * time.Millisecond

// hooksForMissingFile returns the configuration as it is without the local files of #include
// that do not exist, if there are such files, and boothooks that may make them. Cluster API
// fetches a node's real user-data in that way.
func hooksForMissingFile(ctx context.Context, input userdata.Input) *userdata.Config {
	get, missing := input.Fetch, false
	input.Fetch = func(ctx context.Context, address string, once bool) ([]byte, error) {
		if !fetch.IsLocal(address) {
			return nil, userdata.ErrNotFetched // one that has just failed would be waited for again
		}
		body, err := get(ctx, address, once)
		if errors.Is(err, fs.ErrNotExist) {
			missing, err = true, userdata.ErrNotFetched
		}
		return body, err
	}
	if config, findings := userdata.Load(ctx, input); missing && !findings.HasErrors() && len(config.Boothooks) > 0 {
		return config
	}
	return nil
}

// runHooksEarly runs the boothooks before there is a graph, so that the node is never taken
// for failed, nor set up from the image's settings, on the way. Their records hold for the boot.
func (l *loader) runHooksEarly(ctx context.Context, config *userdata.Config, c *configuration) {
	t, instance := l.daemon.tracker, c.env.Instance
	if l.daemon.steps.open(l.runnerConfig(instance.ID)) != nil {
		return // the status is about to say why
	}
	if !c.byCloudInit {
		modules.NameHost(config, instance)
	}
	t.release(networkGate)
	t.warnOfCloudInitFiles(cloudinit.Begin(instance, config, ""))
	for asker := (&boot{units: l.systemd}); ; {
		why := asker.jobsFor(ctx, slices.Concat([]string{"local-fs.target", "systemd-tmpfiles-setup.service"}, l.machine.NetworkUnits()))
		if !why.isSet() {
			break
		}
		if l.awaitPlatform(why.Code, why.Reason); retry.Sleep(ctx, hooksLookEvery) != nil {
			return
		}
	}
	for _, step := range modules.Plan(config, modules.Env{Instance: instance, Root: os.DirFS("/"), Systemd: l.systemd}) {
		if cloudinit.ModuleOf(step.Name) != "boothooks" {
			continue
		}
		l.awaitPlatform("step_running", "running step "+step.Name+", since a file of #include does not exist yet")
		step.Provisional = true // a hook in that file may come to have this name
		if result := l.daemon.steps.runner.Load().Run(ctx, step.Step); result.State != bootstrap.Done && ctx.Err() == nil {
			t.scoped(c.warnings).warn(status.Warning{Code: "boothook_failed", Message: fmt.Sprintf(
				"step %s, which ran ahead of a missing #include, failed: %s; see %s", step.Name, result.Reason, steplog.For(host.LogDir, step.Name))})
		}
	}
}
