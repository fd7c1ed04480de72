package uplink

import (
	"testing"
	"time"
)

func TestLooksAreSoonOnlyAfterANewReplica(t *testing.T) {
	l := newLooks([]string{"a", "b"})
	for _, step := range []struct {
		announced []string
		isNew     bool
	}{
		{nil, false}, {[]string{"a", "b"}, false}, {[]string{"a"}, false}, {[]string{"a", "b"}, true}, {[]string{"b", "c"}, true},
	} {
		l.pauses.Next()
		if got := l.hasten(step.announced); got != step.isNew {
			t.Errorf("%v is new: %t", step.announced, got)
		}
		if pause := l.pauses.Next(); (pause <= time.Second) != step.isNew {
			t.Errorf("after %v the next look is in %s", step.announced, pause)
		}
	}
}
