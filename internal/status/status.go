// Package status owns the one value that says where a node stands and why, its
// JSON form, and how it is printed at either end of the tunnel.
package status

import (
	"slices"
	"strings"
	"time"
)

// Version is the value of the JSON field "version".
const Version = 1

// State is the state of a node or of one of its parts. Readers must tolerate
// values that they do not know.
type State string

// States of a node. Failed also serves volumes and steps.
const (
	Unconfigured State = "unconfigured"
	Starting     State = "starting"
	Ready        State = "ready"
	Degraded     State = "degraded"
	Failed       State = "failed"
	Draining     State = "draining"
	Drained      State = "drained"
)

// States that only a controller gives a node.
const (
	Expected State = "expected"
	Stopped  State = "stopped"
	Lost     State = "lost"
)

// States of a volume.
const (
	Waiting   State = "waiting"
	Mounted   State = "mounted"
	Unmounted State = "unmounted"
)

// States of a step. Pending also serves checks.
const (
	Pending     State = "pending"
	Running     State = "running"
	Done        State = "done"
	Interrupted State = "interrupted"
	Skipped     State = "skipped"
)

// States of a check.
const (
	Passing State = "passing"
	Failing State = "failing"
)

// States of the link to the controllers.
const (
	None       State = "none"
	Connecting State = "connecting"
	Connected  State = "connected"
)

// Condition is a state, when it began, and why it holds.
type Condition struct {
	State State     `json:"state"`
	Since time.Time `json:"since"`
	// Code is stable and meant for programs; Reason is one line for people.
	Code   string `json:"code"`
	Reason string `json:"reason"`
}

// Become returns the condition that follows c. Since moves only when the state does.
func (c Condition) Become(state State, code, reason string, now time.Time) Condition {
	if c.State != state {
		c.Since = now
	}
	return Condition{State: state, Since: c.Since, Code: code, Reason: strings.ReplaceAll(reason, "\n", "; ")}
}

// Status is everything that a node says of itself. Any local user may read it,
// so it holds no secret, except in a LogTail.
type Status struct {
	Version int `json:"version"`
	Condition
	Platform     string     `json:"platform"`
	InstanceID   string     `json:"instance_id"`
	AgentVersion string     `json:"agent_version"`
	Volumes      []Volume   `json:"volumes"`
	Steps        []Step     `json:"steps"`
	Checks       []Check    `json:"checks"`
	Controller   Controller `json:"controller"`
	Warnings     []Warning  `json:"warnings"`
	// HostKeys are the public SSH host keys, each as "TYPE BASE64".
	HostKeys []string `json:"host_keys,omitempty"`
	// Addresses are the machine's global IP addresses.
	Addresses []string `json:"addresses,omitempty"`
	// ConfigDigest is the SHA-256, in hex, of the controller's configuration that
	// this status answers for.
	ConfigDigest string `json:"config_digest,omitempty"`
	// UserDataFile names the file that "agent apply" has put in place of the user-data.
	UserDataFile string `json:"user_data_file,omitempty"`
	// ReadyAfterMS is the time from power-on until the node was first ready in this boot,
	// and Chain the steps and waits that decided it. Both are unset before that.
	ReadyAfterMS int64  `json:"ready_after_ms,omitempty"`
	Chain        []Link `json:"chain,omitempty"`
}

// Volume is a filesystem that the node mounts.
type Volume struct {
	Name string `json:"name"`
	Condition
	Device string `json:"device"`
	FS     string `json:"fs"`
	UUID   string `json:"uuid,omitempty"`
	Path   string `json:"path"`
	// Optional volumes never hold back readiness.
	Optional bool `json:"optional,omitempty"`
	// Home is set when a user's home is on the volume.
	Home bool `json:"home,omitempty"`
}

// Step is one unit of provisioning work.
type Step struct {
	Name string `json:"name"`
	Condition
	Attempts int `json:"attempts"`
	// DurationMS is how long the last attempt took, once it has ended. That
	// attempt began DurationMS before Since.
	DurationMS int64 `json:"duration_ms"`
	Background bool  `json:"background,omitempty"`
	// LogTail holds the last lines of a step that failed. Only root sees it, and
	// a controller that the node allows to read logs.
	LogTail []string `json:"log_tail,omitempty"`
}

// Check is a test that must pass for the node to be ready.
type Check struct {
	Name string `json:"name"`
	Condition
	// LogTail holds the last lines that a failing command printed, for the same
	// readers as a step's.
	LogTail []string `json:"log_tail,omitempty"`
}

// Controller is the node's link to its controllers.
type Controller struct {
	Condition
	Address string `json:"address"`
	// Node is the name that the controllers know the node by, once one has admitted it.
	Node string `json:"node,omitempty"`
}

// Warning is something that the node's owner should know, and that stops nothing.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// WithoutLogs returns s as those who may not read logs see it.
func (s Status) WithoutLogs() Status {
	s.Steps = slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].LogTail = nil
	}
	s.Checks = slices.Clone(s.Checks)
	for i := range s.Checks {
		s.Checks[i].LogTail = nil
	}
	return s
}

// Exit codes of the commands that report a status.
const (
	ExitReady      = 0
	ExitFailed     = 1
	ExitUsage      = 2
	ExitOther      = 3
	ExitNotRunning = 4
)

// ExitCode returns the exit code that stands for a node's state.
func (s State) ExitCode() int {
	switch s {
	case Ready:
		return ExitReady
	case Failed, Degraded:
		return ExitFailed
	default:
		return ExitOther
	}
}

// Settled reports whether waiting on a node in this state is over.
func (s State) Settled() bool {
	return !slices.Contains([]State{Starting, Draining, Expected, Stopped, Lost}, s)
}
