package platform

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/landfall-agent/landfall/internal/status"
)

// ErrNoProof means that the platform is not one that signs for its machines.
var ErrNoProof = errors.New("only ec2, gce and azure vouch for their machines")

// Binding is what a proof is made out to. The controller must arrive at the same bytes.
type Binding struct {
	// Key is the hash of the node's public key.
	Key []byte
	// Challenge is a fresh value that both ends know, such as the TLS session's exporter value. It may be empty.
	Challenge []byte
}

// nonce has 32 characters, the most that Azure takes. All of them depend on the key. The
// first eight depend on nothing else, so that a refusal can tell another key from a replay.
func (b Binding) nonce() string {
	key := sha256.Sum256(b.Key)
	both := sha256.Sum256(append(key[:], b.Challenge...))
	return hex.EncodeToString(key[:4]) + hex.EncodeToString(both[:12])
}

// Prove returns the platform's signed statement of which machine this is, as text. The
// binding is signed too, except on EC2, which signs nothing of a machine's choosing.
// It tries for a few seconds, changes no network, and needs only opts.Image, if that.
func Prove(ctx context.Context, opts Options, platform string, binding Binding) (string, error) {
	return newSession(opts).prove(ctx, platform, binding)
}

func (s *session) prove(ctx context.Context, platform string, binding Binding) (string, error) {
	o := s.observer(platform)
	defer o.disconnect()
	var proof string
	var err error
	switch platform {
	case "ec2":
		proof, err = proveEC2(ctx, o.newClient(ctx, ec2Service(o.machine), readOnlyMaxWait))
	case "gce":
		proof, err = proveGCE(ctx, o.newClient(ctx, gceService(), readOnlyMaxWait), binding)
	case "azure":
		proof, err = proveAzure(ctx, o.newClient(ctx, azureService(), readOnlyMaxWait), binding)
	case "":
		return "", fmt.Errorf("this machine has no platform, and %w", ErrNoProof)
	default:
		return "", fmt.Errorf("this machine's platform is %s, and %w", status.Printable(platform), ErrNoProof)
	}
	if proof = strings.Join(strings.Fields(proof), ""); err == nil && proof == "" {
		err = errors.New("the metadata service's answer holds none")
	}
	if err != nil {
		return "", fmt.Errorf("%s gives no proof of this machine's identity: %w%s", platform, err, prohibitedHint(err))
	}
	return proof, nil
}

func proveEC2(ctx context.Context, c *client) (string, error) {
	envelope, err := c.get(ctx, "/latest/dynamic/instance-identity/rsa2048")
	return string(envelope), err
}

func proveGCE(ctx context.Context, c *client, binding Binding) (string, error) {
	query := url.Values{"audience": {"landfall://" + binding.nonce()}, "format": {"full"}}
	token, err := c.get(ctx, gceBase+"instance/service-accounts/default/identity?"+query.Encode())
	if isMissing(err) {
		err = fmt.Errorf("%w; attach a service account to the instance, which needs no role", err)
	}
	return string(token), err
}

func proveAzure(ctx context.Context, c *client, binding Binding) (string, error) {
	document, err := c.tree(ctx, "/metadata/attested/document?api-version=2025-04-07&nonce="+binding.nonce())
	return document.text("signature"), err
}
