package registry

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const slowLaneTimeout = 5 * time.Second

// inTurn runs the look-up of a token. Those from addresses that are over their failures
// run one at a time, so they cannot load the database, and a right token still passes.
func (ts *Tokens) inTurn(ctx context.Context, remote string, lookup func() error) error {
	if !ts.failures.Exceeded(remote, ts.now()) {
		return lookup()
	}
	select {
	case ts.slowLane <- struct{}{}:
		defer func() { <-ts.slowLane }()
		return lookup()
	case <-time.After(slowLaneTimeout):
		return tunnel.Problemf(tunnel.CodeUnavailable, "the controller is busy with wrong credentials from this address")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// countFailure returns the refusal to give, and whether the address is within its
// limit. Past that, a credential that was once right is still told what is wrong with it.
func (r *replica) countFailure(remote string, refusal *tunnel.Problem) (*tunnel.Problem, bool) {
	routine := refusal.Code == tunnel.CodeUnavailable || refusal.Code == tunnel.CodeCertificateExpired
	if routine || r.failures.Add(remote, r.now()) {
		return refusal, true
	}
	limited := *refusal
	limited.RetryAfterMS = 15000 + rand.Int64N(15000)
	if refusal.Code == tunnel.CodeTokenUnknown || refusal.Code == tunnel.CodeTokenMalformed {
		limited.Code, limited.Reason = tunnel.CodeRateLimited, "too many wrong credentials have come from this address; "+refusal.Reason
	}
	return &limited, false
}
