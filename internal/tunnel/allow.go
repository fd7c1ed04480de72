package tunnel

import "slices"

// The words of landfall.controller.allow.
const (
	AllowLogs    = "logs"
	AllowDrain   = "drain"
	AllowRepair  = "repair"
	AllowExec    = "exec"
	AllowForward = "forward"
)

// Permit returns a *Problem unless a node with this allow list carries out op.
func Permit(allow []string, op string) error {
	needed, known := map[string]string{
		OpLogs:    AllowLogs,
		OpDrain:   AllowDrain,
		OpRetry:   AllowRepair,
		OpSkip:    AllowRepair,
		OpExec:    AllowExec,
		OpForward: AllowForward,
	}[op]
	switch {
	case !known:
		return Problemf(CodeUnsupported, "the node's agent does not know the operation %q", op)
	case !slices.Contains(allow, needed):
		return Problemf(CodeNotAllowed, "the node does not allow %s; add %q to landfall.controller.allow in its user-data", op, needed)
	}
	return nil
}
