package registry

import (
	"bytes"
	"context"
	"crypto/subtle"
	"slices"
	"sync"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/seal"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Codes of the problems with secrets.
const (
	// CodeSecretInUse is for a change that would take away a volume's key.
	CodeSecretInUse = "secret_in_use"
	// CodeSecretKey is for a controller that lacks the key that the secrets are sealed with.
	CodeSecretKey = "secret_key"
)

// Secrets keeps sealed values, and gives each to the nodes that may have it. Nothing that it
// returns has a value: those leave only through a tunnel.
type Secrets struct {
	*replica
	turns chan struct{}

	mu sync.Mutex
	// revision is the latest that this replica has seen, and news is closed when that changes.
	revision int64
	news     chan struct{}

	masks masks
}

// SecretSpec asks for a secret to be set. It has either Value or Generate.
type SecretSpec struct {
	Value    []byte `json:"value,omitempty"`
	Generate bool   `json:"generate,omitempty"`
	// KeepValue leaves the value of a secret that exists as it is. With it, the other two may both be left out.
	KeepValue bool `json:"keep_value,omitempty"`
	AnyMember bool `json:"any_member,omitempty"`
	Force     bool `json:"force,omitempty"`
}

// SecretInfo describes a secret.
type SecretInfo struct {
	store.SecretID
	AnyMember bool             `json:"any_member"`
	SetBy     string           `json:"set_by"`
	SetAt     time.Time        `json:"set_at"`
	Volume    *store.VolumeUse `json:"volume,omitempty"`
}

func describeSecret(s *store.Secret) SecretInfo {
	return SecretInfo{SecretID: s.SecretID, AnyMember: s.AnyMember, SetBy: s.SetBy, SetAt: s.SetAt, Volume: s.Volume}
}

// CheckSecretID returns a problem unless a secret and its owner may be called so.
func CheckSecretID(id store.SecretID) error {
	if !ValidName(id.Owner) {
		return tunnel.Problemf(tunnel.CodeInvalid, "%q cannot be the name of a %s", tunnel.Clip(id.Owner, 100), id.Kind)
	}
	if !ValidName(id.Name) || len(id.Name) > maxTokenName {
		// Not quoted: it may be the value, given in the wrong place.
		return tunnel.Problemf(tunnel.CodeInvalid, "a secret's name has 1 to 128 letters, digits, dots, dashes and underscores, and begins with a letter or digit")
	}
	return nil
}

func (spec SecretSpec) check() error {
	switch {
	case spec.Generate && len(spec.Value) > 0:
		return tunnel.Problemf(tunnel.CodeInvalid, "a secret is given a value or is generated, not both")
	// A lone newline is what echo makes of a variable that is not set.
	case !spec.Generate && !spec.KeepValue && len(bytes.Trim(spec.Value, "\r\n")) == 0:
		return tunnel.Problemf(tunnel.CodeInvalid, "the secret's value is empty; check the file or the command that was to give it")
	case len(spec.Value) > tunnel.MaxSecret:
		return tunnel.Problemf(tunnel.CodeInvalid, "the secret's value is over %d KiB", tunnel.MaxSecret>>10)
	}
	return nil
}

func noSuchSecret(id store.SecretID) error {
	return tunnel.Problemf(CodeNotFound, "there is no %s; `landfall-controller secret list` shows them", id)
}

// guardKey refuses a change of a secret, which may be nil, that a volume depends on. A restore
// forgets which ones do, so it puts all those in doubt that could not be set again.
func (ss *Secrets) guardKey(ctx context.Context, q store.Queries, s *store.Secret, change string) error {
	var use string
	switch {
	case s == nil || (s.Volume == nil && !s.Generated):
		return nil
	case s.Volume != nil:
		use = "has been a volume's key since " + s.Volume.Node + " took it at " + s.Volume.At.Format(time.RFC3339)
	default:
		if doubt, err := q.LostInRestore(ctx, s.SetAt, ss.now()); !doubt {
			return err
		}
		use = "may have become a volume's key after the backup that was restored"
	}
	return tunnel.Problemf(CodeSecretInUse, "the %s %s, and %s could lose that volume's data for good; give --force if no such volume is needed any more", s.SecretID, use, change)
}

// editSecrets runs a change with no other change of any secret under way.
func (ss *Secrets) editSecrets(ctx context.Context, change func(context.Context, store.Queries) error) error {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	return ss.store.Edit(ctx, store.SecretsSubject, store.Durable, func(q store.Queries) error { return change(ctx, q) })
}

// revise is editSecrets for a change that nodes may be waiting for.
func (ss *Secrets) revise(ctx context.Context, change func(context.Context, store.Queries) error) error {
	var sealing store.Sealing
	err := ss.editSecrets(ctx, func(ctx context.Context, q store.Queries) (err error) {
		if err = change(ctx, q); err == nil {
			sealing, err = q.Sealing(ctx)
		}
		return err
	})
	if err == nil {
		ss.noteRevision(sealing.Revision)
	}
	return err
}

// Set adds or replaces a secret. Its node or group need not exist.
func (ss *Secrets) Set(ctx context.Context, who string, id store.SecretID, spec SecretSpec) (SecretInfo, error) {
	if err := CheckSecretID(id); err != nil {
		return SecretInfo{}, err
	}
	if err := spec.check(); err != nil {
		return SecretInfo{}, err
	}
	if spec.Generate {
		spec.Value = seal.Random()
	}
	var secret *store.Secret
	var changed bool
	err := ss.revise(ctx, func(ctx context.Context, q store.Queries) error {
		key, err := ss.keyToSeal(ctx, q)
		if err != nil {
			return err
		}
		if secret, err = q.Secret(ctx, id); err != nil {
			return err
		}
		var holder *store.Node
		if id.Kind == store.NodeToken {
			if holder, err = q.Node(ctx, id.Owner); err != nil {
				return err
			}
		}
		if changed = secret == nil || (!spec.KeepValue && !holds(key, secret, spec.Value)); changed {
			if len(spec.Value) == 0 {
				return noSuchSecret(id)
			}
			if err := ss.guardVolumes(ctx, q, id, secret, holder); err != nil && (!spec.Force || tunnel.CodeOf(err) != CodeSecretInUse) {
				return err
			}
			secret = &store.Secret{SecretID: id, Sealed: key.Seal(id.Label(), spec.Value), Generated: spec.Generate, SetBy: who, SetAt: ss.now()}
		}
		if secret.AnyMember = spec.AnyMember; holder != nil && holder.Key != "" && holder.Awaited == nil {
			secret.Holder = holder.Key
		}
		if err := q.PutSecret(ctx, secret); err != nil {
			return err
		}
		return q.ReviseSealing(ctx, key.ID)
	})
	details := []any{id.Kind, id.Owner, "secret", id.Name, "any_member", spec.AnyMember, "force", spec.Force}
	if err != nil {
		ss.audit(who, "secret set", append(details, "error", err)...)
		return SecretInfo{}, err
	}
	ss.audit(who, "secret set", append(details, "new_value", changed)...)
	return describeSecret(secret), nil
}

func holds(key *seal.Key, secret *store.Secret, value []byte) bool {
	held, err := key.Open(secret.Label(), secret.Sealed)
	return err == nil && subtle.ConstantTimeCompare(held, value) == 1
}

// guardVolumes refuses a new value that would take the place of a volume's key: the earlier
// value's, or that of the group's secret which a member's own would hide. Both pointers may be nil.
func (ss *Secrets) guardVolumes(ctx context.Context, q store.Queries, id store.SecretID, earlier *store.Secret, holder *store.Node) error {
	if earlier != nil || holder == nil || holder.Group == "" {
		return ss.guardKey(ctx, q, earlier, "replacing it")
	}
	hidden, err := q.Secret(ctx, store.SecretID{Kind: store.GroupToken, Owner: holder.Group, Name: id.Name})
	if err != nil {
		return err
	}
	return ss.guardKey(ctx, q, hidden, "giving "+id.Owner+" its own of that name")
}

// Delete removes a secret. It needs no key, so that a controller which has lost that can begin again.
func (ss *Secrets) Delete(ctx context.Context, who string, id store.SecretID, force bool) error {
	if err := CheckSecretID(id); err != nil {
		return err
	}
	err := ss.revise(ctx, func(ctx context.Context, q store.Queries) error {
		secret, err := q.Secret(ctx, id)
		switch {
		case err != nil:
			return err
		case secret == nil:
			return noSuchSecret(id)
		case !force:
			if err := ss.guardKey(ctx, q, secret, "deleting it"); err != nil {
				return err
			}
		}
		sealing, err := q.Sealing(ctx)
		if err != nil {
			return err
		}
		if err := q.DeleteSecret(ctx, id); err != nil {
			return err
		}
		return q.ReviseSealing(ctx, sealing.KeyID)
	})
	details := []any{id.Kind, id.Owner, "secret", id.Name, "force", force}
	if err != nil {
		details = append(details, "error", err)
	}
	ss.audit(who, "secret delete", details...)
	return err
}

// Get describes a secret.
func (ss *Secrets) Get(ctx context.Context, id store.SecretID) (SecretInfo, error) {
	if err := CheckSecretID(id); err != nil {
		return SecretInfo{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	secret, err := ss.store.Secret(ctx, id)
	if err != nil {
		return SecretInfo{}, err
	}
	if secret == nil {
		return SecretInfo{}, noSuchSecret(id)
	}
	return describeSecret(secret), nil
}

// List describes the secrets of the nodes and groups that a scope covers.
func (ss *Secrets) List(ctx context.Context, scope Scope) ([]SecretInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	secrets, err := ss.store.Secrets(ctx)
	secrets = slices.DeleteFunc(secrets, func(s store.Secret) bool {
		if s.Kind == store.GroupToken {
			return !scope.CoversGroup(s.Owner)
		}
		return !scope.Covers(s.Owner)
	})
	infos := make([]SecretInfo, len(secrets))
	for i := range secrets {
		infos[i] = describeSecret(&secrets[i])
	}
	return infos, err
}
