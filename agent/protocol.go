package agent

import (
	"time"

	"github.com/landfall-agent/landfall/internal/host"
)

// SocketPath is where the daemon listens.
const SocketPath = host.RunDir + "/agent.sock"

// A connection carries one request and then its replies, each a line of JSON. The
// last reply has End set. An upgrade can put a different release at each end, so
// fields may be added but not changed.
const (
	opPing     = "ping"
	opStatus   = "status"
	opLogs     = "logs"
	opRetry    = "retry"
	opSkip     = "skip"
	opApply    = "apply"
	opIdle     = "idle"
	opDrain    = "drain"
	opResume   = "resume"
	opHold     = "hold"
	opShutdown = "shutdown"
)

type request struct {
	Op string `json:"op"`
	// Name is that of a step or a gate.
	Name       string        `json:"name,omitempty"`
	Follow     bool          `json:"follow,omitempty"`
	Force      bool          `json:"force,omitempty"`
	Timeout    time.Duration `json:"timeout,omitempty"`
	Timestamps bool          `json:"timestamps,omitempty"`
	Apply      Apply         `json:"apply,omitzero"`
}

type reply struct {
	Status  *Status  `json:"status,omitempty"`
	Output  []byte   `json:"output,omitempty"`
	Changes []Change `json:"changes,omitempty"`
	End     bool     `json:"end,omitempty"`
	Error   string   `json:"error,omitempty"`
}
