package platform

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/sys/unix"

	"github.com/landfall-agent/landfall/internal/network"
)

const (
	dialTimeout = 3 * time.Second
	// headStart is how long one address is tried alone before the next joins in.
	headStart = 150 * time.Millisecond
)

// dialer returns what connects to a service, at whichever of its addresses answers first.
func (m *machine) dialer(svc service) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		if svc.socket != "" {
			return m.dial(ctx, &net.Dialer{}, "unix", m.root+svc.socket)
		}
		_, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		addresses := []string{address}
		for _, host := range svc.alternates {
			if host == linkLocal6 {
				host += "%" + network.PrimaryNIC()
			}
			addresses = append(addresses, net.JoinHostPort(host, port))
		}
		return race(ctx, addresses, func(ctx context.Context, address string) (net.Conn, error) {
			switch {
			case svc.privileged:
				return m.dialPrivileged(ctx, address)
			case svc.public:
				return m.dial(ctx, &net.Dialer{}, "tcp", address)
			default:
				return m.dial(ctx, &net.Dialer{Timeout: dialTimeout}, "tcp", address)
			}
		})
	}
}

// race returns the first connection, or else the first address's error.
func race(ctx context.Context, addresses []string, dial func(context.Context, string) (net.Conn, error)) (net.Conn, error) {
	type outcome struct {
		index int
		conn  net.Conn
		err   error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	var winner net.Conn
	var firstErr error
	for started, pending := 0, 0; pending > 0 || winner == nil && started < len(addresses); {
		var next <-chan time.Time
		if winner == nil && started < len(addresses) {
			go func(index int) {
				conn, err := dial(ctx, addresses[index])
				outcomes <- outcome{index, conn, err}
			}(started)
			started, pending, next = started+1, pending+1, time.After(headStart)
		}
		select {
		case <-next:
		case o := <-outcomes:
			pending--
			switch {
			case o.err == nil && winner == nil:
				winner = o.conn
				cancel()
			case o.err == nil:
				o.conn.Close()
			case o.index == 0:
				firstErr = o.err
			}
		}
	}
	if winner == nil {
		return nil, firstErr
	}
	return winner, nil
}

func (m *machine) dialPrivileged(ctx context.Context, address string) (conn net.Conn, err error) {
	for port := 1023; port >= 512; port-- {
		conn, err = m.dial(ctx, &net.Dialer{Timeout: dialTimeout, LocalAddr: &net.TCPAddr{Port: port}}, "tcp", address)
		if !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return conn, err
}

func proxyUnlessLinkLocal(r *http.Request) (*url.URL, error) {
	if addr, err := netip.ParseAddr(r.URL.Hostname()); err == nil && addr.IsLinkLocalUnicast() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(r)
}
