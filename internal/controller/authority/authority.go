// Package authority owns the controllers' CA, its rotation, and the certificates that it signs.
package authority

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// backdate covers a node whose hardware clock holds local time.
	backdate           = 24 * time.Hour
	controllerLifetime = 30 * 24 * time.Hour
)

// Record is one CA as it is stored, in PEM. Each but the first is signed by the one
// before it, so a node that trusts an older one can follow them to the newest.
type Record struct {
	Certificate string
	// Key is empty once the CA is retired.
	Key string
	// Secret keeps, in hex, what Derive took from the first CA's key.
	Secret string
}

// Info describes a CA.
type Info struct {
	Fingerprint string    `json:"fingerprint"`
	CreatedAt   time.Time `json:"created_at"`
	Retired     bool      `json:"retired"`
}

// Authority is the line of CAs, loaded. It does not change: a rotation makes another.
type Authority struct {
	records []Record
	// cas has the oldest first. Those from inService on have their keys.
	cas        []*ca
	inService  int
	derivation [sha256.Size]byte
}

type ca struct {
	certificate *x509.Certificate
	key         any
	fingerprint string
	// chain has this CA's certificate, and then each earlier one.
	chain [][]byte

	mu  sync.Mutex
	own *tls.Certificate
}

// Generate makes a first CA, in PEM. It never expires, since tokens name its key.
func Generate() (certificate, key string, err error) { return generate(nil, time.Now()) }

func generate(parent *ca, now time.Time) (certificate, key string, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Landfall CA"},
		NotBefore:             now.Add(-backdate),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	if parent == nil {
		parent = &ca{certificate: template, key: private}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent.certificate, private.Public(), parent.key)
	if err != nil {
		return "", "", err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return "", "", err
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})), nil
}

// Load reads the records, oldest first.
func Load(records ...Record) (*Authority, error) {
	a := &Authority{records: records}
	if err := a.load(); err != nil {
		return nil, fmt.Errorf("the CA in the database is damaged; restore it from a backup: %w", err)
	}
	return a, nil
}

