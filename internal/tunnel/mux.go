package tunnel

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"time"

	"github.com/hashicorp/yamux"
	"golang.org/x/sys/unix"
)

const (
	// DefaultHeartbeat holds unless a Welcome says otherwise.
	DefaultHeartbeat = 5 * time.Second
	// MissedHeartbeats is how many intervals of silence end a tunnel.
	MissedHeartbeats = 3
	// DefaultPing is how often a controller with the default heartbeat asks to be pinged,
	// which is nearly all that an idle tunnel costs it. TCP sends a lost ping for the fifth
	// time after about 6 s and for the sixth after 12, so more pings would outlast no more loss.
	DefaultPing = MissedHeartbeats * DefaultHeartbeat / 2

	unsentLimit = 32 << 10
)

// Mux carries many streams on one connection. Only the controller opens them.
type Mux struct {
	session *yamux.Session
	conn    *carrier
}

// NodeMux starts the node's end, after the Welcome.
func NodeMux(conn *tls.Conn, heartbeat time.Duration) (*Mux, error) {
	return newMux(newCarrier(conn, conn.NetConn(), heartbeat), yamux.Client)
}

// ControllerMux sends a Welcome, starts the controller's end, and opens the control stream.
func ControllerMux(conn *tls.Conn, welcome Welcome) (*Mux, *Stream, error) {
	carrier := newCarrier(conn, conn.NetConn(), time.Duration(welcome.HeartbeatMS)*time.Millisecond)
	// At one end only: were both to write while they read, each could wait for the other.
	carrier.answersPings = true
	if err := NewStream(preamble{carrier}).Send(welcome); err != nil {
		return nil, nil, err
	}
	mux, err := newMux(carrier, yamux.Server)
	if err != nil {
		return nil, nil, err
	}
	// From here on yamux resets whatever the node tries to open.
	refusing := mux.session.GoAway()
	control, err := mux.Open()
	if err := cmp.Or(refusing, err, carrier.uncork()); err != nil {
		mux.Close()
		return nil, nil, err
	}
	return mux, NewStream(control), nil
}

func newMux(conn *carrier, start func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*Mux, error) {
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	LimitUnsent(conn.raw)
	config := yamux.DefaultConfig()
	config.AcceptBacklog = 32
	config.EnableKeepAlive = false // it would end a busy tunnel over one late ping
	config.StreamOpenTimeout = 0   // callers have their own, which spare the other streams
	config.StreamCloseTimeout = 10 * time.Second
	config.LogOutput = io.Discard
	session, err := start(conn, config)
	if err != nil {
		return nil, err
	}
	return &Mux{session: session, conn: conn}, nil
}

// LimitUnsent keeps the backlog of a slow link out of the kernel, where a status
// would wait behind all of it, and in yamux, where streams take turns.
func LimitUnsent(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentLimit)
		})
	}
}

// Open starts a stream.
func (m *Mux) Open() (net.Conn, error) {
	stream, err := m.session.OpenStream()
	if err != nil {
		return nil, err
	}
	return muxStream{stream}, nil
}

// Accept waits for the peer's next stream.
func (m *Mux) Accept(ctx context.Context) (net.Conn, error) {
	stream, err := m.session.AcceptStreamWithContext(ctx)
	if err != nil {
		return nil, err
	}
	return muxStream{stream}, nil
}

// Ping waits for the peer to answer, for 10 s at most.
func (m *Mux) Ping() error {
	_, err := m.session.Ping()
	return err
}

// Close ends the connection and all its streams, without waiting for the peer.
func (m *Mux) Close() { _ = m.session.Close() }

// Closed is closed when the tunnel has ended.
func (m *Mux) Closed() <-chan struct{} { return m.session.CloseChan() }

// Silent reports whether the tunnel ended because the peer was not heard from.
func (m *Mux) Silent() bool { return m.conn.silent.Load() }

// LastHeard returns when the peer last sent anything.
func (m *Mux) LastHeard() time.Time { return time.UnixMilli(m.conn.heard.Load()) }

// muxStream is a yamux stream whose Close interrupts Read and Write. yamux's own
// is a half-close.
type muxStream struct{ *yamux.Stream }

func (s muxStream) Close() error {
	_ = s.SetDeadline(time.Unix(1, 0))
	return s.Stream.Close()
}
