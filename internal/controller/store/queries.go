package store

import (
	"context"
	"database/sql"
	"time"
)

// Queries runs statements, on the database or in a transaction.
type Queries struct {
	db interface {
		exec(ctx context.Context, statement string, args ...any) error
		query(ctx context.Context, each func(row) error, statement string, args ...any) error
	}
	// now is SQL for the database's clock, so that no lease depends on replicas agreeing.
	now string
}

type row interface{ Scan(columns ...any) error }

// cursor is the rows of an answer, each in turn.
type cursor interface {
	row
	Next() bool
	Err() error
}

func eachRow(rows cursor, each func(row) error) error {
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// direct runs each statement at once, on a *sql.DB or a *sql.Tx.
type direct struct {
	on interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (d direct) exec(ctx context.Context, statement string, args ...any) error {
	_, err := d.on.ExecContext(ctx, statement, args...)
	return err
}

func (d direct) query(ctx context.Context, each func(row) error, statement string, args ...any) error {
	rows, err := d.on.QueryContext(ctx, statement, args...) //nolint:rowserrcheck // eachRow does
	if err != nil {
		return err
	}
	defer rows.Close()
	return eachRow(rows, each)
}

func (q Queries) exec(ctx context.Context, statement string, args ...any) error {
	return q.db.exec(ctx, statement, args...)
}

func list[T any](ctx context.Context, q Queries, scan func(row, *T) error, query string, args ...any) ([]T, error) {
	var items []T
	err := q.db.query(ctx, func(r row) error {
		items = append(items, *new(T))
		return scan(r, &items[len(items)-1])
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return items, nil
}

// number runs a query whose answer is one number.
func (q Queries) number(ctx context.Context, query string, args ...any) (int64, error) {
	n, err := only(list(ctx, q, func(columns row, n *int64) error { return columns.Scan(n) }, query, args...))
	if n == nil {
		return 0, err
	}
	return *n, nil
}

// only turns a list of one into its item, and an empty one into nil.
func only[T any](items []T, err error) (*T, error) {
	if err != nil || len(items) == 0 {
		return nil, err
	}
	return &items[0], nil
}

func scanString(columns row, text *string) error { return columns.Scan(text) }

func toMillis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}
