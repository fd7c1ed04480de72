package agent

import (
	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/cloudinit"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

func disabledWarning(by cloudinit.Switch) status.Warning {
	return status.Warning{Code: cloudinit.CodeDisabled, Message: by.Warning()}
}

// leaveNetwork returns the image's settings with the network's files left as they are.
func leaveNetwork(settings *userdata.Config) *userdata.Config {
	left := *settings
	left.Network = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{
		{Kind: yaml.ScalarNode, Value: "config"}, {Kind: yaml.ScalarNode, Value: "disabled"},
	}}
	return &left
}
