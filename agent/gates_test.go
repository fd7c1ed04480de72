package agent

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheNetworksUnitIsSkippedOnlyOnceTheNetworkIsWritten(t *testing.T) {
	for _, c := range []struct {
		writtenAfter, wantWait time.Duration
		wantSkipped            bool
	}{
		{0, 0, true},
		{200 * time.Millisecond, 200 * time.Millisecond, true},
		{time.Minute, time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			tracker, began := newTracker(), time.Now()
			defer time.AfterFunc(c.writtenAfter, func() { tracker.release(networkGate) }).Stop()
			skipped := networkWrittenSoon(t.Context(), tracker)
			if waited := time.Since(began); skipped != c.wantSkipped || waited != c.wantWait {
				t.Errorf("written after %s: skipped = %t after %s, want %t after %s", c.writtenAfter, skipped, waited, c.wantSkipped, c.wantWait)
			}
		})
	}
}
