package retry

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Backoff gives pauses that grow from First to Max.
type Backoff struct {
	First, Max time.Duration
	// Growth is the factor from one pause to the next; 2 if unset.
	Growth float64
	// Jitter shortens each pause at random, for when a whole fleet retries from the
	// same instant: the first by more than a half, the others by less.
	Jitter bool

	last time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	least := time.Duration(0)
	if b.last == 0 {
		b.last = b.First
	} else {
		b.last = min(time.Duration(float64(b.last)*cmp.Or(b.Growth, 2)), b.Max)
		least = b.last / 2
	}
	if b.Jitter {
		return least + rand.N(b.last-b.last/2)
	}
	return b.last
}

// Sleep sleeps for the next pause, or returns the error of ctx if that ends first.
func (b *Backoff) Sleep(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset goes back to the first pause.
func (b *Backoff) Reset() { b.last = 0 }
