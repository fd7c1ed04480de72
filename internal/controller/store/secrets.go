package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// SecretsSubject is what an Edit of secrets, or of their Sealing, names.
const SecretsSubject = "/secrets"

// SecretID says which secret is meant.
type SecretID struct {
	// Kind is NodeToken or GroupToken, and Owner the name of that node or group.
	Kind  string `json:"kind"`
	Owner string `json:"owner"`
	Name  string `json:"name"`
}

// Label is what the value is sealed under. Stored values depend on it.
func (id SecretID) Label() string { return id.Kind + "/" + id.Owner + "/" + id.Name }

func (id SecretID) String() string {
	return fmt.Sprintf("secret %s of %s %s", id.Name, id.Kind, id.Owner)
}

// Secret is a sealed value, and who may have it.
type Secret struct {
	SecretID
	Sealed []byte `json:"sealed"`
	// Generated is set for a value that nobody has outside the controller.
	Generated bool `json:"generated,omitempty"`
	// AnyMember lets a group's member have it although no cloud has vouched for that.
	AnyMember bool `json:"any_member,omitempty"`
	// Holder is the key of the machine that had the node's name when the secret was set.
	Holder string    `json:"holder,omitempty"`
	SetBy  string    `json:"set_by"`
	SetAt  time.Time `json:"set_at"`
	// Volume is the first time that the value was sent out as a volume's key.
	Volume *VolumeUse `json:"volume,omitempty"`
}

// VolumeUse says which node took a secret for a volume, and when.
type VolumeUse struct {
	Node string    `json:"node"`
	At   time.Time `json:"at"`
}

// Sealing is what holds for all the secrets.
type Sealing struct {
	// KeyID is empty until a controller has had a key.
	KeyID string
	// Revision changes with each value, and with who may have it.
	Revision int64
}

func scanSecret(columns row, s *Secret) error {
	var record []byte
	if err := columns.Scan(&record); err != nil {
		return err
	}
	return json.Unmarshal(record, s)
}

// Secret returns nil if there is none.
func (q Queries) Secret(ctx context.Context, id SecretID) (*Secret, error) {
	return only(list(ctx, q, scanSecret, `SELECT record FROM secrets WHERE kind = $1 AND owner = $2 AND name = $3`, id.Kind, id.Owner, id.Name))
}

// Secrets returns them all, by kind, owner and name.
func (q Queries) Secrets(ctx context.Context) ([]Secret, error) {
	return list(ctx, q, scanSecret, `SELECT record FROM secrets ORDER BY kind, owner, name`)
}

// CountSecrets returns how many there are.
func (q Queries) CountSecrets(ctx context.Context) (int64, error) {
	return q.number(ctx, `SELECT COUNT(*) FROM secrets`)
}

// PutSecret adds or replaces a secret.
func (q Queries) PutSecret(ctx context.Context, s *Secret) error {
	record, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return q.exec(ctx, `INSERT INTO secrets (kind, owner, name, record) VALUES ($1, $2, $3, $4)
		ON CONFLICT (kind, owner, name) DO UPDATE SET record = excluded.record`, s.Kind, s.Owner, s.Name, string(record))
}

// DeleteSecret deletes a secret, if it exists.
func (q Queries) DeleteSecret(ctx context.Context, id SecretID) error {
	return q.exec(ctx, `DELETE FROM secrets WHERE kind = $1 AND owner = $2 AND name = $3`, id.Kind, id.Owner, id.Name)
}

// Sealing returns what ReviseSealing last saved.
func (q Queries) Sealing(ctx context.Context) (Sealing, error) {
	scan := func(columns row, s *Sealing) error { return columns.Scan(&s.KeyID, &s.Revision) }
	found, err := only(list(ctx, q, scan, `SELECT key_id, revision FROM sealing`))
	if found == nil {
		return Sealing{}, err
	}
	return *found, nil
}

// ReviseSealing names the key, and advances the Revision.
func (q Queries) ReviseSealing(ctx context.Context, keyID string) error {
	return q.exec(ctx, `INSERT INTO sealing (id, key_id, revision) VALUES (1, $1, 1)
		ON CONFLICT (id) DO UPDATE SET key_id = excluded.key_id, revision = sealing.revision + 1`, keyID)
}
