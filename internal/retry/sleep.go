// Package retry owns the pauses between attempts: back-off, sleeping that ends with
// its context, and waking a sleeper.
package retry

import (
	"context"
	"time"
)

// Sleep sleeps for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Poll returns once done does, which it asks at least once, or the time is up. Only the
// end of ctx is an error.
func Poll(ctx context.Context, every, longest time.Duration, done func() bool) error {
	for deadline := time.Now().Add(longest); !done() && time.Now().Before(deadline); {
		if err := Sleep(ctx, every); err != nil {
			return err
		}
	}
	return nil
}

// Wake signals on a channel with room for one. It never waits: a signal that has not
// been taken is as good as many.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}
