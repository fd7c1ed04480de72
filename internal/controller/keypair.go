package controller

import (
	"crypto/tls"
	"sync"
	"time"
)

const reloadEvery = time.Minute

// keyPair is a certificate that is read again now and then, so that renewing it
// takes no restart, which would drop every tunnel.
type keyPair struct {
	certFile, keyFile string

	mu     sync.Mutex
	loaded *tls.Certificate
	readAt time.Time
}

func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loaded != nil && time.Since(k.readAt) < reloadEvery {
		return k.loaded, nil
	}
	k.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile)
	if err == nil {
		k.loaded = &pair
	}
	if k.loaded == nil {
		return nil, err
	}
	// Files caught half replaced leave the last pair in use.
	return k.loaded, nil
}
