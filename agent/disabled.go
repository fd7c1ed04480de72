package agent

import (
	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func disabledWarning(by cloudinit.Switch) status.Warning {
	return status.Warning{Code: "cloud_config_disabled", Message: "cloud-config is disabled by " + by.Describe() +
		"; volumes are still mounted, and all under the key landfall goes on"}
}

// leaveNetwork returns the image's settings with the network's files left as they are.
func leaveNetwork(settings *userdata.Config) *userdata.Config {
	left := *settings
	left.Network = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
		{Kind: yaml.ScalarNode, Value: "config"}, {Kind: yaml.ScalarNode, Value: "disabled"},
	}}
	return &left
}

// dropDiskWork takes out what cloud-config does to disks, other than mounting them, and the
// overrides, whose steps are gone.
func dropDiskWork(config *userdata.Config) {
	config.DiskSetup, config.FSSetup, config.Growpart.Devices, config.ResizeRootfs = nil, nil, nil, "false"
	config.Landfall.Overrides = nil
}
