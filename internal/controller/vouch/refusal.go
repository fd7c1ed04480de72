package vouch

import (
	"fmt"

	"github.com/landfall-agent/landfall/internal/status"
)

// The codes of refusals. They are stable.
const (
	CodeMissing      = "proof_missing"
	CodeMalformed    = "proof_malformed"
	CodeSignature    = "proof_bad_signature"
	CodeSigner       = "proof_untrusted_signer"
	CodeAccount      = "proof_other_account"
	CodeAudience     = "proof_other_audience"
	CodeKey          = "proof_other_key"
	CodeReplayed     = "proof_replayed"
	CodeOld          = "proof_too_old"
	CodeEarly        = "proof_from_future"
	CodeUnconfigured = "proof_trust_missing"
	// CodeUnavailable is no verdict on the proof: the node should try again.
	CodeUnavailable = "proof_trust_unavailable"
)

// Refusal says why a proof was not accepted. Its reason is one printable line, fit for the
// node and for the log, and holds neither the proof nor the account that the token is bound to.
type Refusal struct{ Code, Reason string }

func (r *Refusal) Error() string { return r.Reason }

func refuse(code, format string, args ...any) error {
	return &Refusal{Code: code, Reason: status.Printable(fmt.Sprintf("%.500s", fmt.Sprintf(format, args...)))}
}

func otherAccount(kind, signed string) error {
	return refuse(CodeAccount, "the machine is in the %s %.70q, and the token is bound to another", kind, signed)
}

func badSignature() error {
	return refuse(CodeSignature, "the signature does not match the proof, which was changed or signed with another key")
}
