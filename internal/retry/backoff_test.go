package retry

import (
	"slices"
	"testing"
	"time"
)

func TestPausesGrowToTheirLimitAndStartOver(t *testing.T) {
	backoff := Backoff{First: 1, Max: 5}
	got := []time.Duration{backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next(), backoff.Next()}
	backoff.Reset()
	if got = append(got, backoff.Next()); !slices.Equal(got, []time.Duration{1, 2, 4, 5, 5, 1}) {
		t.Errorf("got %d", got)
	}
}

func TestJitterSpreadsAFleetWithinTheBounds(t *testing.T) {
	firsts := map[time.Duration]bool{}
	for range 100 {
		backoff := Backoff{First: time.Second, Max: 2 * time.Second, Growth: 3, Jitter: true}
		first, second := backoff.Next(), backoff.Next()
		if first >= time.Second/2 || second < time.Second || second >= 2*time.Second {
			t.Fatalf("got %s, then %s", first, second)
		}
		firsts[first] = true
	}
	if len(firsts) < 90 {
		t.Errorf("100 nodes share %d pauses", len(firsts))
	}
}
