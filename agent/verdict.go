package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
)

// cause is why something holds: a stable code, and one line for people.
type cause struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

func (c cause) isSet() bool { return c.Code != "" }

// drainState is how far a drain has come. Its State is empty when there is none.
type drainState struct {
	State status.State `json:"state,omitempty"`
	cause
}

// facts is everything that the status is made from.
type facts struct {
	platform, instanceID string
	volumes              []status.Volume
	steps                []stepFacts
	checks               []status.Check
	controller           status.Controller
	warnings             []status.Warning

	// problem keeps the node from ever being ready, such as invalid user-data.
	problem cause
	// blocker is what the boot is doing or waiting for. It is unset once all is done.
	blocker cause
	// reboot says why the machine is about to reboot.
	reboot string
	drain  drainState

	// The node must be ready by deadline after began, which is on the boot's clock.
	began, deadline time.Duration

	overdue, wasReady, unconfigured, shuttingDown bool
	released                                      [gateCount]bool
}

// stepFacts is a step's line in the status, and the warnings that go with it.
type stepFacts struct {
	status.Step
	warnings []status.Warning
	teardown bool
	// setAside is set while the step waits for a volume that the node can do without.
	setAside bool
}

// holdsReadiness reports whether the node cannot be ready without this step.
func (s stepFacts) holdsReadiness() bool { return !s.Background && !s.teardown && !s.setAside }

func (s stepFacts) finished() bool { return s.State == status.Done || s.State == status.Skipped }
func (s stepFacts) broken() bool   { return s.State == status.Failed || s.State == status.Interrupted }

// verdict decides the node's state. It rests on the parts themselves and not on
// how far the boot believes it has come, so that it cannot be wrongly ready.
func (f *facts) verdict() (status.State, cause) {
	switch {
	case f.shuttingDown && f.reboot != "":
		return status.Starting, cause{"reboot_pending", "rebooting: " + f.reboot}
	case f.shuttingDown:
		return status.Draining, cause{"shutting_down", "the machine is shutting down"}
	case f.drain.State != "":
		return f.drain.State, f.drain.cause
	case f.problem.isSet():
		return status.Failed, f.problem
	}
	if lost := f.regression(); f.wasReady && lost.isSet() {
		return status.Degraded, lost
	}
	if failure := f.failure(); failure.isSet() {
		return status.Failed, failure
	}
	waiting, detail := f.outstanding()
	switch {
	case waiting.isSet() && f.overdue && !f.wasReady:
		return status.Failed, cause{"deadline_passed", fmt.Sprintf("not ready after %s: %s", f.deadline, withDetail(waiting.Reason, detail))}
	case waiting.isSet():
		return status.Starting, waiting
	case f.unconfigured:
		return status.Unconfigured, cause{"unconfigured", "no platform was identified, and the image has no settings"}
	default:
		return status.Ready, cause{}
	}
}

func (f *facts) missingVolume() (status.Volume, bool) {
	return find(f.volumes, func(v status.Volume) bool { return !v.Optional && v.State != status.Mounted })
}

func (f *facts) regression() cause {
	if volume, found := f.missingVolume(); found {
		return cause{"volume_lost", withDetail("volume "+volume.Name+" is not usable", volume.Reason)}
	}
	if check, found := find(f.checks, func(c status.Check) bool { return c.State == status.Failing }); found {
		return cause{"check_failing", withDetail("check "+check.Name+" fails", check.Reason)}
	}
	return cause{}
}

func (f *facts) failure() cause {
	if volume, found := find(f.volumes, func(v status.Volume) bool { return !v.Optional && v.State == status.Failed }); found {
		return cause{volume.Code, withDetail("volume "+volume.Name+" failed", volume.Reason)}
	}
	if step, found := find(f.steps, func(s stepFacts) bool { return s.holdsReadiness() && s.broken() }); found {
		return cause{step.Code, step.trouble()}
	}
	return cause{}
}

// trouble says what is wrong with a broken step, and the cure.
func (s stepFacts) trouble() string {
	text := fmt.Sprintf("step %s: %s", s.Name, s.Reason)
	if s.Code == "journal_unwritable" || s.Code == "journal_unreadable" {
		return text
	}
	return fmt.Sprintf(`%s; use "agent retry %s" or "agent skip %[2]s"`, text, s.Name)
}

// outstanding returns the first thing that is not yet as it must be.
func (f *facts) outstanding() (waiting cause, detail string) {
	volume, missing := f.missingVolume()
	switch {
	case f.blocker.Code == "volume_waiting" && missing:
		return f.blocker, volume.Reason
	case f.blocker.Code == "step_running":
		step, _ := find(f.steps, func(s stepFacts) bool { return s.holdsReadiness() && !s.finished() && s.Reason != "" })
		return cause{f.blocker.Code, withDetail(f.blocker.Reason, step.Reason)}, ""
	case f.blocker.isSet():
		return f.blocker, ""
	case missing:
		return cause{"volume_waiting", "waiting for volume " + volume.Name}, volume.Reason
	}
	if step, found := find(f.steps, func(s stepFacts) bool { return s.holdsReadiness() && !s.finished() }); found {
		return cause{"step_pending", "waiting to run step " + step.Name}, ""
	}
	if check, found := find(f.checks, func(c status.Check) bool { return c.State != status.Passing }); found {
		return checkBlocker(check), ""
	}
	return cause{}, ""
}

func checkBlocker(check status.Check) cause {
	return cause{"check_waiting", withDetail("waiting for check "+check.Name, check.Reason)}
}

func withDetail(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + ": " + detail
}

func find[T any](list []T, match func(T) bool) (item T, found bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return item, false
}
