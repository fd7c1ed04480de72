// Package authority owns the controllers' CA and the certificates that it signs.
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
	"encoding/pem"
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

// Authority is a loaded CA.
type Authority struct {
	ca          tls.Certificate
	fingerprint string
	derivation  [sha256.Size]byte

	mu  sync.Mutex
	own *tls.Certificate
}

// Generate makes a CA, in PEM. It never expires, since tokens name its key.
func Generate() (certificate, key string, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", "", err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Landfall CA"},
		NotBefore:             time.Now().Add(-backdate),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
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

// Load reads what Generate made.
func Load(certificate, key string) (*Authority, error) {
	ca, err := tls.X509KeyPair([]byte(certificate), []byte(key))
	if err != nil {
		return nil, fmt.Errorf("the CA in the database is damaged; restore it from a backup: %w", err)
	}
	return &Authority{ca: ca, fingerprint: tunnel.Fingerprint(ca.Leaf), derivation: sha256.Sum256([]byte(key))}, nil
}

// Fingerprint is how tokens name this CA.
func (a *Authority) Fingerprint() string { return a.fingerprint }

// Derive returns 32 bytes that only the CA's holder can work out from the parts.
func (a *Authority) Derive(parts ...string) []byte {
	mac := hmac.New(sha256.New, a.derivation[:])
	for _, part := range parts {
		_, _ = fmt.Fprintf(mac, "%d:%s", len(part), part)
	}
	return mac.Sum(nil)
}

// Controller returns this process's own certificate, renewed when it is half spent.
// Its key is never stored.
func (a *Authority) Controller(now time.Time) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.own != nil && now.After(a.own.Leaf.NotBefore) && a.own.Leaf.NotAfter.Sub(now) > controllerLifetime/2 {
		return a.own, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := a.sign(pkix.Name{CommonName: "Landfall controller"}, key.Public(), now, controllerLifetime, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	a.own = &tls.Certificate{Certificate: [][]byte{der, a.ca.Leaf.Raw}, PrivateKey: key, Leaf: leaf}
	return a.own, nil
}

// Grant is what a node's certificate says: which name it won, and with which token.
type Grant struct{ Node, TokenID string }

// IssueNode signs a certificate that is good for a client only.
func (a *Authority) IssueNode(grant Grant, publicKey any, now time.Time, lifetime time.Duration) ([]byte, error) {
	return a.sign(pkix.Name{CommonName: grant.Node, SerialNumber: grant.TokenID}, publicKey, now, lifetime, x509.ExtKeyUsageClientAuth)
}

// VerifyNode returns what a certificate grants, or a *tunnel.Problem.
func (a *Authority) VerifyNode(cert *x509.Certificate, now time.Time) (Grant, error) {
	if cert.CheckSignatureFrom(a.ca.Leaf) != nil || !slices.Equal(cert.ExtKeyUsage, []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}) {
		return Grant{}, tunnel.Problemf(tunnel.CodeCertificateInvalid, "the certificate is not one that these controllers gave to a node")
	}
	if now.After(cert.NotAfter) {
		return Grant{}, tunnel.Problemf(tunnel.CodeCertificateExpired, "the certificate expired at %s", cert.NotAfter.Format(time.RFC3339))
	}
	return Grant{Node: cert.Subject.CommonName, TokenID: cert.Subject.SerialNumber}, nil
}

func (a *Authority) sign(subject pkix.Name, publicKey any, now time.Time, lifetime time.Duration, usage ...x509.ExtKeyUsage) ([]byte, error) {
	template := &x509.Certificate{
		Subject:               subject,
		NotBefore:             now.Add(-backdate),
		NotAfter:              now.Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           usage,
		BasicConstraintsValid: true,
	}
	return x509.CreateCertificate(rand.Reader, template, a.ca.Leaf, publicKey, a.ca.PrivateKey)
}
