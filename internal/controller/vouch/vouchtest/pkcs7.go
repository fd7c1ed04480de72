package vouchtest

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"slices"
	"time"
)

// The first bytes of the ASN.1 values that hold others.
const (
	sequence = 0x30
	set      = 0x31
	chunks   = 0x24
	tagged   = 0xa0
)

func der(value any) []byte { return must(asn1.Marshal(value)) }

func pkcs(ids ...int) []byte {
	return der(append(asn1.ObjectIdentifier{1, 2, 840, 113549, 1}, ids...))
}

// closed holds values as DER does, after their length.
func closed(tag byte, parts ...[]byte) []byte {
	encoded := der(slices.Concat(parts...))
	encoded[0] = tag
	return encoded
}

// open holds values as BER may, with a mark at their end.
func open(tag byte, parts ...[]byte) []byte {
	return slices.Concat([]byte{tag, 0x80}, slices.Concat(parts...), []byte{0, 0})
}

func (s *Signer) signerInfo(digest, attributes, signed []byte) []byte {
	id := closed(sequence, s.Certificate.RawIssuer, der(s.Certificate.SerialNumber))
	return closed(sequence, der(1), id, digest, attributes, closed(sequence, pkcs(1, 1), asn1.NullBytes), der(s.sign(signed)))
}

// ec2Envelope has open lengths, signed attributes and no certificate, as EC2's does.
func (s *Signer) ec2Envelope(content []byte, at time.Time) []byte {
	sum := sha256.Sum256(content)
	attributes := slices.Concat(
		closed(sequence, pkcs(9, 3), closed(set, pkcs(7, 1))),
		closed(sequence, pkcs(9, 5), closed(set, der(at.UTC()))),
		closed(sequence, pkcs(9, 4), closed(set, der(sum[:]))),
	)
	digest := closed(sequence, der(asn1.ObjectIdentifier{2, 16, 840, 1, 101, 3, 4, 2, 1}), asn1.NullBytes)
	return open(sequence, pkcs(7, 2), open(tagged, open(sequence,
		der(1), closed(set, digest), open(sequence, pkcs(7, 1), open(tagged, open(chunks, der(content)))),
		closed(set, s.signerInfo(digest, closed(tagged, attributes), closed(set, attributes))),
	)))
}

// AzureEnvelope signs content as Azure does: without attributes, and with the digest labelled sha256WithRSAEncryption.
func AzureEnvelope(content []byte, certificates []*x509.Certificate, signers ...*Signer) string {
	digest := closed(sequence, pkcs(1, 11), asn1.NullBytes)
	var raw, infos [][]byte
	for _, certificate := range certificates {
		raw = append(raw, certificate.Raw)
	}
	for _, s := range signers {
		infos = append(infos, s.signerInfo(digest, nil, content))
	}
	return base64.StdEncoding.EncodeToString(closed(sequence, pkcs(7, 2), closed(tagged, closed(sequence,
		der(1), closed(set, digest), closed(sequence, pkcs(7, 1), closed(tagged, der(content))),
		closed(tagged, raw...), closed(set, infos...),
	))))
}
