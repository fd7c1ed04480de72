package uplinktest

import (
	"context"
	"sync"

	"github.com/landfall-agent/landfall/internal/tunnel/uplink"
)

// Asking is a call of uplink.Secrets.Get that is under way.
type Asking struct {
	done chan struct{}

	mu     sync.Mutex
	reason string
	value  []byte
}

// Ask begins to get a secret, for as long as ctx lasts.
func Ask(ctx context.Context, secrets *uplink.Secrets, name string, forVolume bool) *Asking {
	a := &Asking{done: make(chan struct{})}
	go func() {
		defer close(a.done)
		value, _ := secrets.Get(ctx, name, forVolume, func(reason string) {
			a.mu.Lock()
			defer a.mu.Unlock()
			a.reason = reason
		})
		a.value = value
	}()
	return a
}

// Reason returns the last reason for the wait.
func (a *Asking) Reason() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.reason
}

// Value waits for the end, and returns the value, or nil if the context ended first.
func (a *Asking) Value() []byte {
	<-a.done
	return a.value
}
