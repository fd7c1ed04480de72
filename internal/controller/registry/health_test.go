package registry

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

func TestOnlyAnUpkeepThatSavedTheReportsEndsAFailure(t *testing.T) {
	h := health{log: slog.New(slog.DiscardHandler)}
	want := func(healthy bool, when string) {
		t.Helper()
		if err := h.checkCurrent(); h.Healthy() != healthy || (tunnel.CodeOf(err) == tunnel.CodeUnavailable) == healthy {
			t.Errorf("%s, it is healthy: %t, and answers %v", when, h.Healthy(), err)
		}
	}
	h.endUpkeep(nil, true)
	want(true, "after the first round")
	h.setHealth(errors.New("no room for a report"))
	h.endUpkeep(nil, false)
	want(false, "after the round in which a report failed")
	h.endUpkeep(nil, true)
	want(true, "with the reports saved")
	h.endUpkeep(errors.New("no room for the lease"), false)
	want(false, "without a lease")
}
