package modules

import (
	"slices"

	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/modules/system"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// WithoutCloudConfig is PlanBoot for a machine on which cloud-config is disabled. It keeps
// the volumes, all under the key landfall, and the steps that let the owners in.
func WithoutCloudConfig(cfg *userdata.Config, env Env) *Boot {
	from := Unconfigured(env, Ready).from
	from.Planner = newPlanner(cfg, env)
	// cloud-init would have left such a swap file in fstab.
	swap := stepsOf(from.Planner, stretch{Milestone: Volumes, modules: []module.Module{system.Swap}})
	from.steps[Volumes] = append(from.steps[Volumes], slices.DeleteFunc(swap, func(step Step) bool { return step.Volume == "" })...)
	return from.build()
}

// DropDiskWork is for the same machine. It takes out what cloud-config does to disks, other
// than mounting them, and the overrides, whose steps are gone.
func DropDiskWork(config *userdata.Config) {
	config.DiskSetup, config.FSSetup, config.Growpart.Devices, config.ResizeRootfs = nil, nil, nil, "false"
	config.Landfall.Overrides = nil
}
