// Package pause owns sleeping that ends with its context.
package pause

import (
	"context"
	"time"
)

// For sleeps for d, or returns the error of ctx if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