func (a *Authority) load() error {
	var chain [][]byte
	for i, record := range a.records {
		block, _ := pem.Decode([]byte(record.Certificate))
		if block == nil {
			return errors.New("a certificate is not PEM")
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		chain = slices.Concat([][]byte{block.Bytes}, chain)
		loaded := &ca{certificate: certificate, fingerprint: tunnel.Fingerprint(certificate), chain: chain}
		if a.cas = append(a.cas, loaded); record.Key == "" {
			a.inService = i + 1
			continue
		}
		pair, err := tls.X509KeyPair([]byte(record.Certificate), []byte(record.Key))
		if err != nil {
			return err
		}
		loaded.key = pair.PrivateKey
	}
	if a.inService == len(a.cas) {
		return errors.New("no CA has a key")
	}
	if first := a.records[0]; first.Key != "" {
		a.derivation = sha256.Sum256([]byte(first.Key))
	} else if secret, _ := hex.DecodeString(first.Secret); copy(a.derivation[:], secret) != sha256.Size {
		return errors.New("the secret behind idempotent tokens is missing")
	}
	return nil
}

// Holds reports whether a was loaded from these records.
func (a *Authority) Holds(records []Record) bool { return slices.Equal(a.records, records) }

// Follows reports whether a has been through every rotation and retirement that earlier has.
func (a *Authority) Follows(earlier *Authority) bool {
	return len(a.cas) >= len(earlier.cas) && a.inService >= earlier.inService
}

// Rotated returns the records with a new CA after them.
func (a *Authority) Rotated(now time.Time) ([]Record, error) {
	certificate, key, err := generate(a.newest(), now)
	return append(slices.Clone(a.records), Record{Certificate: certificate, Key: key}), err
}

// Retired returns the records with no key but the newest CA's.
func (a *Authority) Retired() []Record {
	records := slices.Clone(a.records)
	records[0].Secret = hex.EncodeToString(a.derivation[:])
	for i := range records[:len(records)-1] {
		records[i].Key = ""
	}
	return records
}

// List describes the CAs, oldest first.
func (a *Authority) List() []Info {
	infos := make([]Info, len(a.cas))
	for i, ca := range a.cas {
		infos[i] = Info{Fingerprint: ca.fingerprint, CreatedAt: IssuedAt(ca.certificate), Retired: i < a.inService}
	}
	return infos
}

// IssuedAt returns when a certificate of this package was made, to the second.
func IssuedAt(cert *x509.Certificate) time.Time { return cert.NotBefore.Add(backdate) }

func (a *Authority) newest() *ca { return a.cas[len(a.cas)-1] }

// First returns the fingerprint of the CA that the controllers began with.
func (a *Authority) First() string { return a.cas[0].fingerprint }

// Newest returns the fingerprint of the CA that signs for nodes, and that they are to move to.
func (a *Authority) Newest() string { return a.newest().fingerprint }

// Fingerprint names the oldest CA in service. New tokens name it, since agents of
// every release can verify a controller against it.
func (a *Authority) Fingerprint() string { return a.cas[a.inService].fingerprint }

// Derive returns 32 bytes that only the CA's holder can work out from the parts.
func (a *Authority) Derive(parts ...string) []byte {
	mac := hmac.New(sha256.New, a.derivation[:])
	for _, part := range parts {
		_, _ = fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return mac.Sum(nil)
}

// Controller returns a controller's certificate from the newest CA, with the chain that leads to every earlier one.
func (a *Authority) Controller(now time.Time) (*tls.Certificate, error) {
	return a.newest().controller(now)
}

// controller renews the certificate when it is half spent. Its key is never stored.
func (c *ca) controller(now time.Time) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own != nil && now.After(c.own.Leaf.NotBefore) && c.own.Leaf.NotAfter.Sub(now) > controllerLifetime/2 {
		return c.own, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := c.sign(pkix.Name{CommonName: "Landfall controller"}, key.Public(), now, controllerLifetime, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	c.own = &tls.Certificate{Certificate: slices.Concat([][]byte{der}, c.chain), PrivateKey: key, Leaf: leaf}
	return c.own, nil
}

// Grant is what a node's certificate says: which name it won, and with which token.
type Grant struct {
	Node, TokenID string
	// CA is the fingerprint of the signer. VerifyNode sets it.
	CA string
}

// IssueNode signs a certificate that is good for a client only.
func (a *Authority) IssueNode(grant Grant, publicKey any, now time.Time, lifetime time.Duration) ([]byte, error) {
	return a.newest().sign(pkix.Name{CommonName: grant.Node, SerialNumber: grant.TokenID}, publicKey, now, lifetime, x509.ExtKeyUsageClientAuth)
}

// VerifyNode returns what a certificate from a CA in service grants, or a *tunnel.Problem.
func (a *Authority) VerifyNode(cert *x509.Certificate, now time.Time) (Grant, error) {
	signer := slices.IndexFunc(a.cas[a.inService:], func(c *ca) bool { return cert.CheckSignatureFrom(c.certificate) == nil })
	if signer < 0 || !slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}) {
		return Grant{}, tunnel.Problemf(tunnel.CodeCertificateInvalid, "the certificate is not one that these controllers gave to a node")
	}
	if now.After(cert.NotAfter) {
		return Grant{}, tunnel.Problemf(tunnel.CodeCertificateExpired, "the certificate expired at %s", cert.NotAfter.Format(time.RFC3339))
	}
	return Grant{Node: cert.Subject.CommonName, TokenID: cert.Subject.SerialNumber, CA: a.cas[a.inService+signer].fingerprint}, nil
}

func (c *ca) sign(subject pkix.Name, publicKey any, now time.Time, lifetime time.Duration, usage ...x509.ExtKeyUsage) ([]byte, error) {
	template := &x509.Certificate{
		Subject:               subject,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           usage,
		BasicConstraintsValid: true,
	}
	return x509.CreateCertificate(rand.Reader, template, c.certificate, publicKey, c.key)
}
