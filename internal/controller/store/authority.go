package store

import (
	"context"

	"github.com/landfall-agent/landfall/internal/controller/authority"
)

// AuthoritySubject is what an Edit of the CAs names.
const AuthoritySubject = "/authority"

// Authorities returns the CAs, oldest first.
func (q Queries) Authorities(ctx context.Context) ([]authority.Record, error) {
	scan := func(columns row, r *authority.Record) error { return columns.Scan(&r.Certificate, &r.Key, &r.Secret) }
	return list(ctx, q, scan, `SELECT certificate, private_key, secret FROM authority ORDER BY id`)
}

// PutAuthorities saves all the CAs, oldest first.
func (q Queries) PutAuthorities(ctx context.Context, records []authority.Record) error {
	for i, r := range records {
		if err := q.exec(ctx, `INSERT INTO authority (id, certificate, private_key, secret) VALUES ($1, $2, $3, $4)
			ON CONFLICT (id) DO UPDATE SET private_key = excluded.private_key, secret = excluded.secret`, i+1, r.Certificate, r.Key, r.Secret); err != nil {
			return err
		}
	}
	return nil
}

// EnsureAuthority returns the CAs, of which create makes the first if there is none.
func (s *Store) EnsureAuthority(ctx context.Context, create func() (certificate, key string, err error)) (records []authority.Record, err error) {
	err = s.Edit(ctx, AuthoritySubject, Durable, func(q Queries) error {
		if records, err = q.Authorities(ctx); err != nil || len(records) > 0 {
			return err
		}
		records = make([]authority.Record, 1)
		if records[0].Certificate, records[0].Key, err = create(); err != nil {
			return err
		}
		return q.PutAuthorities(ctx, records)
	})
	return records, err
}
