package tunnel

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"strings"
)

const (
	joinPrefix = "lf1"
	apiPrefix  = "lfapi1"
	secretSize = 32

	// TokenIDSize is in bytes, before encoding.
	TokenIDSize = 8
)

// Token is a credential as its holder sees it: lf1.CA.ID.SECRET to join, or
// lfapi1.ID.SECRET for the API.
type Token struct {
	// CA is the Fingerprint of the only authority that the node trusts. An API
	// token has none.
	CA string
	// ID names the token in lists and logs, and is no secret.
	ID     string
	Secret string
}

// Encode returns the token with its secret.
func (t Token) Encode() string {
	if t.CA == "" {
		return strings.Join([]string{apiPrefix, t.ID, t.Secret}, ".")
	}
	return strings.Join([]string{joinPrefix, t.CA, t.ID, t.Secret}, ".")
}

// String returns the ID, so that a token printed by mistake gives nothing away.
func (t Token) String() string { return t.ID }

// ParseJoinToken reads a node's token. Its errors never quote the text.
func ParseJoinToken(text string) (Token, error) {
	parts := strings.Split(strings.TrimSpace(text), ".")
	switch {
	case len(parts) == 1 && parts[0] == "":
		return Token{}, Problemf(CodeTokenMissing, "there is no token; set landfall.controller.token or token_file to the output of `landfall-controller token create`")
	case parts[0] == apiPrefix:
		return Token{}, Problemf(CodeTokenMalformed, "this is an API token; a node needs one from `landfall-controller token create --node NAME`")
	case parts[0] != joinPrefix:
		return Token{}, Problemf(CodeTokenMalformed, "the token does not begin with %q; use the output of `landfall-controller token create`", joinPrefix+".")
	case len(parts) != 4 || !isBase64(parts[1], sha256.Size) || !isTokenID(parts[2]) || !isBase64(parts[3], secretSize):
		return Token{}, Problemf(CodeTokenMalformed, "the token is cut short or altered; copy the whole line from `landfall-controller token create`")
	}
	return Token{CA: parts[1], ID: parts[2], Secret: parts[3]}, nil
}

// ParseAPIToken reads an operator's token. Its errors never quote the text.
func ParseAPIToken(text string) (Token, error) {
	parts := strings.Split(strings.TrimSpace(text), ".")
	if len(parts) != 3 || parts[0] != apiPrefix || !isTokenID(parts[1]) || !isBase64(parts[2], secretSize) {
		return Token{}, Problemf(CodeTokenMalformed, "an API token is needed; make one with `landfall-controller token create --api`")
	}
	return Token{ID: parts[1], Secret: parts[2]}, nil
}

func isTokenID(text string) bool {
	raw, err := hex.DecodeString(text)
	return err == nil && len(raw) == TokenIDSize
}

func isBase64(text string, size int) bool {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	return err == nil && len(raw) == size && len(text) == base64.RawURLEncoding.EncodedLen(size)
}

// Fingerprint names the public key in a certificate.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
