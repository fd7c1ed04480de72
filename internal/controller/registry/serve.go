package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// greetingTimeout is all the time that a stranger gets.
	greetingTimeout = 15 * time.Second
	// closeTimeout is how long a peer gets to read why it is being dropped.
	closeTimeout = 2 * time.Second
	// maxWebSocketHeartbeat is inside the idle time-outs that proxies have by default.
	maxWebSocketHeartbeat = 20 * time.Second
)

// Serve holds tunnels from listener until ctx ends, and closes it. It calls
// started once nodes can be admitted.
func (r *Registry) Serve(ctx context.Context, listener net.Listener, started func()) error {
	defer listener.Close()
	if !r.store.Shared() {
		// Whoever held the other leases was this controller, before a crash.
		if err := r.edit(ctx, "replicas", func(ctx context.Context, q store.Queries) error { return q.EndAllLeases(ctx) }); err != nil {
			return err
		}
	}
	if err := r.upkeep(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	r.mu.Lock()
	r.life = ctx
	r.mu.Unlock()
	var loops sync.WaitGroup
	loops.Go(func() { r.upkeepLoop(ctx) })
	loops.Go(func() { r.saveLoop(ctx) })
	loops.Go(func() {
		<-ctx.Done()
		_ = listener.Close()
	})
	started()

	err := r.accept(ctx, listener)
	cancel()
	loops.Wait()
	r.mu.Lock()
	r.life = nil
	r.mu.Unlock()
	r.workers.Wait()

	closing, stop := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer stop()
	if err := r.save(closing); err != nil {
		r.log.Warn("cannot save the last reports, which the nodes will repeat", "error", err)
	}
	if err := r.edit(closing, r.id, func(ctx context.Context, q store.Queries) error { return q.EndLease(ctx, r.id) }); err != nil {
		r.log.Warn("cannot give up the lease, which will run out by itself", "error", err)
	}
	return err
}

// ServeWebSocket takes over a connection that came by way of the HTTP listener.
func (r *Registry) ServeWebSocket(conn net.Conn) {
	heartbeat := min(r.options.Heartbeat, maxWebSocketHeartbeat)
	r.mu.Lock()
	serving := r.spawn(func(ctx context.Context) { r.handle(ctx, conn, heartbeat) })
	r.mu.Unlock()
	if !serving {
		_ = conn.Close()
	}
}

func (r *Registry) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{tunnel.NodeProtocol, tunnel.RelayProtocol},
		// The handshake proves that the peer holds the key. What the certificate is
		// worth is judged afterwards, where a refusal can carry its reason.
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return r.ca.Load().Controller(r.now(), slices.Contains(hello.SupportedProtos, tunnel.FollowsRotation))
		},
	}
}

func (r *Registry) accept(ctx context.Context, listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			r.workers.Go(func() { r.handle(ctx, conn, r.options.Heartbeat) })
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the listener was closed on purpose
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("cannot accept tunnels: %w", err)
		default:
			// Out of file descriptors, most likely. The tunnels already held are worth keeping.
			r.log.Error("cannot accept a connection", "error", err)
			_ = retry.Sleep(ctx, time.Second) // the next Accept sees the end
		}
	}
}

func (r *Registry) handle(ctx context.Context, raw net.Conn, heartbeat time.Duration) {
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	r.pending.Add(raw)
	leave := func() {}
	identified := func() {
		leave()
		r.pending.Remove(raw)
	}
	defer identified()
	// The turn is taken once the peer has spoken, and before any cryptography.
	conn := tls.Server(raw, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		r.pending.Heard(raw)
		if slices.Contains(hello.SupportedProtos, tunnel.NodeProtocol) {
			endTurn, err := r.greetings.enter(ctx, turnTimeout, turnTimeout)
			if err != nil {
				return nil, err
			}
			leave = endTurn
		}
		return r.serverTLS(), nil
	}})
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	if err := conn.HandshakeContext(ctx); err != nil {
		// Routine: a node races several replicas, and drops the slower ones.
		r.metrics.failedHandshakes.Inc()
		return
	}
	switch conn.ConnectionState().NegotiatedProtocol {
	case tunnel.NodeProtocol:
		r.serveNode(ctx, conn, heartbeat, identified)
	case tunnel.RelayProtocol:
		r.serveRelay(ctx, conn, identified)
	}
}

// refuse tells a peer why it is not welcome.
func (r *Registry) refuse(conn *tls.Conn, name string, err error) {
	problem, ok := errors.AsType[*tunnel.Problem](err)
	if !ok {
		// The details of the database are not for strangers.
		problem = tunnel.Problemf(tunnel.CodeUnavailable, "the controller cannot use its database")
	}
	problem, within := r.countFailure(conn.RemoteAddr().String(), problem)
	r.metrics.refusals.WithLabelValues(problem.Code).Inc()
	if within {
		r.log.Warn("refused", "node", name, "from", remoteHost(conn), "code", problem.Code, "reason", err)
	}
	_ = conn.SetDeadline(time.Now().Add(closeTimeout))
	if tunnel.NewStream(conn).Send(tunnel.Welcome{Notice: tunnel.Notice{Refusal: problem}, Time: r.now()}) == nil {
		// Closing with input unread would reset the connection, and lose the refusal.
		_ = conn.CloseWrite()
		_, _ = io.CopyN(io.Discard, conn, 4*tunnel.MaxFrame)
	}
}

func remoteHost(conn net.Conn) string {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return host
}
