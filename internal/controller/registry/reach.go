package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

const (
	// openTimeout is how long a node gets to accept a request.
	openTimeout  = 10 * time.Second
	probeTimeout = 3 * time.Second
	relayTimeout = 2 * time.Second
	movePause    = 100 * time.Millisecond
)

// Relay carries operations to nodes, through whichever replica holds each tunnel.
type Relay struct {
	*replica
	secrets *Secrets
	// session finds a tunnel of this replica.
	session func(id string) *session
}

// relayRequest asks the replica that holds a session to lend it. After the Result,
// the connection is a new stream to the node.
type relayRequest struct {
	Session string `json:"session"`
	// Probe asks only whether the node still answers.
	Probe bool `json:"probe,omitempty"`
}

// errNoTunnel is the holding replica's word that a session is over or does not answer.
var errNoTunnel = tunnel.Problemf(tunnel.CodeNotConnected, "its tunnel has just ended")

// Open asks a node to carry out a request, through whichever replica holds its
// tunnel. Once the node has accepted, it returns the connection, which speaks
// tunnel frames and is the caller's to close.
func (r *Relay) Open(ctx context.Context, name string, request tunnel.Request) (net.Conn, error) {
	conn, err := r.open(ctx, name, request)
	details, mask := []any{"node", name}, func(text string) string { return text }
	if len(request.Argv) > 0 || request.User != "" || request.Step != "" {
		mask = r.secrets.masker(ctx)
	}
	switch request.Op {
	case tunnel.OpExec:
		details = append(details, "argv", mask(fmt.Sprint(request.Argv)))
	case tunnel.OpShell:
		details = append(details, "user", cmp.Or(mask(request.User), "root"))
	case tunnel.OpResume:
	case tunnel.OpForward:
		details = append(details, "port", request.Port)
	case tunnel.OpDrain:
		details = append(details, "force", request.Force)
	default:
		details = append(details, "step", mask(request.Step))
	}
	if err != nil {
		details = append(details, "error", mask(err.Error()))
	}
	r.audit(request.Who, request.Op, details...)
	if err == nil && request.Op == tunnel.OpShell {
		began := r.now()
		conn = auditedConn{conn, sync.OnceFunc(func() {
			r.audit(request.Who, "shell end", append(details, "lasted", r.now().Sub(began))...)
		})}
	}
	return conn, err
}

type auditedConn struct {
	net.Conn
	closed func()
}

func (c auditedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// open follows a node that is moving. That refusal alone is certain to have started nothing.
func (r *Relay) open(ctx context.Context, name string, request tunnel.Request) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	for {
		conn, err := r.openOnce(ctx, name, request)
		if tunnel.CodeOf(err) != tunnel.CodeMoving {
			return conn, err
		}
		if retry.Sleep(ctx, movePause) != nil {
			return nil, tunnel.Problemf(tunnel.CodeNotConnected, "cannot reach %s: %v", name, err)
		}
	}
}

func (r *Relay) openOnce(ctx context.Context, name string, request tunnel.Request) (net.Conn, error) {
	node, err := r.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if !r.connected(node) {
		return nil, tunnel.Problemf(tunnel.CodeNotConnected, "%s is not connected; it is %s", name, summarize(node, false, r.now()).Headline(r.now()))
	}
	var conn net.Conn
	if node.Replica == r.id {
		conn, err = r.openHere(ctx, node.Session)
	} else {
		conn, err = r.viaReplica(ctx, node.Lease.Address, relayRequest{Session: node.Session})
	}
	if err != nil {
		return nil, tunnel.Problemf(tunnel.CodeNotConnected, "cannot reach %s: %v", name, err)
	}
	err = ask(ctx, conn, request)
	switch {
	case err == nil:
		return conn, nil
	case tunnel.CodeOf(err) == tunnel.CodeUnsupported:
		return nil, tunnel.Problemf(tunnel.CodeUnsupported, "%v; upgrade the agent", err)
	case tunnel.CodeOf(err) != "":
		return nil, err
	case ctx.Err() != nil:
		return nil, tunnel.Problemf(tunnel.CodeNotConnected, "%s did not answer within %s; it may be frozen or cut off", name, status.Span(openTimeout))
	default:
		return nil, tunnel.Problemf(tunnel.CodeNotConnected, "the tunnel of %s ended before it answered", name)
	}
}

