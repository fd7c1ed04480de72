package modules

import (
	"maps"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules/module"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Kind says what a node is. The values are those of "agent plan" and "agent analyze".
type Kind string

// The kinds of node.
const (
	StepNode   Kind = "step"
	VolumeNode Kind = "volume"
	CheckNode  Kind = "check"
	// SecretNode gets one secret for one step or check.
	SecretNode Kind = "secret"
	// WaitNode is a Milestone.
	WaitNode Kind = "wait"
)

// Node is a part of the boot.
type Node struct {
	graph.Node
	Kind Kind
	// Label is the name that its user knows it by.
	Label string
	// OnVolumes names volumes. While one of them is missing, the node is set aside and
	// holds nothing back; it runs once they have come.
	OnVolumes []string

	// These are set for their kinds.
	Step      Step
	Check     userdata.Check
	Milestone Milestone
	// Variables is the secrets of a step or a check, and Use is set for a SecretNode.
	Variables Variables
	Use       SecretUse
}

// Boot is all that a configuration comes to. Its last node is its goal.
type Boot struct {
	*graph.Graph
	Nodes []Node
	// Teardown is the steps of landfall.teardown, in order.
	Teardown []bootstrap.Step

	from recipe
}

// recipe is what a boot is built from. The modules look at the machine, so their steps are
// kept: a script that removes itself must not be planned away while it runs.
type recipe struct {
	*module.Planner
	last  Milestone
	steps map[Milestone][]Step
}

// WithOwn returns the boot with the steps, checks and teardown of another configuration.
func (b *Boot) WithOwn(config *userdata.Config) *Boot {
	if config == b.from.Config {
		return b
	}
	from := b.from
	from.Planner = newPlanner(config, from.Env)
	return from.build()
}

// FindScripts returns the boot with the scripts that are on the machine now.
func (b *Boot) FindScripts() (found *Boot, changed bool) {
	from := b.from
	known, planned := from.steps[Scripts]
	if !planned {
		return b, false
	}
	scripts := stepsOf(from.Planner, table[slices.IndexFunc(table, func(s stretch) bool { return s.Milestone == Scripts })])
	if slices.EqualFunc(known, scripts, func(a, b Step) bool { return a.Name == b.Name && a.Text == b.Text }) {
		return b, false
	}
	from.steps = maps.Clone(from.steps)
	from.steps[Scripts] = scripts
	return from.build(), true
}

// Labels names nodes for someone who has written a step's after. What every step waits
// for is left out once the step waits for anything that it has named.
func (b *Boot) Labels(nodes []int) (labels []string) {
	var implied []string
	for _, i := range nodes {
		switch n := &b.Nodes[i]; {
		case n.Milestone == Packages || n.Name == PackagesStep:
			labels = append(labels, userdata.AfterPackages)
		case n.Milestone == cloudConfigDone:
			labels = append(labels, userdata.AfterCloudConfig)
		case n.Kind == StepNode:
			labels = append(labels, n.Label)
		case n.Kind == SecretNode: // it waits for the same
		case n.Kind == VolumeNode:
			implied = append(implied, "volume "+n.Label)
		default:
			implied = append(implied, "the accounts, the early files and the network")
		}
	}
	if len(labels) == 0 {
		return implied
	}
	return slices.Compact(labels)
}

// VolumeNodeName returns a volume's name in the graph.
func VolumeNodeName(volume string) string { return "volume/" + volume }

// IsUsersLock reports whether a lock is one that a step can name.
func IsUsersLock(lock string) bool { return !strings.Contains(lock, "/") }

// Steps returns the boot's steps, in order.
func (b *Boot) Steps() (steps []Step) {
	for _, node := range b.Nodes {
		if node.Kind == StepNode {
			steps = append(steps, node.Step)
		}
	}
	return steps
}

// With returns the boot with each node changed. What they wait for must stay as it is.
func (b *Boot) With(change func(*Node)) *Boot {
	nodes := slices.Clone(b.Nodes)
	for i := range nodes {
		change(&nodes[i])
	}
	return b.from.boot(nodes)
}

func (r recipe) boot(nodes []Node) *Boot {
	g, err := graph.New(module.Mapped(nodes, func(n Node) graph.Node { return n.Node }))
	if err != nil {
		panic(err) // userdata refuses steps that would come to this
	}
	return &Boot{Graph: g, Nodes: nodes, Teardown: teardownSteps(r.Config), from: r}
}
