package discovery

import (
	"fmt"
	"math"
	"net"
	"slices"
	"testing"
)

func records(weights ...uint16) (all []*net.SRV) {
	for i, weight := range weights {
		all = append(all, &net.SRV{Target: fmt.Sprintf("%c.test.", 'a'+i), Port: 1, Priority: 10, Weight: weight})
	}
	return all
}

const fleet = 3000

func node(i int) Preference { return Preference{Seed: fmt.Sprint(i)} }

func TestAFleetFollowsTheWeights(t *testing.T) {
	for _, test := range []struct {
		weights []uint16
		shares  []float64
	}{
		{[]uint16{10, 10, 10}, []float64{0.33, 0.33, 0.33}},
		{[]uint16{0, 0}, []float64{0.5, 0.5}},
		{[]uint16{60, 30, 10, 0}, []float64{0.6, 0.3, 0.1, 0}},
	} {
		firsts := map[byte]float64{}
		for i := range fleet {
			firsts[node(i).rank(records(test.weights...))[0][0]-'a']++
		}
		for i, want := range test.shares {
			if got := firsts[byte(i)] / fleet; math.Abs(got-want) > 0.03 {
				t.Errorf("of the weights %v, number %d gets %.2f", test.weights, i, got)
			}
		}
	}
}

func TestANewTargetChangesNoOtherOrder(t *testing.T) {
	for i := range fleet {
		more := records(10, 20, 10, 30)
		slices.Reverse(more)
		got := slices.DeleteFunc(node(i).rank(more), func(target string) bool { return target == "d.test.:1" })
		if want := node(i).rank(records(10, 20, 10)); !slices.Equal(got, want) {
			t.Fatalf("node %d had %v, and has %v", i, want, got)
		}
	}
}

func TestALostTargetComesLastOfItsPriority(t *testing.T) {
	all := append(records(1000, 0), &net.SRV{Target: "spare.test.", Port: 1, Priority: 20, Weight: 1000})
	got := Preference{Seed: "node", Lost: "A.test:1"}.rank(all)
	if want := []string{"b.test.:1", "a.test.:1", "spare.test.:1"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
