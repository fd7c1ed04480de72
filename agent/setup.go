package agent

import (
	"context"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/secrets"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// volumeManager is a *volumes.Manager.
type volumeManager interface {
	bootVolumes
	drainVolumes
}

// setup is what this machine is asked to be, and the means to make it so. It never
// changes: reading the configuration again makes another.
type setup struct {
	// config lacks what a controller has given.
	config *userdata.Config
	env    modules.Env
	// problem is why the user-data is not applied.
	problem      cause
	unconfigured bool
	// unknown is set when the platform could not be read, so that this may be any instance.
	unknown bool
	// byCloudInit is set when cloud-init has provisioned this instance.
	byCloudInit bool
	// off is what has disabled cloud-config, if anything has.
	off cloudinit.Switch
	// edited is set when the instance last had other user-data.
	edited bool
	// standIn names the file that stands in for the user-data, if one does.
	standIn  string
	warnings *warningList

	mounts        volumeManager
	secrets       secrets.Supply
	runner        bootstrap.Config
	syncSpareKeys func(context.Context) error
	// services run beside the boot.
	services []service
	// work, if set, takes the place of what a step would do.
	work func(modules.Step) bootstrap.Step
}

// partial reports whether there may be volumes that mounts does not know of.
func (s *setup) partial() bool { return s.problem.isSet() || s.config.Partial }

// plan returns the boot. Without the user-data, the image's settings stand in for it so
// that someone can get in, but they must not undo what the user-data once did, such as
// by bringing back the default user.
func (s *setup) plan(provisioned bool) *modules.Boot {
	switch {
	case s.unconfigured:
		return modules.Unconfigured(s.env, modules.Login)
	case s.unknown || s.problem.isSet() && (provisioned || s.off != ""):
		return modules.Unconfigured(s.env, modules.CloudConfig)
	case s.problem.isSet():
		return modules.PlanBoot(s.config, s.env, modules.CloudConfig)
	case s.off != "":
		return modules.WithoutCloudConfig(s.config, s.env)
	default:
		return modules.PlanBoot(s.config, s.env, modules.Ready)
	}
}

// awaitSetup returns nil if ctx ends before the configuration has been read.
func (t *tracker) awaitSetup(ctx context.Context) (s *setup) {
	_ = t.until(ctx, func(f *facts) bool { s = f.setup; return s != nil })
	return s
}
