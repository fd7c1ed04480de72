package registry

import (
	"context"
	"errors"
	"io/fs"

	"github.com/landfall-agent/landfall/internal/controller/seal"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const copyTheKey = "put your copy of that key's file there, or take one from a controller that has it"

func unreadableKey(id string, cause error) error {
	cure := copyTheKey
	if errors.Is(cause, fs.ErrPermission) {
		cure = "let the controller's account read the file, for example with `chown landfall-controller`"
	}
	return tunnel.Problemf(CodeSecretKey, "the secrets are sealed with key %s, which cannot be read: %v; %s", id, cause, cure)
}

// SealingKey returns the key in a file, if it is the one with an ID.
func SealingKey(path, id string) (*seal.Key, error) {
	key, err := seal.Read(path)
	switch {
	case err != nil:
		return nil, unreadableKey(id, err)
	case key.ID != id:
		return nil, tunnel.Problemf(CodeSecretKey, "the secrets are sealed with key %s, and %s holds the wrong key, %s; %s", id, path, key.ID, copyTheKey)
	}
	return key, nil
}

// key returns the one that the secrets are sealed with. The file is read each time, so that
// putting it right needs no restart.
func (ss *Secrets) key(ctx context.Context, q store.Queries) (*seal.Key, error) {
	sealing, err := q.Sealing(ctx)
	if err != nil {
		return nil, err
	}
	return SealingKey(ss.options.SecretKeyFile, sealing.KeyID)
}

// keyToSeal is key, except that the first secret can have any, and may be the cause of one.
func (ss *Secrets) keyToSeal(ctx context.Context, q store.Queries) (*seal.Key, error) {
	count, err := q.CountSecrets(ctx)
	if err != nil {
		return nil, err
	}
	if count > 0 {
		return ss.key(ctx, q)
	}
	key, err := seal.Read(ss.options.SecretKeyFile)
	if errors.Is(err, fs.ErrNotExist) && ss.options.MakeSecretKey != nil {
		if err = ss.options.MakeSecretKey(); err == nil {
			key, err = seal.Read(ss.options.SecretKeyFile)
		}
	}
	if err != nil {
		return nil, tunnel.Problemf(CodeSecretKey,
			"there is no key to seal secrets with: %v; make one with `openssl rand -hex 32`, keep a copy, and give it to every replica in that file or with --secret-key-file", err)
	}
	return key, nil
}

// checkKey says at the start what is wrong with the key. A replica that cannot open the secrets
// does not start, so that its nodes go to one that can. A lone controller is of more use than none.
func (ss *Secrets) checkKey(ctx context.Context) error {
	err := ss.editSecrets(ctx, func(ctx context.Context, q store.Queries) error {
		count, err := q.CountSecrets(ctx)
		if err != nil {
			return err
		}
		if count > 0 {
			_, err := ss.key(ctx, q)
			return err
		}
		sealing, err := q.Sealing(ctx)
		if err != nil {
			return err
		}
		key, err := seal.Read(ss.options.SecretKeyFile)
		switch {
		case errors.Is(err, fs.ErrNotExist) && sealing.KeyID == "":
			return nil
		case err != nil:
			ss.log.Warn("this controller has no key for secrets, of which there are none yet", "error", err)
			return nil
		case key.ID == sealing.KeyID:
			return nil
		case sealing.KeyID != "":
			ss.log.Warn("this controller's key for secrets is not the one that the last to start had; all replicas need the same before a secret is set",
				"file", ss.options.SecretKeyFile, "key", key.ID, "other_key", sealing.KeyID)
		}
		return q.ReviseSealing(ctx, key.ID)
	})
	if tunnel.CodeOf(err) == CodeSecretKey && !ss.store.Shared() {
		ss.log.Error("no secret can be set or delivered", "error", err)
		return nil
	}
	return err
}

// OpenSecret returns the value of a secret that was sealed with a key.
func OpenSecret(key *seal.Key, secret *store.Secret) ([]byte, error) {
	value, err := key.Open(secret.Label(), secret.Sealed)
	if err != nil {
		return nil, tunnel.Problemf(tunnel.CodeFailed, "the record of the %s is damaged; set it again, or restore a backup", secret.SecretID)
	}
	return value, nil
}
