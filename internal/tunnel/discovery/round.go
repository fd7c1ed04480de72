package discovery

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// stagger is the head start of each dial over the next.
	stagger = 250 * time.Millisecond
	// handshakeHeadStart is added once a dial has been answered. That controller is most
	// likely busy, and a second handshake from each node would only make all of them busier.
	handshakeHeadStart = 750 * time.Millisecond
	// dnsHeadStart is how long a look-up holds back those behind it. It goes on after that.
	dnsHeadStart = 750 * time.Millisecond
	dialTimeout  = 5 * time.Second
	// A controller that the whole fleet has just come back to is slow, not dead.
	handshakeTimeout = 15 * time.Second
	maxEndpoints     = 64
	maxReasons       = 4
)

// Round is one search for a controller.
type Round struct {
	// Domain has the SRV record. It may be empty.
	Domain     string
	Preference Preference
	// Fallbacks are host:port or URLs, tried after what DNS gives.
	Fallbacks []string
	// Avoid lists the values of Endpoint.Address that are not to be dialled.
	Avoid    []string
	TLS      *tls.Config
	Resolver *net.Resolver
	// Proxy returns the proxy for a host:port or URL, or nil to dial it directly.
	Proxy func(target string) (*url.URL, error)
}

// Endpoint is one way to a controller.
type Endpoint struct {
	// Name is the host:port or URL that DNS or the configuration gave.
	Name string
	// Address is what is dialled: an IP address and port, unless a proxy resolves it.
	Address string

	proxy, web *url.URL
}

// OverWebSocket reports whether Name is a URL.
func (e Endpoint) OverWebSocket() bool { return e.web != nil }

// Found is a controller that has proved itself and been told nothing yet.
type Found struct {
	Endpoint
	Conn *tls.Conn
	// DNS is what was wrong with the SRV look-up, if anything.
	DNS *tunnel.Problem
}

// search is the state of a running Round.
type search struct {
	Round
	workers   sync.WaitGroup
	endpoints chan Endpoint
	// stumbled is closed once the first dial has failed, or has had its head start.
	stumbled chan struct{}

	mu       sync.Mutex
	offered  []string
	srv      *tunnel.Problem
	problems []*tunnel.Problem
}

// Dial returns the first controller to finish a TLS handshake. If none does, its
// error is a *tunnel.Problem that says what went wrong with each.
func (r Round) Dial(ctx context.Context) (*Found, error) {
	s := &search{Round: r, endpoints: make(chan Endpoint, maxEndpoints), stumbled: make(chan struct{})}
	ctx, cancel := context.WithCancel(ctx)
	s.workers.Go(func() { s.gather(ctx) })
	found := s.race(ctx)
	s.mu.Lock()
	srv := s.srv // read before cancel makes a look-up fail
	s.mu.Unlock()
	cancel()
	s.workers.Wait()
	if found == nil {
		return nil, s.summary()
	}
	found.DNS = srv
	return found, nil
}

// DialAbove is Dial for the SRV targets that rank above the endpoint with this name,
// which is all of them if it is none. It returns nil unless one answers.
func (r Round) DialAbove(ctx context.Context, name string) *Found {
	targets, _ := LookupSRV(ctx, r.Resolver, r.Domain, r.Preference)
	if i := slices.IndexFunc(targets, func(target string) bool { return isTarget(target, name) }); i >= 0 {
		targets = targets[:i]
	}
	r.Domain, r.Fallbacks = "", targets
	found, _ := r.Dial(ctx)
	return found
}

// gather fills s.endpoints, best first.
func (s *search) gather(ctx context.Context) {
	var lookups sync.WaitGroup
	inTurn := func(lookup func()) {
		done := make(chan struct{})
		lookups.Go(func() {
			defer close(done)
			lookup()
		})
		select {
		case <-done:
		case <-time.After(dnsHeadStart):
		case <-ctx.Done():
		}
	}
	offerAll := func(targets []string) {
		for _, target := range targets {
			if !s.needsMore(ctx) {
				return
			}
			inTurn(func() { s.resolve(ctx, target) })
		}
	}
	if s.Domain != "" {
		s.noteSRV(tunnel.Problemf(CodeDNSTimeout, "the look-up of %s timed out after %s", srvName(s.Domain), dnsHeadStart))
		inTurn(func() {
			targets, err := LookupSRV(ctx, s.Resolver, s.Domain, s.Preference)
			s.noteSRV(err)
			offerAll(targets)
		})
	}
	offerAll(s.Fallbacks)
	lookups.Wait()
	close(s.endpoints)
}

