package tunnel

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"time"
)

// The protocols on a controller's port, chosen through ALPN. The number is the
// version, and changes only for what an older peer could not ignore.
const (
	NodeProtocol  = "landfall/1"
	RelayProtocol = "landfall-relay/1"
)

// ClientTLS returns the settings for dialling a controller of the CA with this
// fingerprint. The handshake fails before own is shown to anyone else.
func ClientTLS(protocol, ca string, own *tls.Certificate, now func() time.Time) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{protocol},
		// Names and system roots mean nothing here: DNS chose the name.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if err := VerifyController(state.PeerCertificates, ca, now()); err != nil {
				return err
			}
			if state.NegotiatedProtocol != protocol {
				return Problemf(CodeProtocol, "the controller does not speak %s", protocol)
			}
			return nil
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return own, nil },
	}
}

// VerifyController checks that a chain is a controller's certificate followed by
// CAs, each signed by the next, as far as the one with the given fingerprint.
func VerifyController(chain []*x509.Certificate, ca string, now time.Time) error {
	if !leadsTo(chain, ca) {
		return Problemf(CodeWrongCA, "its certificate is not from the CA that the token names; the token is for other controllers, or this is not a controller")
	}
	leaf := chain[0]
	if !slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth) {
		return Problemf(CodeWrongCA, "its certificate is not a controller's")
	}
	if now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		return Problemf(CodeClockWrong, "the clock here says %s, but the controller's certificate is valid from %s to %s; set the clock",
			now.UTC().Format(time.RFC3339), leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}

func leadsTo(chain []*x509.Certificate, ca string) bool {
	// From the trusted end, so that a stranger's chain costs one signature at most.
	trusted := slices.IndexFunc(chain, func(cert *x509.Certificate) bool { return Fingerprint(cert) == ca })
	for i := trusted; i > 0; i-- {
		// This also refuses a signer that is no CA, such as a node.
		if chain[i-1].CheckSignatureFrom(chain[i]) != nil {
			return false
		}
	}
	return trusted > 0
}
