package agent

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
)

const (
	// Anyone who can reach the port may connect, and must not use up the daemon's descriptors.
	maxProbes   = 256
	probeWithin = 5 * time.Second
	listenEvery = 2 * time.Second
)

// healthHandler answers every request alike. The body is the one that Azure's extension reads.
func healthHandler(t *tracker) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		code, state := http.StatusServiceUnavailable, "Unhealthy"
		if t.read().node.State == status.Ready {
			code, state = http.StatusOK, "Healthy"
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, "{\"ApplicationHealthState\":%q}\n", state)
	}
}

// serveHealth answers probes until ctx ends. The address may be the machine's only later.
func serveHealth(ctx context.Context, t *tracker, address string) {
	const code = "health_not_served"
	defer t.warnWhile(nil, code, "")
	for ctx.Err() == nil {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if t.warnWhile(err, code, "nothing answers at landfall.health.listen"); err == nil {
			server := &http.Server{Handler: healthHandler(t), ReadTimeout: probeWithin, WriteTimeout: probeWithin, MaxHeaderBytes: 8 << 10}
			server.SetKeepAlivesEnabled(false)
			stop := context.AfterFunc(ctx, func() { _ = server.Close() })
			_ = server.Serve(netutil.LimitListener(listener, maxProbes))
			stop()
		}
		_ = retry.Sleep(ctx, listenEvery)
	}
}
