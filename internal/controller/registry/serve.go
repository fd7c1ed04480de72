package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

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

// ServeWebSocket takes over a connection that came by way of the HTTP listener.
func (t *Tunnels) ServeWebSocket(conn net.Conn) {
	heartbeat := min(t.options.Heartbeat, maxWebSocketHeartbeat)
	if !t.spawn(func(ctx context.Context) { t.handle(ctx, conn, heartbeat) }) {
		_ = conn.Close()
	}
}

func (t *Tunnels) serverTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{tunnel.NodeProtocol, tunnel.RelayProtocol},
		// The handshake proves that the peer holds the key. What the certificate is
		// worth is judged afterwards, where a refusal can carry its reason.
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return t.ca.Load().Controller(t.now())
		},
	}
}

func (t *Tunnels) accept(ctx context.Context, listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			t.workers.Go(func() { t.handle(ctx, conn, t.options.Heartbeat) })
		case ctx.Err() != nil:
			return nil //nolint:nilerr // the listener was closed on purpose
		case errors.Is(err, net.ErrClosed):
			return fmt.Errorf("cannot accept tunnels: %w", err)
		default:
			// Out of file descriptors, most likely. The tunnels already held are worth keeping.
			t.log.Error("cannot accept a connection", "error", err)
			_ = retry.Sleep(ctx, time.Second) // the next Accept sees the end
		}
	}
}

func (t *Tunnels) handle(ctx context.Context, raw net.Conn, heartbeat time.Duration) {
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	t.pending.Add(raw)
	leave := func() {}
	identified := func() {
		leave()
		t.pending.Remove(raw)
	}
	defer identified()
	// The turn is taken once the peer has spoken, and before any cryptography.
	conn := tls.Server(raw, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		t.pending.Heard(raw)
		if slices.Contains(hello.SupportedProtos, tunnel.NodeProtocol) {
			endTurn, err := t.greetings.enter(ctx, turnTimeout, turnTimeout)
			if err != nil {
				return nil, err
			}
			leave = endTurn
		}
		return t.serverTLS(), nil
	}})
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	if err := conn.HandshakeContext(ctx); err != nil {
		// Routine: a node races several replicas, and drops the slower ones.
		t.metrics.failedHandshakes.Inc()
		return
	}
	switch conn.ConnectionState().NegotiatedProtocol {
	case tunnel.NodeProtocol:
		t.serveNode(ctx, conn, heartbeat, identified)
	case tunnel.RelayProtocol:
		t.relay.serveRelay(ctx, conn, identified)
	}
}

// refuse tells a peer why it is not welcome.
func (t *Tunnels) refuse(a *applicant, err error) {
	conn := a.conn
	problem, ok := errors.AsType[*tunnel.Problem](err)
	if !ok {
		// The details of the database are not for strangers.
		problem = tunnel.Problemf(tunnel.CodeUnavailable, "the controller cannot use its database")
	}
	problem, within := t.countFailure(conn.RemoteAddr().String(), problem)
	// A node whose certificate has lost its name shows its token next. Only that tells whether
	// it was forgotten or replaced, or joined after the backup that was restored.
	provisional := a.hello.Token == "" && (problem.Code == tunnel.CodeForgotten || problem.Code == tunnel.CodeReplaced)
	if !provisional {
		t.metrics.refusals.WithLabelValues(problem.Code).Inc()
		if within {
			t.log.Warn("refused", "node", a.claim.name, "from", remoteHost(conn), "code", problem.Code, "reason", err)
		}
	}
	_ = conn.SetDeadline(time.Now().Add(closeTimeout))
	if tunnel.NewStream(conn).Send(tunnel.Welcome{Notice: tunnel.Notice{Refusal: problem}, Time: t.now()}) == nil {
		// Closing with input unread would reset the connection, and lose the refusal.
		_ = conn.CloseWrite()
		_, _ = io.CopyN(io.Discard, conn, 4*tunnel.MaxFrame)
	}
}

func remoteHost(conn net.Conn) string {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	return host
}
