package registry

import (
	"log/slog"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

// health is whether the database takes a replica's writes. One that is full or read-only
// still answers, with what the nodes said before.
type health struct {
	log *slog.Logger

	mu sync.Mutex
	// since is when it began to take them. It is zero while it does not, and before the first.
	since   time.Time
	failing bool
}

// Healthy reports whether the replica can admit nodes and record what they say.
func (h *health) Healthy() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.since.IsZero()
}

func (h *health) healthyFor() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.since.IsZero() {
		return 0
	}
	return time.Since(h.since)
}

func (h *health) setHealth(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case err != nil && !h.failing:
		h.log.Error("the database takes no writes; tunnels are kept, no node is admitted, and no state is given", "error", err)
		h.since, h.failing = time.Time{}, true
	case err == nil && h.since.IsZero():
		h.log.Info("the database answers")
		h.since, h.failing = time.Now(), false
	}
}

// endUpkeep takes a round's result. Only one that has saved the queued reports ends a
// failure, since a report may have failed while any other was under way.
func (h *health) endUpkeep(err error, savedReports bool) {
	if err != nil || savedReports {
		h.setHealth(err)
	}
}

// checkCurrent refuses to give the states of nodes while they may be out of date.
func (h *health) checkCurrent() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failing {
		return tunnel.Problemf(tunnel.CodeUnavailable, "the controller cannot record what nodes report, so it does not know their states; its database is down or its disk is full, and its log says which")
	}
	return nil
}
