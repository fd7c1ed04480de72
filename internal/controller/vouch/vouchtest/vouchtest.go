// Package vouchtest owns the signers that stand in for EC2, GCE and Azure in tests. It
// encodes by hand, in the clouds' shapes, so that the verifier's libraries never judge their own output.
package vouchtest

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Accounts of the right shape for each cloud, and where every machine runs.
const (
	EC2Account        = "123456789012"
	GCEProject        = "example-project"
	GCEProjectNumber  = 739419398126
	AzureSubscription = "8d10da13-8125-4ba9-a717-bf7490507b3d"

	EC2Region = "eu-west-1"
	GCEZone   = "europe-west1-b"
)

// Machine is what a cloud says of an instance.
type Machine struct {
	// Account is the account, project or subscription.
	Account, ID string
	// Started is EC2's pendingTime, or when GCE made the instance.
	Started time.Time
}

// Signer signs as any of the three clouds. Its fields may be changed on a copy.
type Signer struct {
	// Key signs every proof.
	Key *rsa.PrivateKey
	// KeyID is the key's name in GCE's key set.
	KeyID string
	// Certificate is Key's. It is for a name of Azure's, and is the one to pin for EC2.
	Certificate *x509.Certificate
	// Root has issued Certificate.
	Root *Authority
}

// New returns a signer that shares nothing with any other.
func New() *Signer {
	key, root := must(rsa.GenerateKey(rand.Reader, 2048)), NewRoot()
	id := sha256.Sum256(key.N.Bytes())
	return &Signer{
		Key: key, KeyID: hex.EncodeToString(id[:20]), Root: root,
		Certificate: root.Issue(key.Public(), "westeurope.metadata.azure.com"),
	}
}

// Files are what a controller is told to trust.
type Files struct{ EC2, GCE, Azure string }

// Files writes what makes a controller trust the signer. With them it fetches nothing.
func (s *Signer) Files(t testing.TB) Files {
	t.Helper()
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	return Files{
		EC2: write("ec2.pem", PEM(s.Certificate)), GCE: write("gce.json", KeySet(s)),
		Azure: write("azure.pem", PEM(s.Root.Certificate)),
	}
}

// PEM encodes a certificate.
func PEM(certificate *x509.Certificate) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})
}

// KeySet returns the signers' keys as Google publishes its own.
func KeySet(signers ...*Signer) []byte {
	var keys []object
	for _, s := range signers {
		keys = append(keys, object{"kty": "RSA", "alg": "RS256", "use": "sig", "kid": s.KeyID, "e": "AQAB", "n": urlBase64(s.Key.N.Bytes())})
	}
	return must(json.Marshal(object{"keys": keys}))
}

// EC2 returns the page instance-identity/rsa2048: base64 in lines, without PEM's first and last.
func (s *Signer) EC2(m Machine) string {
	document := must(json.MarshalIndent(object{
		"accountId": m.Account, "architecture": "x86_64", "availabilityZone": EC2Region + "b", "billingProducts": nil,
		"imageId": "ami-0a1b2c3d", "instanceId": m.ID, "instanceType": "m7i.large", "kernelId": nil,
		"pendingTime": m.Started.UTC().Format(time.RFC3339), "privateIp": "192.0.2.101", "region": EC2Region, "version": "2017-09-30",
	}, "", "  "))
	var lines []string
	for line := range slices.Chunk(s.ec2Envelope(document, m.Started), 57) {
		lines = append(lines, base64.StdEncoding.EncodeToString(line))
	}
	return strings.Join(lines, "\n")
}

// GCE returns an identity token of the format "full".
func (s *Signer) GCE(m Machine, audience string, at time.Time) string {
	return s.JWT(GCEClaims(m, audience, at))
}

// GCEClaims returns the payload of an identity token of the format "full".
func GCEClaims(m Machine, audience string, at time.Time) map[string]any {
	return object{
		"iss": "https://accounts.google.com", "aud": audience, "iat": at.Unix(), "exp": at.Add(time.Hour).Unix(),
		"sub": "107517467455664443765", "azp": "107517467455664443765",
		"google": object{"compute_engine": object{
			"project_id": m.Account, "project_number": GCEProjectNumber, "zone": GCEZone,
			"instance_id": m.ID, "instance_name": "vm-" + m.ID, "instance_creation_timestamp": m.Started.Unix(),
		}},
	}
}

// JWT signs any claims with RS256.
func (s *Signer) JWT(claims map[string]any) string {
	header := object{"alg": "RS256", "kid": s.KeyID, "typ": "JWT"}
	signed := urlBase64(must(json.Marshal(header))) + "." + urlBase64(must(json.Marshal(claims)))
	return signed + "." + urlBase64(s.sign([]byte(signed)))
}

// Azure returns the signature of an attested document.
func (s *Signer) Azure(m Machine, nonce string, at time.Time) string {
	return AzureEnvelope(AzureDocument(m, nonce, at), []*x509.Certificate{s.Certificate}, s)
}

// AzureDocument returns what Azure signs.
func AzureDocument(m Machine, nonce string, at time.Time) []byte {
	stamp := func(t time.Time) string { return t.UTC().Format("01/02/06 15:04:05") + " -0000" }
	return must(json.Marshal(object{
		"licenseType": "", "nonce": nonce, "plan": object{"name": "", "product": "", "publisher": ""}, "sku": "server",
		"subscriptionId": m.Account, "vmId": m.ID,
		"timeStamp": object{"createdOn": stamp(at), "expiresOn": stamp(at.Add(6 * time.Hour))},
	}))
}

func (s *Signer) sign(data []byte) []byte {
	digest := sha256.Sum256(data)
	return must(rsa.SignPKCS1v15(nil, s.Key, crypto.SHA256, digest[:]))
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber: must(rand.Int(rand.Reader, big.NewInt(1<<62))), Subject: pkix.Name{CommonName: name},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
	}
}

type object = map[string]any

func urlBase64(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
