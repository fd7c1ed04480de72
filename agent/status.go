package agent

import "github.com/landfall-agent/landfall/internal/status"

// The status and its parts.
type (
	// Status is where a node stands and why. Its JSON form is that of "agent status --json".
	Status = status.Status
	// Condition is a state, when it began, and why it holds.
	Condition = status.Condition
	// State is the state of a node or of one of its parts. Later releases may add values.
	State = status.State
	// Volume is a filesystem that the node mounts.
	Volume = status.Volume
	// Step is one unit of provisioning work.
	Step = status.Step
	// Check is a test that must pass for the node to be ready.
	Check = status.Check
	// Controller is the node's link to its controllers.
	Controller = status.Controller
	// Link is a step or a wait on the chain that decided when the node was ready.
	Link = status.Link
	// Warning is something that the node's owner should know, and that stops nothing.
	Warning = status.Warning
)

// States of a node. Failed also serves volumes and steps.
const (
	Unconfigured = status.Unconfigured
	Starting     = status.Starting
	Ready        = status.Ready
	Degraded     = status.Degraded
	Failed       = status.Failed
	Draining     = status.Draining
	Drained      = status.Drained
)

// States of a volume.
const (
	Waiting   = status.Waiting
	Mounted   = status.Mounted
	Unmounted = status.Unmounted
)

// States of a step. Pending also serves checks.
const (
	Pending     = status.Pending
	Running     = status.Running
	Done        = status.Done
	Interrupted = status.Interrupted
	Skipped     = status.Skipped
)

// States of a check.
const (
	Passing = status.Passing
	Failing = status.Failing
)

// States of the link to the controllers.
const (
	None       = status.None
	Connecting = status.Connecting
	Connected  = status.Connected
)
