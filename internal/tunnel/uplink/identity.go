package uplink

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/landfall-agent/landfall/internal/durable"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/tunnel/discovery"
)

const identityFile = "identity.json"

// identity is the node's key and what a controller has granted it. It is one
// file, so that no crash can leave its parts at odds.
type identity struct {
	Version    int    `json:"version"`
	InstanceID string `json:"instance_id"`
	// Key is PKCS #8.
	Key []byte `json:"key"`
	// Certificate is self-signed until the node has joined, so that TLS always
	// proves who holds the key.
	Certificate []byte `json:"certificate"`
	// Token is the last one that a controller accepted.
	Token string `json:"token,omitempty"`
	Group string `json:"group,omitempty"`
	// CA has replaced the one that Token names, after a rotation.
	CA string `json:"ca,omitempty"`

	key *ecdsa.PrivateKey
}

func newIdentity(instanceID string) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id := &identity{Version: stateVersion, InstanceID: instanceID, key: key}
	if id.Key, err = x509.MarshalPKCS8PrivateKey(key); err != nil {
		return nil, err
	}
	blank := &x509.Certificate{}
	id.Certificate, err = x509.CreateCertificate(rand.Reader, blank, blank, key.Public(), key)
	return id, err
}

// readIdentity returns nil if this machine has no identity yet.
func readIdentity(dir, instanceID string) (*identity, error) {
	path := filepath.Join(dir, identityFile)
	id, err := durable.Load[identity](path, stateVersion)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, stateProblem(fmt.Errorf("cannot use the node's identity: %w", err))
	}
	if err := id.parseKey(); err != nil {
		return nil, tunnel.Problemf(CodeStateDamaged, "%s is damaged (%v)", path, err)
	}
	if id.Group != "" && id.InstanceID != instanceID && id.InstanceID != "" && instanceID != "" {
		// A group's member is its instance: this disk was copied from another one.
		// An id that is not known, now or at the time, is no sign of that.
		return nil, nil
	}
	return &id, nil
}

func (id *identity) parseKey() error {
	parsed, _ := x509.ParsePKCS8PrivateKey(id.Key)
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return errors.New("its key cannot be read")
	}
	id.key = key
	return id.owns(id.Certificate)
}

func (id *identity) owns(certificate []byte) error {
	cert, err := x509.ParseCertificate(certificate)
	if err != nil || !id.key.PublicKey.Equal(cert.PublicKey) {
		return errors.New("the certificate is not one for the node's key")
	}
	return nil
}

// establishIdentity returns an identity that is on disk. A token binds to the
// first key that it sees, so a key must not be shown while it could still be lost.
func establishIdentity(dir, instanceID string, log *slog.Logger) (*identity, error) {
	id, err := readIdentity(dir, instanceID)
	if tunnel.CodeOf(err) == CodeStateDamaged {
		path := filepath.Join(dir, identityFile)
		log.Warn("making a new identity, which needs a new token if the old one was a node's", "cause", err, "kept", path+".damaged")
		err = os.Rename(path, path+".damaged")
	}
	if id != nil && instanceID != "" && id.InstanceID != instanceID {
		id.InstanceID = instanceID
		if err := writeState(dir, identityFile, id); err != nil {
			log.Warn("cannot note the instance in the node's identity", "error", err)
		}
	}
	if id != nil || err != nil {
		return id, stateProblem(err)
	}
	if id, err = newIdentity(instanceID); err != nil {
		return nil, err
	}
	if err := writeState(dir, identityFile, id); err != nil {
		return nil, stateProblem(fmt.Errorf("cannot save the node's key: %w", err))
	}
	return id, nil
}

func (id *identity) credential() *tls.Certificate {
	return &tls.Certificate{Certificate: [][]byte{id.Certificate}, PrivateKey: id.key}
}

func (id *identity) preference() discovery.Preference {
	public, _ := id.key.PublicKey.Bytes() // the key has been parsed or made here
	return discovery.Preference{Seed: string(public)}
}

// certifiedBy reports whether the certificate came from this token.
func (id *identity) certifiedBy(token tunnel.Token) bool { return id.Token == token.Encode() }

// accept takes on a certificate, if one was sent.
func (id *identity) accept(dir string, token tunnel.Token, group string, certificate []byte) error {
	if len(certificate) == 0 {
		return nil
	}
	if err := id.owns(certificate); err != nil {
		return err
	}
	if !id.certifiedBy(token) {
		id.CA = ""
	}
	id.Certificate, id.Token, id.Group = certificate, token.Encode(), group
	return writeState(dir, identityFile, id)
}

// trusted returns the fingerprint of the CA to check controllers against. A new
// token is believed afresh.
func (id *identity) trusted(token tunnel.Token) string {
	if id.CA != "" && id.certifiedBy(token) {
		return id.CA
	}
	return token.CA
}

// moveTo makes the node trust a newer CA and no older one, and reports whether that
// is a change and is on disk.
func (id *identity) moveTo(dir string, token tunnel.Token, ca string) (bool, error) {
	if ca == "" || ca == id.trusted(token) || !id.certifiedBy(token) {
		return false, nil
	}
	moved := *id
	moved.CA = ca
	if err := writeState(dir, identityFile, moved); err != nil {
		return false, err
	}
	*id = moved
	return true, nil
}
