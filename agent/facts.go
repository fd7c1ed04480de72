package agent

import (
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/bootstrap"
	"github.com/landfall-agent/landfall/internal/graph"
	"github.com/landfall-agent/landfall/internal/modules"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/version"
)

const maxWarnings = 200

// cause is why something holds: a stable code, and one line for people.
type cause struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

func (c cause) isSet() bool { return c.Code != "" }

// facts is everything that the status is derived from.
type facts struct {
	summary
	// nodes has the state of each node of the boot, and survey what that comes to.
	nodes  []nodeState
	survey *graph.Survey

	volumes []status.Volume
	// teardown is the steps of the last drain or shutdown.
	teardown []stepState
	// warnings last as long as the daemon, and setupWarnings as long as its configuration.
	warnings            warningList
	setupWarnings       *warningList
	hostKeys, addresses []string
	// announced is the failures that those who wait for cloud-init were last told of.
	announced []string
}

// summary is the facts that are replaced and never changed, and so may be copied.
type summary struct {
	// node is the verdict on all the rest.
	node         status.Condition
	configDigest string
	controller   status.Controller
	link         linkFacts
	record       bootRecord

	// These are nil until the configuration has been read. Meanwhile loading says what
	// that is waiting for.
	setup   *setup
	boot    *modules.Boot
	loading cause

	// These keep the node from being ready: invalid user-data, say, and an unreadable journal.
	problem, journalProblem cause
	// The node must be ready by deadline after record.Began.
	deadline time.Duration
	// volumeReports counts the changes of the volumes.
	volumeReports int

	overdue, wasReady bool
	// goingDown is set when systemd is seen to shut down, and shuttingDown when it says so.
	goingDown, shuttingDown bool
	released                [gateCount]bool
}

// drained reports whether a drain has begun, however it has fared.
func (s summary) drained() bool { return s.record.Drain.State != "" }

func (f *facts) status() Status {
	current := Status{
		Version: status.Version, Condition: f.node, AgentVersion: version.String(), Controller: f.controller,
		HostKeys: f.hostKeys, Addresses: f.addresses, ConfigDigest: f.configDigest,
		ReadyAfterMS: max(f.record.ReadyAfter, 0).Milliseconds(), Chain: f.record.Chain,
		// Lists are never null in JSON.
		Volumes: append([]status.Volume{}, f.volumes...), Steps: make([]status.Step, 0, len(f.nodes)), Checks: []status.Check{},
		Warnings: append(append([]status.Warning{}, *f.setupWarnings...), f.warnings...),
	}
	if f.setup != nil {
		current.Platform, current.InstanceID, current.UserDataFile = f.setup.env.Instance.Platform, f.setup.env.Instance.ID, f.setup.standIn
	}
	for i := range f.nodes {
		switch n := &f.nodes[i]; n.Kind {
		case modules.StepNode:
			waits := f.stepWait(i)
			line := n.step.line(waits)
			if why, since := f.secretWait(n); why.isSet() {
				line.Condition = status.Condition{}.Become(line.State, why.Code, why.Reason, since)
			}
			current.Steps, current.Warnings = append(current.Steps, line), append(current.Warnings, n.step.warnings()...)
			if waits.Code == "volume_waiting" {
				current.Warnings = append(current.Warnings, status.Warning{Code: "step_set_aside", Message: "step " + n.Name + " " + waits.Reason})
			}
		case modules.CheckNode:
			line := n.check
			if why, since := f.secretWait(n); why.isSet() && line.State == status.Pending {
				line.Condition = status.Condition{}.Become(line.State, why.Code, why.Reason, since)
			}
			current.Checks = append(current.Checks, line)
		case modules.VolumeNode:
			if n.wait.isSet() {
				current.Warnings = append(current.Warnings, status.Warning{Code: n.wait.Code, Message: n.wait.Reason})
			}
		}
	}
	for _, step := range f.teardown {
		current.Steps, current.Warnings = append(current.Steps, step.line(cause{})), append(current.Warnings, step.warnings()...)
	}
	if extra := len(current.Warnings) - maxWarnings; extra > 0 {
		current.Warnings = append(current.Warnings[:maxWarnings], status.Warning{Code: "too_many_warnings", Message: fmt.Sprintf("%d more warnings are left out", extra)})
	}
	return current
}

// stepWait says what a pending step waits for, where that is not simply its turn.
func (f *facts) stepWait(i int) cause {
	n := &f.nodes[i]
	if n.step.State != bootstrap.Pending || n.step.active {
		return cause{}
	}
	if name := f.missingVolumeOf(n); name != "" {
		if volume := f.volume(name); volume != nil && volume.Optional && f.survey.Reached(i) {
			return cause{"volume_waiting", "runs once the optional volume " + name + " is mounted"}
		}
		return cause{}
	}
	if !n.Step.Ordered || n.step.Code != "" {
		return cause{}
	}
	if names := f.boot.Labels(f.survey.Unmet(i)); len(names) > 0 {
		return cause{"step_pending", "waits for " + listed(names)}
	}
	if holder, lock, found := f.survey.LockHolder(i); found && modules.IsUsersLock(lock) {
		return cause{"step_pending", fmt.Sprintf("waits for the lock %s, which %s has", lock, f.nodes[holder].Name)}
	}
	return cause{}
}

func (f *facts) volume(name string) *status.Volume {
	return find(f.volumes, func(v *status.Volume) bool { return v.Name == name })
}

// step finds a teardown step too.
func (f *facts) step(name string) *stepState {
	if n := f.stepNamed(name); n != nil {
		return &n.step
	}
	return find(f.teardown, func(s *stepState) bool { return s.name == name })
}

func (f *facts) stepNames() (names []string) {
	for i := range f.nodes {
		if f.nodes[i].Kind == modules.StepNode {
			names = append(names, f.nodes[i].Name)
		}
	}
	for _, step := range f.teardown {
		names = append(names, step.name)
	}
	return names
}

// find returns the first item that matches, or nil.
func find[T any](list []T, match func(*T) bool) *T {
	for i := range list {
		if match(&list[i]) {
			return &list[i]
		}
	}
	return nil
}
