package vouch

import (
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/landfall-agent/landfall/internal/host/fetch"
)

const (
	// maxHops allows for a root that another has signed.
	maxHops        = 4
	maxCertificate = 16 << 10
	// maxProven is several times the number of authorities that Azure uses.
	maxProven = 64
)

// issuers finds the intermediate certificates that Azure leaves out of a proof. A signer's
// certificate says where they are before anything speaks for it, so every fetch is bounded.
type issuers struct {
	hosts []string
	pace  *rate.Limiter

	// turn guards recent, and makes a fleet that starts at once wait for one fetch.
	turn   *semaphore.Weighted
	recent map[string]fetched

	mu sync.Mutex
	// proven have led to a trusted root. They spare the next proof any fetch.
	proven []*x509.Certificate
}

type fetched struct {
	certificate *x509.Certificate
	err         error
	at          time.Time
}

func newIssuers(hosts []string) *issuers {
	if hosts == nil {
		hosts = []string{"www.microsoft.com", "caissuers.microsoft.com", "cacerts.digicert.com", "cacerts.geotrust.com"}
	}
	return &issuers{
		hosts: hosts, pace: rate.NewLimiter(rate.Every(5*time.Second), 4*maxHops),
		turn: semaphore.NewWeighted(1), recent: map[string]fetched{},
	}
}

// checkChain refuses a signer that does not lead to one of the roots, or with nil to one of the system's.
func (i *issuers) checkChain(ctx context.Context, signer *x509.Certificate, enclosed []*x509.Certificate, roots *x509.CertPool, now time.Time) error {
	i.mu.Lock()
	known := slices.Concat(enclosed, i.proven)
	i.mu.Unlock()
	for last, hops := signer, 0; ; hops++ {
		chains, err := signer.Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(known), CurrentTime: now})
		if err == nil {
			i.remember(chains[0][1:])
			return nil
		}
		if _, none := errors.AsType[x509.SystemRootsError](err); none {
			return refuse(CodeUnconfigured, "the controller's system has no certificate authorities to check Azure's signer against: %v", err)
		}
		lapsed := now.After(signer.NotAfter) || now.Before(signer.NotBefore)
		n := slices.IndexFunc(last.IssuingCertificateURL, i.allows)
		switch {
		case !lapsed && n < 0 && len(last.IssuingCertificateURL) > 0:
			return refuse(CodeSigner, "the proof's signer leads to no authority that the controller trusts, and the next certificate is at %.150q, "+
				"where the controller does not fetch: if that is Azure's, add it to the trusted ones", last.IssuingCertificateURL[0])
		case lapsed || n < 0 || hops == maxHops:
			return refuse(CodeSigner, "the proof's signer leads to no authority that the controller trusts: %v", err)
		}
		address := last.IssuingCertificateURL[n]
		if last, err = i.get(ctx, address, now); err != nil {
			return refuse(CodeUnavailable, "the controller cannot fetch the certificate %.150q, which the proof's signer needs: %v", address, err)
		}
		known = append(known, last)
	}
}

func (i *issuers) allows(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.User == nil && u.RawQuery == "" && slices.Contains(i.hosts, u.Host)
}

func (i *issuers) remember(chain []*x509.Certificate) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, certificate := range chain {
		if !slices.ContainsFunc(i.proven, certificate.Equal) {
			i.proven = append(i.proven, certificate)
		}
	}
	i.proven = i.proven[max(len(i.proven)-maxProven, 0):]
}

func (i *issuers) get(ctx context.Context, address string, now time.Time) (*x509.Certificate, error) {
	if err := i.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer i.turn.Release(1)
	maps.DeleteFunc(i.recent, func(_ string, f fetched) bool { return now.Sub(f.at).Abs() >= minPause })
	f, found := i.recent[address]
	if !found {
		if !i.pace.AllowN(now, 1) {
			return nil, errors.New("too many have been asked for just now")
		}
		var data []byte
		if data, f.err = download(ctx, &fetch.Client{Limit: maxCertificate, NoRedirects: true}, address); f.err == nil {
			f.certificate, f.err = x509.ParseCertificate(data)
		}
		f.at = now
		i.recent[address] = f
	}
	return f.certificate, f.err
}
