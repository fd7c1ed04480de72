package vouchtest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
)

// Authority issues certificates.
type Authority struct {
	Certificate *x509.Certificate
	// URL, if set, is named in what it issues as the place of its own certificate.
	URL string
	key *ecdsa.PrivateKey
}

// NewRoot returns an authority that has signed its own certificate.
func NewRoot() *Authority { return newAuthority(nil) }

// Intermediate returns an authority below this one.
func (a *Authority) Intermediate() *Authority { return newAuthority(a) }

func newAuthority(parent *Authority) *Authority {
	a := &Authority{Certificate: template("Test CA " + rand.Text()), key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	a.Certificate.IsCA, a.Certificate.BasicConstraintsValid, a.Certificate.KeyUsage = true, true, x509.KeyUsageCertSign
	if parent == nil {
		parent = a
	}
	a.Certificate = parent.sign(a.Certificate, a.key.Public())
	return a
}

// Issue returns a server's certificate for a DNS name.
func (a *Authority) Issue(key crypto.PublicKey, name string) *x509.Certificate {
	leaf := template("metadata.azure.com")
	leaf.DNSNames, leaf.KeyUsage, leaf.ExtKeyUsage = []string{name}, x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	return a.sign(leaf, key)
}

func (a *Authority) sign(certificate *x509.Certificate, key crypto.PublicKey) *x509.Certificate {
	if a.URL != "" {
		certificate.IssuingCertificateURL = []string{a.URL}
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, certificate, a.Certificate, key, a.key))))
}
