package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
)

// verdict decides the node's state. The node is ready when nothing blocks the boot's goal.
func (f *facts) verdict() (status.State, cause) {
	switch problem := cmp.Or(f.journalProblem, f.problem, f.configRefused()); {
	case f.shuttingDown && f.record.Reboot != "":
		return status.Starting, cause{"reboot_pending", "rebooting: " + f.record.Reboot}
	case f.shuttingDown:
		return status.Draining, shuttingDown
	case f.drained():
		return f.record.Drain.State, f.record.Drain.cause
	case problem.isSet():
		return status.Failed, problem
	}
	if lost := f.regression(); f.wasReady && lost.isSet() {
		return status.Degraded, lost
	}
	blockers := f.blockers()
	if failure := joined(slices.Concat(f.failedVolumes(), f.failedSteps(blockers))); failure.isSet() {
		return status.Failed, failure
	}
	waiting := f.outstanding(blockers, f.overdue)
	switch {
	case waiting.isSet() && f.overdue && !f.wasReady:
		return status.Failed, cause{"deadline_passed", fmt.Sprintf("not ready after %s: %s", f.deadline, waiting.Reason)}
	case waiting.isSet():
		return status.Starting, waiting
	case f.setup.unconfigured:
		return status.Unconfigured, cause{"unconfigured", "no platform was identified, and the image has no settings"}
	default:
		return status.Ready, cause{}
	}
}

var shuttingDown = cause{"shutting_down", "the machine is shutting down"}

func (f *facts) blockers() []int {
	if f.boot == nil {
		return nil
	}
	return f.survey.Blockers(len(f.nodes) - 1)
}

// goesOnAfterFailure reports whether steps are all that has failed, and others can still run.
func (f *facts) goesOnAfterFailure() bool {
	blockers := f.blockers()
	if state, why := f.verdict(); state != status.Failed || f.overdue || why != joined(f.failedSteps(blockers)) {
		return false
	}
	return slices.ContainsFunc(blockers, func(i int) bool {
		return f.survey.State(i) == graph.Due || f.survey.State(i) == graph.Running
	})
}

func (f *facts) regression() cause {
	var all []cause
	for _, volume := range f.volumes {
		if !volume.Optional && volume.State != status.Mounted {
			all = append(all, cause{"volume_lost", withDetail("volume "+volume.Name+" is not usable", volume.Reason)})
		}
	}
	for i := range f.nodes {
		if check := &f.nodes[i].check; check.State == status.Failing {
			all = append(all, cause{"check_failing", withDetail("check "+check.Name+" fails", check.Reason)})
		}
	}
	return joined(all)
}

func (f *facts) failedVolumes() (all []cause) {
	for _, volume := range f.volumes {
		if !volume.Optional && volume.State == status.Failed {
			all = append(all, cause{volume.Code, withDetail("volume "+volume.Name+" failed", volume.Reason)})
		}
	}
	return all
}

// failedSteps counts a step in the background only if another follows it.
func (f *facts) failedSteps(blockers []int) (all []cause) {
	for i := range f.nodes {
		if step := &f.nodes[i].step; step.broken() && (!step.background || slices.Contains(blockers, i)) {
			all = append(all, cause{step.Code, step.trouble()})
		}
	}
	return all
}

// outstanding names all that is running, and then all else that blocks.
func (f *facts) outstanding(blockers []int, detailed bool) cause {
	if f.boot == nil {
		return f.loading
	}
	var running []*nodeState
	var all []cause
	var next cause
	for _, i := range blockers {
		switch n, state := &f.nodes[i], f.survey.State(i); {
		case state == graph.Running:
			running = append(running, n)
		case len(all) > mostNamed:
		case state == graph.Held:
			all = append(all, cmp.Or(f.pendingShutdown(), cause{"reboot_pending", "waiting for a reboot that a step has asked for"}))
		case n.Kind == modules.VolumeNode:
			why := cause{"volume_waiting", "waiting for volume " + n.Label}
			if volume := f.volume(n.Label); volume != nil && detailed {
				why.Reason = withDetail(why.Reason, volume.Reason)
			}
			all = append(all, why)
		case n.Kind == modules.CheckNode:
			all = append(all, cause{"check_waiting", withDetail("waiting for check "+n.Label, n.check.Reason)})
		case n.wait.isSet():
			all = append(all, n.wait)
		case n.Kind == modules.WaitNode && detailed:
			next = cmp.Or(next, cause{"booting", fmt.Sprintf("going through the boot, at the milestone %q", n.Label)})
		case n.Kind != modules.StepNode:
			next = cmp.Or(next, cause{"booting", "going through the boot"})
		default:
			if why := f.stepWait(i); why.isSet() {
				all = append(all, cause{why.Code, "step " + n.Name + " " + why.Reason})
			}
			next = cmp.Or(next, cause{"step_pending", "waiting to run step " + n.Name})
		}
	}
	if len(running) > 0 {
		all = slices.Insert(all, 0, cause{"step_running", runningText(running)})
	}
	return cmp.Or(joined(slices.Compact(all)), next)
}

func runningText(steps []*nodeState) string {
	if n := steps[0]; len(steps) == 1 {
		return withDetail("running step "+n.Name, n.step.Reason) + n.wait.Reason
	}
	var names []string
	var hint string
	for _, n := range steps {
		if hint = cmp.Or(hint, n.wait.Reason); n.step.Reason == "" {
			names = append(names, n.Name)
		} else {
			names = append(names, n.Name+" ("+n.step.Reason+")")
		}
	}
	return "running steps " + listed(names) + hint
}

// mostNamed keeps a reason to one line. The status has a row for each of the rest.
const mostNamed = 12

func listed(names []string) string {
	if len(names) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:mostNamed], ", "), len(names)-mostNamed)
	}
	return strings.Join(names, ", ")
}

// joined has the code of the first cause, and the reasons of all.
func joined(all []cause) (one cause) {
	for i, c := range all {
		switch i {
		case 0:
			one = c
		case mostNamed:
			one.Reason += "; and more"
			return one
		default:
			one.Reason += "; " + c.Reason
		}
	}
	return one
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}
