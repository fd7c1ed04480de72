// Package discovery owns how a node finds a controller: the SRV look-up, the
// order and pace of the dials, and the way through a proxy or an HTTP ingress.
package discovery

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Codes of the problems found on the way to a controller.
const (
	CodeNXDomain       = "dns_nxdomain"
	CodeServFail       = "dns_servfail"
	CodeDNSTimeout     = "dns_timeout"
	CodeDNSUnreachable = "dns_unreachable"
	CodeNoService      = "dns_no_service"
	CodeUnreachable    = "unreachable"
	CodeProxy          = "proxy_failed"
	CodeIngress        = "ingress_failed"
	CodeTLS            = "tls_failed"
)

// Long enough for the resolver to give up on two servers and ask a third.
const lookupTimeout = 12 * time.Second

// LookupSRV returns a domain's controllers as host:port, by priority and then by
// preference. Its error is a *tunnel.Problem.
func LookupSRV(ctx context.Context, resolver *net.Resolver, domain string, preference Preference) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	name := srvName(domain)
	// The dots stay on, here and on the targets, so that no search list applies.
	// Good records may come with an error about the others.
	_, records, err := interruptible(resolver).LookupSRV(ctx, "", "", name+".")
	switch targets := preference.rank(records); {
	case len(targets) > 0:
		return targets, nil
	case err != nil:
		return nil, dnsProblem(name, err)
	default:
		return nil, tunnel.Problemf(CodeNoService, `%s has the target ".", which says that there is no controller`, name)
	}
}

func srvName(domain string) string { return "_landfall._tcp." + strings.TrimSuffix(domain, ".") }

// interruptible returns a resolver that stops when it is cancelled. Go's own waits
// out a silent server, which would hold up a round that is already won.
func interruptible(resolver *net.Resolver) *net.Resolver {
	dial := func(ctx context.Context, network, server string) (net.Conn, error) {
		conf, _ := os.ReadFile(resolvConf) // without it, Go's choice stands
		return new(net.Dialer).DialContext(ctx, network, currentServer(server, conf))
	}
	if resolver != nil && resolver.Dial != nil {
		dial = resolver.Dial
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		conn, err := dial(ctx, network, server)
		if err == nil {
			context.AfterFunc(ctx, func() {
				// A deadline reaches the connection by itself, and must read as a time-out.
				if errors.Is(ctx.Err(), context.Canceled) {
					_ = conn.Close()
				}
			})
		}
		return conn, err
	}}
}

// lookupHost returns the addresses of a host, in the resolver's order of
// preference but with the families alternating, so that a broken one costs one turn.
func lookupHost(ctx context.Context, resolver *net.Resolver, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := interruptible(resolver).LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, dnsProblem(strings.TrimSuffix(host, "."), err)
	}
	var preferred, other, addrs []netip.Addr
	for _, addr := range found {
		if addr = addr.Unmap(); addr.Is4() == found[0].Unmap().Is4() {
			preferred = append(preferred, addr)
		} else {
			other = append(other, addr)
		}
	}
	for i := range max(len(preferred), len(other)) {
		if i < len(preferred) {
			addrs = append(addrs, preferred[i])
		}
		if i < len(other) {
			addrs = append(addrs, other[i])
		}
	}
	return addrs, nil
}

func dnsProblem(name string, err error) error {
	failure, ok := errors.AsType[*net.DNSError](err)
	if !ok {
		return tunnel.Problemf(CodeDNSUnreachable, "cannot look up %s: %v", name, err)
	}
	server := "the DNS server"
	if failure.Server != "" {
		server += " " + failure.Server
	}
	switch {
	case failure.IsNotFound:
		return tunnel.Problemf(CodeNXDomain, "%s has no record of %s (NXDOMAIN)", server, name)
	case failure.IsTimeout:
		return tunnel.Problemf(CodeDNSTimeout, "%s timed out on %s", server, name)
	// The resolver has one text for every failing answer, and marks only SERVFAIL temporary.
	case failure.Err == "server misbehaving" && failure.IsTemporary:
		return tunnel.Problemf(CodeServFail, "%s answers SERVFAIL for %s", server, name)
	case failure.Err == "server misbehaving":
		return tunnel.Problemf(CodeServFail, "%s refuses to answer for %s", server, name)
	default:
		return tunnel.Problemf(CodeDNSUnreachable, "cannot ask %s for %s: %s", server, name, rootCause(failure.Err))
	}
}

// rootCause drops the chain of operations and port numbers from a network error,
// so that the same fault reads the same in every round.
func rootCause(message string) string {
	if i := strings.LastIndex(message, ": "); i >= 0 {
		return message[i+2:]
	}
	return message
}
