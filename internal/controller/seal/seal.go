// Package seal owns the key that a controller's secrets are sealed with: its file, its
// public ID, and the sealing itself.
package seal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// The length of a key's text, without the space around it.
const (
	minText = 32
	maxText = 4096
)

// Key seals and opens values with AES-256-GCM.
type Key struct {
	// ID tells keys apart, and gives nothing away.
	ID   string
	aead cipher.AEAD
}

// Random returns 256 random bits in hex, for a key or for a secret.
func Random() []byte {
	random := make([]byte, 32)
	_, _ = rand.Read(random) // cannot fail
	return hex.AppendEncode(nil, random)
}

// Read returns the key in a file. Its errors never quote the content.
func Read(path string) (*Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 2*maxText))
	if err != nil {
		return nil, err
	}
	// A copy that has been through an editor or a password manager is the same key.
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) < minText || len(text) > maxText {
		return nil, fmt.Errorf("%s is not a key, which has %d to %d characters, as from `openssl rand -hex 32`", path, minText, maxText)
	}
	const keySize, idSize = 32, 8
	derived, err := hkdf.Key(sha256.New, text, nil, "landfall secrets 1", keySize+idSize)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived[:keySize])
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Key{ID: hex.EncodeToString(derived[keySize:]), aead: aead}, err
}

// Seal returns a value in a form that opens only under the same label, so that whoever can
// write the database cannot move it to another name.
func (k *Key) Seal(label string, value []byte) []byte {
	return k.aead.Seal(nil, nil, value, []byte(label))
}

// Open undoes Seal.
func (k *Key) Open(label string, sealed []byte) ([]byte, error) {
	return k.aead.Open(nil, nil, sealed, []byte(label))
}
