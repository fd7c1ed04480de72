// Package tunnel owns what both ends of a tunnel must agree on: the token, whom
// TLS trusts, the frames and their messages, and the multiplexer's settings.
// docs/reference/protocol.md describes it on the wire.
package tunnel

import (
	"errors"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
)

// Hello is the node's first message on a connection.
type Hello struct {
	// Token is left out while the node has a certificate that came from it.
	Token string `json:"token,omitempty"`
	// Check asks whether the node would be admitted, and changes nothing.
	Check      bool      `json:"check,omitempty"`
	InstanceID string    `json:"instance_id"`
	BootID     string    `json:"boot_id"`
	BootedAt   time.Time `json:"booted_at,omitzero"`
	// Previous is the session that the node held last, and has now given up.
	Previous string        `json:"previous,omitempty"`
	Allow    []string      `json:"allow"`
	Status   status.Status `json:"status"`
	// CA is the fingerprint that the node trusts.
	CA string `json:"ca,omitempty"`
	// CanProve promises a Proof in answer to a Welcome that has Prove.
	CanProve bool `json:"can_prove,omitempty"`
}

// Welcome answers a Hello. If it has Prove, or its Notice a Refusal, only Time is set besides.
type Welcome struct {
	Notice
	Time        time.Time `json:"time"`
	Node        string    `json:"node,omitempty"`
	Group       string    `json:"group,omitempty"`
	Session     string    `json:"session,omitempty"`
	HeartbeatMS int64     `json:"heartbeat_ms,omitempty"`
	// PingMS is the time between the node's pings, if that is not a heartbeat.
	PingMS int64 `json:"ping_ms,omitempty"`
	// ConfigDue promises an OpConfig, for which a node that has no configuration waits.
	ConfigDue bool `json:"config_due,omitempty"`
	// Notifies promises a Notice whenever it would say something new, so that the node need not ask.
	// Every controller does that, and the first release's agents ask unless they are told.
	Notifies bool `json:"notifies,omitempty"`
	// Prove names the cloud whose Proof the node must send, before it gets the real Welcome.
	Prove string `json:"prove,omitempty"`
	// Secrets promises an answer to each Report.Want.
	Secrets bool `json:"secrets,omitempty"`
}

// Notice is what a controller says on the control stream.
type Notice struct {
	// Refusal is why the controller is closing the connection.
	Refusal *Problem `json:"refusal,omitempty"`
	// Certificate is a new client certificate for the node's key, in DER.
	Certificate []byte `json:"certificate,omitempty"`
	// Controllers are the addresses of the replicas that are alive.
	Controllers []string `json:"controllers,omitempty"`
	// CA is the fingerprint of the newest CA, which the node is to trust from now on.
	CA string `json:"ca,omitempty"`
	// Secret answers a Report.Want, and comes alone.
	Secret *SecretAnswer `json:"secret,omitempty"`
}

// Report is what a node says on the control stream.
type Report struct {
	Status *status.Status `json:"status,omitempty"`
	// Refresh asks for a Notice.
	Refresh bool `json:"refresh,omitempty"`
	// Goodbye says that the machine is shutting down.
	Goodbye bool `json:"goodbye,omitempty"`
	// CA says that the node has stored the one in a Notice.
	CA string `json:"ca,omitempty"`
	// Want asks for a secret, and Withdraw takes that back.
	Want     *SecretRequest `json:"want,omitempty"`
	Withdraw *SecretRequest `json:"withdraw,omitempty"`
}

// Operations that a Request can name.
const (
	OpLogs    = "logs"
	OpRetry   = "retry"
	OpSkip    = "skip"
	OpDrain   = "drain"
	OpExec    = "exec"
	OpForward = "forward"
	OpResume  = "resume"
	OpShell   = "shell"
	OpConfig  = "config"
)

// Request opens a stream on which the node carries out one operation.
type Request struct {
	Op string `json:"op"`
	// Who is the operator, as the controller knows them.
	Who       string   `json:"who,omitempty"`
	Step      string   `json:"step,omitempty"`
	Follow    bool     `json:"follow,omitempty"`
	Argv      []string `json:"argv,omitempty"`
	Port      int      `json:"port,omitempty"`
	TimeoutMS int64    `json:"timeout_ms,omitempty"`
	Force     bool     `json:"force,omitempty"`
	// User, Term and Window are for a shell.
	User   string `json:"user,omitempty"`
	Term   string `json:"term,omitempty"`
	Window Window `json:"window,omitzero"`
	// Config is the whole of the controller's configuration. None clears it.
	Config []byte `json:"config,omitempty"`
}

// Window is the size of a terminal, and the payload of a KindResize frame.
type Window struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Result is sent twice for a Request: to accept or refuse it, and when it ends.
type Result struct {
	Problem  *Problem `json:"problem,omitempty"`
	ExitCode int      `json:"exit_code,omitempty"`
}

// Problem is an error with a stable code, fit to cross the wire and to be shown.
type Problem struct {
	Code   string `json:"code"`
	Reason string `json:"reason"`
	// RetryAfterMS is the least time that the node should stay away.
	RetryAfterMS int64 `json:"retry_after_ms,omitempty"`
}

// Codes of the problems that cross the wire, or that either end can find.
const (
	CodeTokenMissing       = "token_missing"
	CodeTokenMalformed     = "token_malformed"
	CodeTokenUnknown       = "token_unknown"
	CodeTokenExpired       = "token_expired"
	CodeTokenRevoked       = "token_revoked"
	CodeTokenUsed          = "token_used"
	CodeCertificateInvalid = "certificate_invalid"
	CodeCertificateExpired = "certificate_expired"
	CodeNameTaken          = "name_taken"
	CodeReplaced           = "replaced"
	CodeForgotten          = "forgotten"
	CodeClone              = "clone"
	CodeSessionEnded       = "session_ended"
	CodeUnavailable        = "unavailable"
	CodeProtocol           = "protocol"
	CodeWrongCA            = "wrong_ca"
	CodeClockWrong         = "clock_wrong"
	CodeNotAllowed         = "not_allowed"
	CodeDetached           = "detached"
	CodeMoving             = "moving"
	CodeNotConnected       = "not_connected"
	CodeUnsupported        = "unsupported"
	CodeInvalid            = "invalid"
	CodeRateLimited        = "rate_limited"
	CodeNotInBackup        = "not_in_backup"
	CodeProofMissing       = "proof_missing"
	CodeFailed             = "failed"
)

// Problemf makes a Problem.
func Problemf(code, format string, args ...any) *Problem {
	return &Problem{Code: code, Reason: fmt.Sprintf(format, args...)}
}

// Error returns the reason, which may come from a peer, safe for a terminal.
func (p *Problem) Error() string { return status.Printable(p.Reason) }

// AsProblem returns the Problem in err, or else err under the given code. It
// returns nil for nil.
func AsProblem(err error, code string) *Problem {
	if err == nil {
		return nil
	}
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	return &Problem{Code: code, Reason: err.Error()}
}

// CodeOf returns the code of the Problem in err, or "" if there is none.
func CodeOf(err error) string {
	if err == nil {
		return ""
	}
	return AsProblem(err, "").Code
}