// ask is Stream.Ask, bounded by ctx. It closes conn unless it returns nil.
func ask(ctx context.Context, conn net.Conn, request any) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	err := tunnel.NewStream(conn).Ask(request)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

func (r *Relay) muxOf(ctx context.Context, id string) (*tunnel.Mux, error) {
	s := r.session(id)
	if s == nil {
		return nil, errNoTunnel
	}
	select {
	case <-s.open:
	case <-ctx.Done():
		return nil, errNoTunnel
	}
	if s.mux == nil {
		return nil, errNoTunnel
	}
	return s.mux, nil
}

func (r *Relay) openHere(ctx context.Context, id string) (net.Conn, error) {
	mux, err := r.muxOf(ctx, id)
	if err != nil {
		return nil, err
	}
	conn, err := mux.Open()
	if err != nil {
		return nil, errNoTunnel
	}
	return conn, nil
}

// probe reports whether a node's tunnel answers. An error means that its replica does not.
func (r *Relay) probe(ctx context.Context, node *store.Node) (bool, error) {
	if node.Replica == r.id {
		return r.probeHere(ctx, node.Session), nil
	}
	ctx, cancel := context.WithTimeout(ctx, relayTimeout+probeTimeout)
	defer cancel()
	conn, err := r.viaReplica(ctx, node.Lease.Address, relayRequest{Session: node.Session, Probe: true})
	if tunnel.CodeOf(err) == tunnel.CodeNotConnected {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_ = conn.Close()
	return true, nil
}

func (r *Relay) probeHere(ctx context.Context, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	mux, err := r.muxOf(ctx, id)
	if err != nil {
		return false
	}
	answer := make(chan error, 1)
	r.workers.Go(func() { answer <- mux.Ping() })
	select {
	case err := <-answer:
		return err == nil
	case <-ctx.Done():
		return false
	}
}

func (r *Relay) viaReplica(ctx context.Context, address string, request relayRequest) (net.Conn, error) {
	ca := r.ca.Load()
	own, err := ca.Controller(r.now())
	if err != nil {
		return nil, err
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: relayTimeout}, Config: tunnel.ClientTLS(tunnel.RelayProtocol, ca.Fingerprint(), own, r.now)}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, errors.New("the replica that holds its tunnel, at " + address + ", does not answer: " + discovery.Describe(err))
	}
	if err := ask(ctx, conn, request); err != nil {
		return nil, err
	}
	return conn, nil
}

func (r *Relay) serveRelay(ctx context.Context, conn *tls.Conn, identified func()) {
	stream := tunnel.NewStream(conn)
	var request relayRequest
	if stream.Receive(&request) != nil {
		return
	}
	if err := tunnel.VerifyController(conn.ConnectionState().PeerCertificates, r.ca.Load().Fingerprint(), r.now()); err != nil {
		r.metrics.refusals.WithLabelValues(tunnel.CodeCertificateInvalid).Inc()
		if r.failures.Add(conn.RemoteAddr().String(), r.now()) {
			r.log.Warn("refused to relay", "from", remoteHost(conn), "reason", err)
		}
		_ = stream.Send(tunnel.Result{Problem: tunnel.Problemf(tunnel.CodeCertificateInvalid, "only a controller may ask for a relay: %v", err)})
		return
	}
	identified()
	if request.Probe {
		var result tunnel.Result
		if !r.probeHere(ctx, request.Session) {
			result.Problem = errNoTunnel
		}
		_ = stream.Send(result)
		return
	}
	toNode, err := r.openHere(ctx, request.Session)
	// If this fails, the splice ends at once.
	_ = stream.Send(tunnel.Result{Problem: tunnel.AsProblem(err, tunnel.CodeNotConnected)})
	if err == nil {
		_ = conn.SetDeadline(time.Time{})
		tunnel.Splice(conn, toNode)
	}
}
