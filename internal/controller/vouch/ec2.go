package vouch

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"time"
)

// ec2Verifier holds the pinned certificates.
type ec2Verifier []ec2Pin

type ec2Pin struct {
	// region is empty for any.
	region       string
	certificates *source[[]*x509.Certificate]
}

var regionAndPlace = regexp.MustCompile(`^([a-z]+(?:-[a-z]+)+-\d+)=(.*)$`)

func newEC2(places []string) (ec2Verifier, error) {
	var pins ec2Verifier
	for _, place := range places {
		var pin ec2Pin
		if match := regionAndPlace.FindStringSubmatch(place); match != nil {
			pin.region, place = match[1], match[2]
		}
		var err error
		if pin.certificates, err = newSource("EC2's certificates", place, parseEC2Certificates); err != nil {
			return nil, err
		}
		pins = append(pins, pin)
	}
	return pins, nil
}

func parseEC2Certificates(data []byte) ([]*x509.Certificate, error) {
	certificates, err := parseCertificates(data)
	if slices.ContainsFunc(certificates, func(c *x509.Certificate) bool { return weak(c.PublicKey) }) {
		return nil, errors.New("AWS lists three certificates for a region, and this is not the one headed RSA-2048")
	}
	return certificates, err
}

func (v ec2Verifier) verify(ctx context.Context, claim Claim, now time.Time) (Identity, error) {
	envelope, err := openEnvelope(EC2, claim.Proof)
	if err != nil {
		return Identity{}, err
	}
	var document struct {
		AccountID, InstanceID, Region string
		PendingTime                   time.Time
	}
	if json.Unmarshal(envelope.Content, &document) != nil || document.Region == "" || document.PendingTime.IsZero() {
		return Identity{}, refuse(CodeMalformed, "the token is for ec2, and the proof is not an instance identity document")
	}
	// The certificates that the envelope came with are the sender's choice.
	envelope.Certificates = nil
	var unavailable error
	for _, pin := range v {
		if pin.region == "" || pin.region == document.Region {
			certificates, err := pin.certificates.get(ctx, now, keepFor)
			if err != nil {
				unavailable = err
			}
			envelope.Certificates = append(envelope.Certificates, certificates...)
		}
	}
	switch signer := envelope.GetOnlySigner(); {
	case signer == nil && unavailable != nil:
		return Identity{}, unavailable
	case signer == nil:
		return Identity{}, refuse(CodeSigner, "the proof's signer is not among the certificates that the controller trusts for the region %.40q: "+
			"if the machine is there, add that region's RSA-2048 certificate", document.Region)
	case envelope.Verify() != nil:
		return Identity{}, badSignature()
	case document.AccountID != claim.Account:
		return Identity{}, otherAccount("account", document.AccountID)
	case document.PendingTime.Sub(now) > maxSkew:
		return Identity{}, refuse(CodeEarly, "the instance's start is dated %s ahead: check the controller's clock", document.PendingTime.Sub(now).Round(time.Second))
	}
	return Identity{Cloud: EC2, Account: document.AccountID, InstanceID: document.InstanceID, Location: document.Region, Started: document.PendingTime}, nil
}
