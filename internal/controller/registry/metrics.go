package registry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	tunnels          prometheus.Gauge
	admissions       prometheus.Counter
	failedHandshakes prometheus.Counter
	refusals         *prometheus.CounterVec
	webhookFailures  prometheus.Counter
	ready            *prometheus.HistogramVec
}

func newMetrics() *metrics {
	return &metrics{
		tunnels:          prometheus.NewGauge(prometheus.GaugeOpts{Name: "landfall_tunnels", Help: "Tunnels that this replica holds."}),
		admissions:       prometheus.NewCounter(prometheus.CounterOpts{Name: "landfall_admissions_total", Help: "Tunnels that this replica has accepted."}),
		failedHandshakes: prometheus.NewCounter(prometheus.CounterOpts{Name: "landfall_failed_handshakes_total", Help: "Connections that ended during the TLS handshake."}),
		refusals:         prometheus.NewCounterVec(prometheus.CounterOpts{Name: "landfall_refusals_total", Help: "Connections refused, by the code of the reason."}, []string{"code"}),
		webhookFailures:  prometheus.NewCounter(prometheus.CounterOpts{Name: "landfall_webhook_failures_total", Help: "Attempts to send an alert that failed."}),
		ready: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "landfall_time_to_ready_seconds", Help: "Time from power-on to ready, for the boots that were reported to this replica.",
			Buckets: []float64{2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 600, 1200, 3600},
		}, []string{"group"}),
	}
}

// observeReady takes zero for no news.
func (m *metrics) observeReady(group string, took time.Duration) {
	if took > 0 {
		m.ready.WithLabelValues(group).Observe(took.Seconds())
	}
}

// Collectors returns the registry's metrics. None names a node.
func (r *Registry) Collectors() []prometheus.Collector {
	up := prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "landfall_database_up", Help: "Whether the database took the last write."}, func() float64 {
		if r.Healthy() {
			return 1
		}
		return 0
	})
	m := r.metrics
	return []prometheus.Collector{m.tunnels, m.admissions, m.failedHandshakes, m.refusals, m.webhookFailures, m.ready, up, newFleetCounts(r.Nodes)}
}
