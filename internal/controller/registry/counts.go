package registry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	// countsFreshFor keeps scrapes, which need no token, from loading the database.
	countsFreshFor = 5 * time.Second
	// A node chooses its own state and version, and must not be able to mint labels without end.
	maxVersions = 20
	otherLabel  = "other"
)

// fleetCounts are the metrics that count what is in the database, and so are the same on every replica.
type fleetCounts struct {
	nodes                      *Nodes
	states, versions, rollouts *prometheus.Desc

	mu      sync.Mutex
	counts  map[series]int
	staleAt time.Time
}

// series is a metric with the values of its two labels.
type series struct {
	metric       *prometheus.Desc
	group, label string
}

func newFleetCounts(nodes *Nodes) *fleetCounts {
	return &fleetCounts{
		nodes:    nodes,
		states:   prometheus.NewDesc("landfall_nodes", "Nodes of the whole fleet, by group and state.", []string{"group", "state"}, nil),
		versions: prometheus.NewDesc("landfall_agents", "Connected nodes of the whole fleet, by group and the agent's version.", []string{"group", "version"}, nil),
		rollouts: prometheus.NewDesc("landfall_rollouts", "1 for each group whose rollout is rolling or halted.", []string{"group", "state"}, nil),
	}
}

func (c *fleetCounts) Describe(descs chan<- *prometheus.Desc) {
	descs <- c.states
	descs <- c.versions
	descs <- c.rollouts
}

func (c *fleetCounts) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began := time.Now(); began.After(c.staleAt) {
		c.counts = c.count(context.Background())
		// However large the fleet, counting it takes a small share of the time.
		c.staleAt = time.Now().Add(max(countsFreshFor, 30*time.Since(began)))
	}
	for s, count := range c.counts {
		out <- prometheus.MustNewConstMetric(s.metric, prometheus.GaugeValue, float64(count), s.group, s.label)
	}
}

// count returns nothing, rather than zeros, if the database does not answer.
func (c *fleetCounts) count(ctx context.Context) map[series]int {
	counts, versions := map[series]int{}, map[string]int{}
	meet := func(group string) {
		if _, met := versions[group]; !met {
			versions[group] = 0
			for _, state := range States() {
				counts[series{c.states, group, string(state)}] = 0
			}
		}
	}
	meet("")
	err := c.nodes.Walk(ctx, Query{}, func(node Summary) bool {
		meet(node.Group)
		state, version := series{c.states, node.Group, string(node.State)}, series{c.versions, node.Group, node.AgentVersion}
		if _, known := counts[state]; !known {
			state.label = otherLabel
		}
		if counts[state]++; !node.Connected {
			return true
		}
		if counts[version] == 0 {
			if versions[node.Group]++; versions[node.Group] > maxVersions {
				version.label = otherLabel
			}
		}
		counts[version]++
		return true
	})
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	for _, state := range []string{RolloutRolling, RolloutHalted} {
		groups, failure := c.nodes.store.GroupsWithRollout(ctx, state == RolloutRolling)
		if err != nil || failure != nil {
			return nil
		}
		for _, group := range groups {
			counts[series{c.rollouts, group, state}] = 1
		}
	}
	return counts
}
