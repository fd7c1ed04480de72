package uplink

import (
	"context"
	"crypto/x509"

	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

// prover gets the cloud's proof for one connection.
type prover func(context.Context, *discovery.Found) (string, error)

// prover returns nil if the options have no way to get a proof.
func (o Options) prover(id *identity) prover {
	if o.Prove == nil {
		return nil
	}
	certificate := id.Certificate // which a session may replace meanwhile
	return func(ctx context.Context, found *discovery.Found) (string, error) {
		cert, err := x509.ParseCertificate(certificate)
		if err != nil {
			return "", err
		}
		challenge, err := tunnel.Challenge(found.Conn)
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, tunnel.ProofTimeout)
		defer cancel()
		return o.Prove(ctx, []byte(tunnel.Fingerprint(cert)), challenge)
	}
}

// proof tells the controller of a failure too, so that both ends can show it.
func (p prover) proof(ctx context.Context, found *discovery.Found) tunnel.Proof {
	signed, err := p(ctx, found)
	if err != nil {
		return tunnel.Proof{Failure: tunnel.Clip(err.Error(), 500)}
	}
	return tunnel.Proof{Signed: signed}
}
