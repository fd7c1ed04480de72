package registry

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestGateShedsTheExcessAndOutlastsAStalledPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := make(gate, 1)
		stalled, err := g.enter(t.Context(), time.Second, time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := g.enter(t.Context(), time.Second, time.Minute); err == nil {
			t.Error("a second peer got through a gate for one")
		}
		leave, err := g.enter(t.Context(), time.Hour, time.Minute)
		if err != nil {
			t.Fatalf("the stalled peer kept its turn: %v", err)
		}
		if stalled(); len(g) != 1 {
			t.Error("leaving late ended another's turn")
		}
		if leave(); len(g) != 0 {
			t.Error("leaving did not end the turn")
		}
	})
}
