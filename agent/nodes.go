package agent

import (
	"slices"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
)

// nodeState is all that the daemon knows of a node of the boot.
type nodeState struct {
	*modules.Node
	// state is that of a volume or a milestone. A step's and a check's follow from their own.
	state  graph.State
	step   stepState
	check  status.Check
	secret secretState
	// wait is what it is doing or waiting for, where its kind does not say.
	wait cause
	span graph.Span
}

func newNodeState(node *modules.Node) nodeState {
	n := nodeState{Node: node}
	switch node.Kind {
	case modules.StepNode:
		n.step = pendingStep(node.Name)
		n.step.background, n.step.unread = node.Step.Background, true
	case modules.CheckNode:
		n.check = status.Check{Name: node.Label, Condition: status.Condition{State: status.Pending, Since: time.Now()}}
	}
	return n
}

// named returns nil if the boot has no such node.
func (f *facts) named(name string) *nodeState {
	if f.boot != nil {
		if i, found := f.boot.Index(name); found {
			return &f.nodes[i]
		}
	}
	return nil
}

// stepNamed returns nil if the boot has no such step.
func (f *facts) stepNamed(name string) *nodeState {
	if n := f.named(name); n != nil && n.Kind == modules.StepNode {
		return n
	}
	return nil
}

// current returns nil for a node that a new graph has replaced.
func (f *facts) current(node graph.Node) *nodeState {
	if n := f.named(node.Name); n != nil && n.Digest == node.Digest {
		return n
	}
	return nil
}

// edit changes a node's state, unless it has been replaced.
func (t *tracker) edit(node graph.Node, change func(*nodeState)) {
	t.update(func(f *facts) {
		if n := f.current(node); n != nil {
			change(n)
		}
	})
}

// await says what a node is waiting for.
func (t *tracker) await(node graph.Node, why cause) {
	news := false
	t.view(func(f *facts) { n := f.current(node); news = n != nil && n.wait != why })
	if news {
		t.edit(node, func(n *nodeState) { n.wait = why })
	}
}

// load puts another graph in force. What it shares with the last one stays as it stands.
func (f *facts) load(boot *modules.Boot) {
	nodes := make([]nodeState, len(boot.Nodes))
	for i := range boot.Nodes {
		node := &boot.Nodes[i]
		nodes[i] = newNodeState(node)
		if old := f.current(node.Node); old != nil {
			nodes[i] = *old
		} else if old := f.stepNamed(node.Name); old != nil && old.step.active {
			nodes[i].step = old.step // until it has been stopped
		}
		nodes[i].Node, nodes[i].step.background = node, node.Step.Background
	}
	f.boot, f.nodes, f.survey = boot, nodes, nil
}

// rewind has the boot gone through again. What was read from volumes is dropped, since
// others may take their place.
func (f *facts) rewind() {
	f.teardown, f.goingDown = nil, false
	for i := range f.nodes {
		if n := &f.nodes[i]; n.Kind != modules.StepNode || n.Step.Per == bootstrap.PerVolume {
			*n = newNodeState(n.Node)
		}
	}
}

// missingVolumeOf returns a volume for want of which a node is set aside.
func (f *facts) missingVolumeOf(n *nodeState) (name string) {
	if n.Kind == modules.StepNode && (n.step.State != bootstrap.Pending || n.step.active) {
		return ""
	}
	for _, name := range n.OnVolumes {
		if volume := f.named(modules.VolumeNodeName(name)); volume == nil || volume.state != graph.Done {
			return name
		}
	}
	return ""
}

// resurvey works out where the boot stands.
func (f *facts) resurvey(now time.Duration) {
	if f.boot == nil {
		return
	}
	// Nothing is begun only to be cut short.
	ending := f.pendingShutdown().isSet()
	rebootAsked := slices.ContainsFunc(f.nodes, func(n nodeState) bool { return n.step.Reboot })
	f.dropSpentSecrets()
	before := f.survey
	f.survey = f.boot.Survey(func(i int) graph.State {
		n := &f.nodes[i]
		state := f.stateOf(n)
		if state == graph.Due && (n.Kind == modules.StepNode || n.Kind == modules.SecretNode || n.Milestone == modules.Ready) && (ending || rebootAsked && !n.step.Reboot) {
			return graph.Held
		}
		if over := state == graph.Done || state == graph.Ended; over && n.span.Start > 0 && (n.span.End == 0 || before != nil && before.State(i) != state) {
			n.span.End = now
		}
		return state
	})
}

func (f *facts) stateOf(n *nodeState) graph.State {
	switch {
	case f.missingVolumeOf(n) != "", n.Kind == modules.SecretNode && !f.wantsSecret(n.Node):
		return graph.Done
	case n.Kind == modules.StepNode:
		return n.step.graphState()
	case n.Kind == modules.CheckNode && n.check.State == status.Passing, n.Milestone.OnlyJoins():
		return graph.Done
	case n.Kind == modules.CheckNode:
		return graph.Due
	case n.Milestone == modules.CloudConfig && !slices.Equal(f.announced, f.cloudConfigFailures()):
		return graph.Due // as after a retry, so that the result stays true
	default:
		return n.state
	}
}

func (f *facts) cloudConfigFailures() (failures []string) {
	if f.problem.isSet() {
		failures = append(failures, f.problem.Reason)
	}
	for i := range f.nodes {
		n := &f.nodes[i]
		if n.Milestone == modules.CloudConfig {
			break
		} else if n.Kind == modules.StepNode && !n.step.background && n.step.broken() {
			failures = append(failures, n.Name+": "+n.step.Reason)
		}
	}
	return failures
}

// pendingShutdown says why the machine is about to go down, if it is.
func (s *summary) pendingShutdown() cause {
	switch {
	case s.record.Reboot != "":
		return cause{"reboot_pending", "waiting for a reboot: " + s.record.Reboot}
	case s.shuttingDown || s.goingDown:
		return shuttingDown
	default:
		return cause{}
	}
}

// activeSteps returns the steps that this daemon is running.
func (f *facts) activeSteps(withBackground bool) (names []string) {
	for i := range f.nodes {
		if step := &f.nodes[i].step; step.active && (withBackground || !step.background) {
			names = append(names, step.name)
		}
	}
	return names
}
