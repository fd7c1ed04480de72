package rig

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// Domain is a domain for tests to put their controllers under.
const Domain = "fleet.test"

// DNS is a name server on Host, whose records can change at any time. It asks no
// other server, and lets nothing be cached.
type DNS struct {
	r       *Rig
	servers []*dns.Server
	running sync.WaitGroup

	mu      sync.Mutex
	records []dns.RR
	asked   []string
}

func newDNS(r *Rig) *DNS {
	d := &DNS{r: r}
	r.t.Cleanup(d.Stop)
	d.Start()
	return d
}

// Start undoes Stop.
func (d *DNS) Start() {
	d.r.t.Helper()
	var packets net.PacketConn
	d.r.Do(func() (err error) {
		packets, err = net.ListenPacket("udp", Host+":53")
		return err
	})
	d.servers = []*dns.Server{{PacketConn: packets}, {Listener: d.r.Listen(Host + ":53")}}
	for _, server := range d.servers {
		started := make(chan struct{})
		server.Handler = dns.HandlerFunc(d.answer)
		server.NotifyStartedFunc = func() { close(started) }
		d.running.Go(func() { _ = server.ActivateAndServe() }) // ends at Shutdown
		<-started
	}
}

// Stop closes port 53.
func (d *DNS) Stop() {
	for _, server := range d.servers {
		_ = server.Shutdown()
	}
	d.servers = nil
	d.running.Wait()
}

// Set replaces all records with ones in zone-file form, such as "git.fleet.test. A 192.0.2.1".
func (d *DNS) Set(records ...string) {
	d.r.t.Helper()
	var parsed []dns.RR
	for _, text := range records {
		record, err := dns.NewRR("$TTL 0\n" + text)
		d.r.check(err)
		parsed = append(parsed, record)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records = parsed
}

// SetControllers replaces all records with SRV records under Domain for the given
// IP:PORT addresses, which nodes then try in this order. They are named
// ctl-1.fleet.test, ctl-2.fleet.test and so on.
func (d *DNS) SetControllers(addresses ...string) {
	d.r.t.Helper()
	var records []string
	for i, address := range addresses {
		ip, port, err := net.SplitHostPort(address)
		d.r.check(err)
		name := fmt.Sprintf("ctl-%d.%s.", i+1, Domain)
		records = append(records, fmt.Sprintf("_landfall._tcp.%s. SRV %d 0 %s %s", Domain, i+1, port, name), name+" A "+ip)
	}
	d.Set(records...)
}

// Asked reports whether anyone has asked about a name.
func (d *DNS) Asked(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Contains(d.asked, dns.CanonicalName(name))
}

func (d *DNS) answer(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	reply.Authoritative, reply.RecursionAvailable = true, true
	if query.IsEdns0() != nil {
		reply.SetEdns0(dns.DefaultMsgSize, false)
	}
	question := query.Question[0] // the library refuses any other count
	d.mu.Lock()
	d.asked = append(d.asked, dns.CanonicalName(question.Name))
	for _, record := range d.records {
		if strings.EqualFold(record.Header().Name, question.Name) {
			reply.Rcode = dns.RcodeSuccess
			if record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, dns.Copy(record))
			}
		}
	}
	d.mu.Unlock()
	_ = w.WriteMsg(reply) // the client asks again
}
