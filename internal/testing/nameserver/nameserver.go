// Package nameserver owns a DNS server on loopback, for tests.
package nameserver

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

// Silence stands for a response code, and gives no answer at all.
const Silence = -1

// Server answers until the test ends.
type Server struct {
	// Resolver asks this server alone.
	Resolver *net.Resolver

	t       testing.TB
	records atomic.Pointer[[]dns.RR]
}

// Start returns a server that gives the response code, and those records that match.
func Start(t testing.TB, rcode int, zone ...string) *Server {
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{t: t, Resolver: &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", packets.LocalAddr().String())
	}}}
	s.Publish(zone...)
	started := make(chan struct{})
	server := &dns.Server{PacketConn: packets, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		if rcode == Silence {
			return
		}
		reply := new(dns.Msg).SetRcode(query, rcode)
		reply.Authoritative, reply.Compress = true, true
		for _, record := range *s.records.Load() {
			if question := query.Question[0]; record.Header().Name == question.Name && record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, dns.Copy(record))
			}
		}
		_ = w.WriteMsg(reply)
	})
	var running sync.WaitGroup
	running.Go(func() { _ = server.ActivateAndServe() })
	<-started
	t.Cleanup(func() {
		_ = server.Shutdown()
		running.Wait()
	})
	return s
}

// Publish replaces the records with these lines of a zone file.
func (s *Server) Publish(zone ...string) {
	records := make([]dns.RR, len(zone))
	for i, line := range zone {
		var err error
		if records[i], err = dns.NewRR(line); err != nil {
			s.t.Fatal(err)
		}
	}
	s.records.Store(&records)
}

// Domain is the one that Replicas are in.
const Domain = "fleet.test"

// Replicas returns a zone for controllers at IPv4 addresses, each of a priority behind the last.
func Replicas(addresses ...string) (zone []string) {
	for priority, address := range addresses {
		ip, port, _ := net.SplitHostPort(address)
		host := fmt.Sprintf("at-%s.%s.", port, Domain)
		zone = append(zone, fmt.Sprintf("_landfall._tcp.%s. SRV %d 0 %s %s", Domain, priority, port, host), host+" A "+ip)
	}
	return zone
}
