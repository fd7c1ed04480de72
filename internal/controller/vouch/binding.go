package vouch

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
)

// Binding is what a proof was made out to: the same bytes as in the node's platform.Binding.
type Binding struct {
	// Key is the hash of the public key that the node has shown it holds.
	Key []byte
	// Challenge is a fresh value that both ends know, such as the TLS session's exporter
	// value. Without one, the holder of the key can use a proof again for a few minutes.
	Challenge []byte
}

const (
	audiencePrefix = "landfall://"
	// keyPart is how many of a nonce's characters depend on the key alone. The rest depend on both.
	keyPart = 8
)

var nonceShape = regexp.MustCompile(`^[0-9a-f]{32}$`)

// Nonce is what Azure is asked to sign.
func (b Binding) Nonce() string {
	key := sha256.Sum256(b.Key)
	both := sha256.Sum256(append(key[:], b.Challenge...))
	return hex.EncodeToString(key[:keyPart/2]) + hex.EncodeToString(both[:12])
}

// Audience is what GCE is asked to sign.
func (b Binding) Audience() string { return audiencePrefix + b.Nonce() }

func (b Binding) check(nonce string) error {
	switch want := b.Nonce(); {
	case nonce == want:
		return nil
	case !nonceShape.MatchString(nonce):
		return refuse(CodeAudience, "the proof was made for another program, with the nonce %.70q", nonce)
	case nonce[:keyPart] != want[:keyPart]:
		return refuse(CodeKey, "the proof was made for another key than this node's")
	default:
		return refuse(CodeReplayed, "the proof was made for another connection: each needs a new one")
	}
}
