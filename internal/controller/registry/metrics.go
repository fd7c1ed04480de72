package registry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/landfall-agent/landfall/internal/status"
)

// countsFreshFor keeps scrapes, which need no token, from loading the database.
const countsFreshFor = 5 * time.Second

type metrics struct {
	tunnels          prometheus.Gauge
	admissions       prometheus.Counter
	failedHandshakes prometheus.Counter
	refusals         *prometheus.CounterVec
}

func newMetrics() *metrics {
	m := &metrics{
		tunnels:          prometheus.NewGauge(prometheus.GaugeOpts{Name: "landfall_tunnels", Help: "Tunnels that this replica holds."}),
		admissions:       prometheus.NewCounter(prometheus.CounterOpts{Name: "landfall_admissions_total", Help: "Tunnels that this replica has accepted."}),
		failedHandshakes: prometheus.NewCounter(prometheus.CounterOpts{Name: "landfall_failed_handshakes_total", Help: "Connections that ended during the TLS handshake."}),
		refusals:         prometheus.NewCounterVec(prometheus.CounterOpts{Name: "landfall_refusals_total", Help: "Connections refused, by the code of the reason."}, []string{"code"}),
	}
	return m
}

// Collectors returns the registry's metrics. None names a node.
func (r *Registry) Collectors() []prometheus.Collector {
	up := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "landfall_database_up", Help: "Whether the database took the last write."}, func() float64 {
		if r.Healthy() {
			return 1
		}
		return 0
	})
	nodes := &nodeCounts{nodes: r.Nodes, desc: prometheus.NewDesc("landfall_nodes", "Nodes of the whole fleet, by state.", []string{"state"}, nil)}
	m := r.metrics
	return []prometheus.Collector{m.tunnels, m.admissions, m.failedHandshakes, m.refusals, up, nodes}
}

// nodeCounts counts nodes by state.
type nodeCounts struct {
	nodes *Nodes
	desc  *prometheus.Desc

	mu      sync.Mutex
	counts  map[status.State]int
	staleAt time.Time
}

func (c *nodeCounts) Describe(descs chan<- *prometheus.Desc) { descs <- c.desc }

func (c *nodeCounts) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if began := time.Now(); began.After(c.staleAt) {
		c.counts = c.count()
		// However large the fleet, counting it takes a small share of the time.
		c.staleAt = time.Now().Add(max(countsFreshFor, 30*time.Since(began)))
	}
	for state, count := range c.counts {
		out <- prometheus.MustNewConstMetric(c.desc, prometheus.GaugeValue, float64(count), string(state))
	}
}

// count returns nothing, rather than zeros, if the database does not answer.
func (c *nodeCounts) count() map[status.State]int {
	if !c.nodes.Healthy() {
		return nil
	}
	counts := map[status.State]int{}
	for _, state := range States() {
		counts[state] = 0
	}
	err := c.nodes.Walk(context.Background(), Query{}, func(node Summary) bool {
		// A node chooses its own state, and must not be able to mint labels.
		if _, known := counts[node.State]; known {
			counts[node.State]++
		} else {
			counts["other"]++
		}
		return true
	})
	if err != nil {
		return nil
	}
	return counts
}
