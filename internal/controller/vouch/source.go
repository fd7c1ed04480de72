package vouch

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/landfall-agent/landfall/internal/host/fetch"
)

const (
	// keepFor is how long a copy is used before its place is read again.
	keepFor = time.Hour
	// staleFor is how long a copy stands in for a place that cannot be read. A withdrawn key must not last for ever.
	staleFor = 24 * time.Hour
	// minPause is the least time between two readings of a place, whatever proofs come.
	minPause = 30 * time.Second

	fetchTimeout = 10 * time.Second
	maxTrust     = 1 << 20
)

// source is a file or a URL of things to trust, with the last good copy.
type source[T any] struct {
	what, place string
	parse       func([]byte) (T, error)

	turn        *semaphore.Weighted
	value       T
	read, tried time.Time
	// err is that of the last try.
	err error
}

func newSource[T any](what, place string, parse func([]byte) (T, error)) (*source[T], error) {
	s := &source[T]{what: what, place: place, parse: parse, turn: semaphore.NewWeighted(1)}
	var err error
	if strings.Contains(place, "://") && !fetch.IsLocal(place) {
		if !isSecure(place) {
			return nil, fmt.Errorf("%s must come from a file or over HTTPS, and not from %s", what, fetch.Describe(place))
		}
		return s, nil
	}
	if !fetch.IsLocal(place) {
		s.place, err = filepath.Abs(place)
	}
	if err == nil {
		_, err = s.load(context.Background())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s from %s: %w", what, place, err)
	}
	return s, nil
}

// isSecure reports whether nobody on the way could change what a URL gives.
func isSecure(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && ip.IsLoopback()
}

// get returns a copy no older than maxAge if it can. With 0, the copy has proved too old to be of use.
func (s *source[T]) get(ctx context.Context, now time.Time, maxAge time.Duration) (T, error) {
	var none T
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return none, refuse(CodeUnavailable, "the controller was still waiting for %s: %v", s.what, err)
	}
	defer s.turn.Release(1)
	// A clock that was set back must not make a copy last.
	if now.Sub(s.read).Abs() >= maxAge && now.Sub(s.tried).Abs() >= minPause {
		var value T
		if value, s.err = s.load(ctx); s.err == nil {
			s.value, s.read = value, now
		}
		s.tried = now
	}
	if s.err != nil && (maxAge == 0 || now.Sub(s.read).Abs() > staleFor) {
		return none, refuse(CodeUnavailable, "the controller cannot read %s from %s: %v", s.what, fetch.Describe(s.place), s.err)
	}
	return s.value, nil
}

func (s *source[T]) load(ctx context.Context) (value T, err error) {
	data, err := download(ctx, &fetch.Client{Limit: maxTrust, NoRedirects: true}, s.place)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return value, err
	}
	return s.parse(data)
}

// download outlives the node that caused it, whose hanging up must not count as a failure for all the others.
func download(ctx context.Context, client *fetch.Client, address string) ([]byte, error) {
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	return client.Get(ctx, address)
}

// indentation comes along when a certificate is copied from a web page.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

func parseCertificates(data []byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(indentation.ReplaceAll(data, nil)); block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("block %d is not a certificate: %w", len(certificates)+1, err)
		}
		certificates = append(certificates, certificate)
	}
	switch begun := bytes.Count(data, []byte("-----BEGIN")); {
	case begun == 0:
		return nil, errors.New("it has no line -----BEGIN CERTIFICATE-----, so it is not PEM")
	case begun != len(certificates):
		return nil, fmt.Errorf("only %d of its %d certificates are whole: copy each from its BEGIN line to its END line", len(certificates), begun)
	}
	return certificates, nil
}
