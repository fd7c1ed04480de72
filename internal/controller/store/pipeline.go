package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// maxPipelined bounds the statements that wait in memory.
const maxPipelined = 500

// pipeline is a transaction on PostgreSQL. A statement without an answer is sent with the
// next that has one, or with the commit, and its error comes then. So reading a node
// and writing it take two round trips, and not five.
type pipeline struct {
	conn    *pgx.Conn
	waiting pgx.Batch
	// err has ended the transaction.
	err error
}

func (s *Store) editPostgres(ctx context.Context, conn *sql.Conn, subject string, durability Durability, change func(Queries) error) error {
	return conn.Raw(func(driverConn any) error {
		wrapped, ok := driverConn.(*stdlib.Conn)
		if !ok {
			return errors.New("the connection is not pgx's")
		}
		p := &pipeline{conn: wrapped.Conn()}
		defer p.rollBack(ctx)
		// The time-out frees the lock of a replica that is cut off while it holds it.
		setup := `SELECT set_config('idle_in_transaction_session_timeout', '5s', true), pg_advisory_xact_lock(hashtextextended($1, 0))`
		if durability == Volatile {
			setup += `, set_config('synchronous_commit', 'off', true)`
		}
		p.waiting.Queue(`BEGIN`)
		p.waiting.Queue(setup, subject)
		if err := change(Queries{db: p, now: s.now}); err != nil {
			return err
		}
		p.waiting.Queue(`COMMIT`)
		return p.send(ctx)
	})
}

func (p *pipeline) exec(ctx context.Context, statement string, args ...any) error {
	// Copied, since what an argument points to may change before it is sent.
	values := make([]any, len(args))
	for i, arg := range args {
		var err error
		if values[i], err = driver.DefaultParameterConverter.ConvertValue(arg); err != nil {
			return err
		}
	}
	if p.waiting.Queue(statement, values...); p.waiting.Len() >= maxPipelined {
		return p.send(ctx)
	}
	return p.err
}

func (p *pipeline) query(ctx context.Context, each func(row) error, statement string, args ...any) error {
	p.waiting.Queue(statement, args...).Query(func(rows pgx.Rows) error { return eachRow(rows, each) })
	return p.send(ctx)
}

func (p *pipeline) send(ctx context.Context) error {
	if p.err == nil {
		p.err = p.conn.SendBatch(ctx, &p.waiting).Close()
	}
	p.waiting = pgx.Batch{}
	return p.err
}

// rollBack ends a transaction that is still open, if need be with its connection.
func (p *pipeline) rollBack(ctx context.Context) {
	const idle = 'I'
	if p.conn.PgConn().TxStatus() == idle {
		return
	}
	if _, err := p.conn.Exec(ctx, `ROLLBACK`); err != nil {
		_ = p.conn.Close(ctx)
	}
}
