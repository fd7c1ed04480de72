package discovery

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
)

// Preference is how one node orders the SRV targets of one priority. Over a fleet the
// order follows the weights, as in RFC 2782. For the node it is always the same, so a
// replica that comes or goes moves only its own share of the nodes.
type Preference struct {
	// Seed differs from node to node.
	Seed string
	// Lost is the Endpoint.Name of a controller that has just failed. It comes last.
	Lost string
}

// rank returns the targets as host:port, best first.
func (p Preference) rank(records []*net.SRV) []string {
	type entry struct {
		target   string
		priority uint16
		distance float64
	}
	var entries []entry
	for _, record := range records {
		if record.Target != "." {
			target := net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port)))
			entries = append(entries, entry{target, record.Priority, p.distance(target, record.Weight)})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.distance, b.distance))
	})
	targets := make([]string, len(entries))
	for i, e := range entries {
		targets[i] = e.target
	}
	return targets
}

// distance is weighted rendezvous hashing: a target is the nearest to as many seeds as
// its weight says.
func (p Preference) distance(target string, weight uint16) float64 {
	if isTarget(target, p.Lost) {
		return math.Inf(1)
	}
	// What a weight of 0 counts as: it must still be drawn, but seldom beside any other.
	const least = 0.001
	sum := sha256.Sum256([]byte(p.Seed + " " + strings.ToLower(target)))
	draw := float64(binary.BigEndian.Uint64(sum[:])) / (1 << 64)
	return -math.Log(draw) / max(float64(weight), least)
}

// isTarget reports whether an Endpoint.Name came from an SRV target.
func isTarget(target, name string) bool {
	return strings.EqualFold(strings.Replace(target, ".:", ":", 1), name)
}
