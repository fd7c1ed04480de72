package store

import (
	"context"
	"time"
)

// Kinds of token.
const (
	NodeToken  = "node"
	GroupToken = "group"
	APIToken   = "api"
)

// Token is what is kept of a credential.
type Token struct {
	ID, Kind, Name string
	// Serial orders the tokens of one kind and name.
	Serial     int64
	SecretHash string
	// RequestHash is the hash of the idempotency key that it was made under, if any.
	RequestHash string
	// BoundKey is the fingerprint of the key that used a node token.
	BoundKey             string
	ReadOnly             bool
	ForgetAfter          time.Duration
	CreatedBy            string
	CreatedAt, ExpiresAt time.Time
	Revoked              bool
	// CA is the fingerprint that a join token names. Empty means the first CA's.
	CA string
	// Nodes and Allow are the scope of an API token, each separated by commas. It has
	// none if Nodes is empty.
	Nodes, Allow string
	// Cloud must vouch that each machine of a group token is in Account, unless it is empty.
	Cloud, Account string
}

const tokenColumns = `id, kind, name, serial, secret_hash, request_hash, bound_key, read_only, forget_after_ms, created_by, created_at, expires_at, revoked, ca, scope_nodes, scope_allow, cloud, account`

func scanToken(columns row, t *Token) error {
	var forgetAfter, created, expires int64
	err := columns.Scan(&t.ID, &t.Kind, &t.Name, &t.Serial, &t.SecretHash, &t.RequestHash, &t.BoundKey, &t.ReadOnly, &forgetAfter, &t.CreatedBy, &created, &expires, &t.Revoked, &t.CA, &t.Nodes, &t.Allow, &t.Cloud, &t.Account)
	t.ForgetAfter, t.CreatedAt, t.ExpiresAt = time.Duration(forgetAfter)*time.Millisecond, fromMillis(created), fromMillis(expires)
	return err
}

// Token returns nil if there is none with this ID.
func (q Queries) Token(ctx context.Context, id string) (*Token, error) {
	return only(list(ctx, q, scanToken, `SELECT `+tokenColumns+` FROM tokens WHERE id = $1`, id))
}

// Tokens returns all tokens, oldest first.
func (q Queries) Tokens(ctx context.Context) ([]Token, error) {
	return list(ctx, q, scanToken, `SELECT `+tokenColumns+` FROM tokens ORDER BY created_at, serial, id`)
}

// TokensFor returns the tokens of one kind and name, newest first.
func (q Queries) TokensFor(ctx context.Context, kind, name string) ([]Token, error) {
	return list(ctx, q, scanToken, `SELECT `+tokenColumns+` FROM tokens WHERE kind = $1 AND name = $2 ORDER BY serial DESC`, kind, name)
}

// PutToken adds a token, or saves the two things that can change: BoundKey and Revoked.
func (q Queries) PutToken(ctx context.Context, t *Token) error {
	return q.exec(ctx, `INSERT INTO tokens (`+tokenColumns+`) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
		ON CONFLICT (id) DO UPDATE SET bound_key = excluded.bound_key, revoked = excluded.revoked`,
		t.ID, t.Kind, t.Name, t.Serial, t.SecretHash, t.RequestHash, t.BoundKey, t.ReadOnly, t.ForgetAfter.Milliseconds(),
		t.CreatedBy, toMillis(t.CreatedAt), toMillis(t.ExpiresAt), t.Revoked, t.CA, t.Nodes, t.Allow, t.Cloud, t.Account)
}

// Ban keeps a key from using a token.
func (q Queries) Ban(ctx context.Context, tokenID, key string) error {
	return q.exec(ctx, `INSERT INTO bans (token_id, node_key) VALUES ($1, $2) ON CONFLICT DO NOTHING`, tokenID, key)
}

// Banned reports whether Ban was called with the same arguments.
func (q Queries) Banned(ctx context.Context, tokenID, key string) (bool, error) {
	found, err := list(ctx, q, scanString, `SELECT token_id FROM bans WHERE token_id = $1 AND node_key = $2`, tokenID, key)
	return len(found) > 0, err
}

// Prune deletes the tokens that expired, and the replicas last seen, before a
// time, unless a node still refers to them or may be waiting for them.
func (q Queries) Prune(ctx context.Context, before time.Time) error {
	if err := q.exec(ctx, `DELETE FROM tokens WHERE expires_at < $1 AND id NOT IN (SELECT token_id FROM nodes)
		AND (kind <> $2 OR revoked OR bound_key <> '')`, toMillis(before), NodeToken); err != nil {
		return err
	}
	if err := q.exec(ctx, `DELETE FROM bans WHERE token_id NOT IN (SELECT id FROM tokens)`); err != nil {
		return err
	}
	if err := q.exec(ctx, `DELETE FROM vouchers WHERE account NOT IN (SELECT account FROM tokens)`); err != nil {
		return err
	}
	return q.exec(ctx, `DELETE FROM replicas WHERE seen_at < $1 AND id NOT IN (SELECT replica FROM nodes)`, toMillis(before))
}
