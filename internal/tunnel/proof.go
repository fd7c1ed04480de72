package tunnel

import (
	"crypto/tls"
	"time"
)

// ProofTimeout is how long a node may take to get its cloud's proof.
const ProofTimeout = 12 * time.Second

// Proof is a node's answer to a Welcome that has Prove.
type Proof struct {
	// Signed is the cloud's statement, as the cloud gave it.
	Signed string `json:"signed,omitempty"`
	// Failure is why there is none.
	Failure string `json:"failure,omitempty"`
}

// Challenge returns a value that only the two ends of this connection know.
func Challenge(conn *tls.Conn) ([]byte, error) {
	state := conn.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-landfall-proof", nil, 32)
}
