package vouch

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const azureTimeLayout = "01/02/06 15:04:05 -0700"

type azureVerifier struct {
	// roots is nil for the system's.
	roots   *source[[]*x509.Certificate]
	issuers *issuers
}

func newAzure(place string, issuerHosts []string) (v azureVerifier, err error) {
	v.issuers = newIssuers(issuerHosts)
	if place != "" {
		v.roots, err = newSource("Azure's certificate authorities", place, parseCertificates)
	}
	return v, err
}

// isAzureName covers the public cloud and the US government's.
func isAzureName(name string) bool {
	name = "." + strings.ToLower(name)
	return strings.HasSuffix(name, ".metadata.azure.com") || strings.HasSuffix(name, ".metadata.azure.us")
}

func (v azureVerifier) verify(ctx context.Context, claim Claim, now time.Time) (Identity, error) {
	envelope, err := openEnvelope(Azure, claim.Proof)
	if err != nil {
		return Identity{}, err
	}
	signer := envelope.GetOnlySigner()
	switch {
	case signer == nil:
		return Identity{}, refuse(CodeMalformed, "the token is for azure, and the proof lacks its signer's certificate, which that cloud's has")
	case !slices.ContainsFunc(signer.DNSNames, isAzureName):
		return Identity{}, refuse(CodeSigner, "the proof's signer has a certificate for %.70q, and not for metadata.azure.com", strings.Join(signer.DNSNames, " "))
	case weak(signer.PublicKey):
		return Identity{}, refuse(CodeSigner, "the proof's signer has no RSA key of 2048 bits or more")
	case envelope.Verify() != nil:
		return Identity{}, badSignature()
	}
	var roots *x509.CertPool
	if v.roots != nil {
		certificates, err := v.roots.get(ctx, now, keepFor)
		if err != nil {
			return Identity{}, err
		}
		roots = poolOf(certificates)
	}
	if err := v.issuers.checkChain(ctx, signer, envelope.Certificates, roots, now); err != nil {
		return Identity{}, err
	}
	return readAzure(envelope.Content, claim, now)
}

func readAzure(signed []byte, claim Claim, now time.Time) (Identity, error) {
	var document struct {
		VMID, SubscriptionID, Nonce string
		TimeStamp                   struct{ CreatedOn, ExpiresOn string }
	}
	err := json.Unmarshal(signed, &document)
	made, madeErr := time.Parse(azureTimeLayout, document.TimeStamp.CreatedOn)
	expires, expiresErr := time.Parse(azureTimeLayout, document.TimeStamp.ExpiresOn)
	if err != nil || madeErr != nil || expiresErr != nil {
		return Identity{}, refuse(CodeMalformed, "the proof is not an attested document with the times of its making and its expiry")
	}
	if strings.ToLower(document.SubscriptionID) != claim.Account {
		return Identity{}, otherAccount("subscription", document.SubscriptionID)
	}
	if err := checkAge(made, expires, now); err != nil {
		return Identity{}, err
	}
	return Identity{Cloud: Azure, Account: claim.Account, InstanceID: strings.ToLower(document.VMID), Bound: true}, claim.Binding.check(document.Nonce)
}
