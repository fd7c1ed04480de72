package vouch

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"

	"github.com/smallstep/pkcs7"
)

// openEnvelope parses PKCS#7 in base64. It checks no signature.
func openEnvelope(cloud, proof string) (*pkcs7.PKCS7, error) {
	data, err := base64.StdEncoding.DecodeString(proof)
	var envelope *pkcs7.PKCS7
	if err == nil {
		envelope, err = pkcs7.Parse(data)
	}
	if err != nil {
		return nil, refuse(CodeMalformed, "the token is for %s, and the proof is not PKCS#7 in base64, as that cloud's is", cloud)
	}
	if len(envelope.Signers) != 1 {
		return nil, refuse(CodeMalformed, "the proof has %d signers, and must have one", len(envelope.Signers))
	}
	// Azure labels its digest with the name of the whole signature. The library would take SHA-1 too.
	digest := envelope.Signers[0].DigestAlgorithm.Algorithm
	if digest.Equal(pkcs7.OIDDigestAlgorithmSHA1) || digest.Equal(pkcs7.OIDEncryptionAlgorithmRSASHA1) {
		return nil, refuse(CodeMalformed, "the proof is signed with SHA-1, which is too weak")
	}
	return envelope, nil
}

// weak reports whether a key is anything but RSA of 2048 bits or more, which all three clouds sign with.
func weak(key any) bool {
	public, ok := key.(*rsa.PublicKey)
	return !ok || public.N.BitLen() < 2048
}

func poolOf(lists ...[]*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, list := range lists {
		for _, certificate := range list {
			pool.AddCert(certificate)
		}
	}
	return pool
}