// needsMore waits for the first dial, if there is one yet. It mostly works, and then a
// fleet that has lost a controller need not look all the others up.
func (s *search) needsMore(ctx context.Context) bool {
	s.mu.Lock()
	dialling := len(s.offered) > 0
	s.mu.Unlock()
	if !dialling {
		return true
	}
	select {
	case <-s.stumbled:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *search) resolve(ctx context.Context, target string) {
	host, port, web, err := parseTarget(target)
	if err != nil {
		s.fail(tunnel.AsProblem(err, CodeUnreachable))
		return
	}
	hostPort := net.JoinHostPort(strings.TrimSuffix(host, "."), port)
	name := hostPort
	if web != nil {
		name = target
	}
	proxy, err := s.Proxy(name)
	if err != nil {
		// The error would quote the URL, password and all.
		s.fail(tunnel.Problemf(CodeProxy, "HTTPS_PROXY is not a URL"))
		return
	}
	if proxy != nil {
		s.offer(Endpoint{Name: name, Address: hostPort, proxy: proxy, web: web})
		return
	}
	addrs, err := lookupHost(ctx, s.Resolver, host)
	if err != nil {
		s.fail(tunnel.AsProblem(err, CodeDNSUnreachable))
	}
	for _, addr := range addrs {
		s.offer(Endpoint{Name: name, Address: net.JoinHostPort(addr.String(), port), web: web})
	}
}

func (s *search) offer(endpoint Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	way := endpoint.Address
	if endpoint.OverWebSocket() {
		way = endpoint.String() // one ingress serves many URLs
	}
	if len(s.offered) == maxEndpoints || slices.Contains(s.offered, way) || slices.Contains(s.Avoid, endpoint.Address) {
		return
	}
	s.offered = append(s.offered, way)
	s.endpoints <- endpoint
}

func (s *search) noteSRV(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.srv = tunnel.AsProblem(err, CodeDNSUnreachable)
}

func (s *search) fail(problem *tunnel.Problem) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.problems = append(s.problems, problem)
}

// race starts the next dial whenever one fails or has had its head start.
func (s *search) race(ctx context.Context) *Found {
	results := make(chan *Found)
	var (
		next <-chan Endpoint = s.endpoints // nil during a head start
		turn <-chan time.Time
		// answered is about the latest dial.
		answered *atomic.Bool
		more     = true
		running  int
		stumble  = sync.OnceFunc(func() { close(s.stumbled) })
	)
	for more || running > 0 {
		select {
		case endpoint, ok := <-next:
			if next, more = nil, ok; ok {
				running++
				own := new(atomic.Bool)
				turn, answered = time.After(stagger), own
				s.workers.Go(func() { s.attempt(ctx, endpoint, own, results) })
			}
		case <-turn:
			if answered.Swap(false) {
				turn = time.After(handshakeHeadStart)
				continue
			}
			stumble()
			next = s.endpoints
		case found := <-results:
			if found != nil {
				return found
			}
			stumble()
			running--
			next = s.endpoints
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func (s *search) attempt(ctx context.Context, endpoint Endpoint, answered *atomic.Bool, results chan<- *Found) {
	var found *Found
	if conn, err := s.connect(ctx, endpoint, answered); err != nil {
		s.fail(tunnel.Problemf(tunnel.CodeOf(err), "%s: %v", endpoint, err))
	} else {
		found = &Found{Endpoint: endpoint, Conn: conn}
	}
	select {
	case results <- found:
	case <-ctx.Done():
		if found != nil {
			_ = found.Conn.Close()
		}
	}
}

func (s *search) connect(ctx context.Context, endpoint Endpoint, answered *atomic.Bool) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	dialer := &net.Dialer{Timeout: dialTimeout, Resolver: s.Resolver, KeepAlive: -1}
	var raw net.Conn
	var err error
	if endpoint.proxy != nil {
		if raw, err = dialThrough(ctx, dialer, endpoint.proxy, endpoint.Address); err != nil {
			return nil, tunnel.Problemf(CodeProxy, "proxy %s: %s", endpoint.proxy.Host, Describe(err))
		}
	} else if raw, err = dialer.DialContext(ctx, "tcp", endpoint.Address); err != nil {
		return nil, tunnel.Problemf(CodeUnreachable, "%s", Describe(err))
	}
	if endpoint.OverWebSocket() {
		if raw, err = upgrade(ctx, raw, endpoint.web); err != nil {
			return nil, err
		}
	}
	answered.Store(true)
	conn := tls.Client(raw, s.TLS)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		if tunnel.CodeOf(err) != "" {
			return nil, err
		}
		return nil, tunnel.Problemf(CodeTLS, "TLS handshake: %s", Describe(err))
	}
	return conn, nil
}

// Describe returns the cause of a network error in a few words.
func Describe(err error) string {
	if failure, ok := errors.AsType[net.Error](err); ok {
		if failure.Timeout() {
			return "timed out"
		}
		return rootCause(err.Error())
	}
	return err.Error()
}

func (e Endpoint) String() string {
	if e.Name == e.Address {
		return e.Name
	}
	return e.Name + " (" + e.Address + ")"
}

// summary gives the code of the problem that says most, and the reasons of several.
func (s *search) summary() error {
	problems := s.problems
	slices.SortFunc(problems, func(a, b *tunnel.Problem) int { return cmp.Compare(a.Reason, b.Reason) })
	if s.srv != nil {
		problems = slices.Insert(problems, 0, s.srv)
	}
	if len(problems) == 0 {
		return tunnel.Problemf(CodeUnreachable, "there is no address to try; set landfall.controller.domain or addresses")
	}
	// A handshake that got as far as the certificate outranks the rest.
	rank := func(p *tunnel.Problem) int {
		return slices.Index([]string{tunnel.CodeWrongCA, tunnel.CodeClockWrong}, p.Code)
	}
	slices.SortStableFunc(problems, func(a, b *tunnel.Problem) int { return rank(b) - rank(a) })
	var reasons []string
	for _, problem := range problems {
		if len(reasons) < maxReasons && !slices.Contains(reasons, problem.Reason) {
			reasons = append(reasons, problem.Reason)
		}
	}
	return &tunnel.Problem{Code: problems[0].Code, Reason: strings.Join(reasons, "; ")}
}
