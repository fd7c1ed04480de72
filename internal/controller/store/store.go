// Package store owns the controller's database, which is SQLite for a lone
// controller and PostgreSQL for replicas. It keeps records and decides nothing.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is an open database. Its own Queries are for reading: all writing is done
// inside Edit.
type Store struct {
	Queries
	reader, writer *sql.DB
	postgres       bool
}

// OpenSQLite opens the file at an absolute path. No other process may be opening
// it at the same time.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: "_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"}
	writer, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1) // queueing here is fair, and SQLite's own waiting is not
	reader, err := sql.Open("sqlite", address.String())
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	reader.SetMaxOpenConns(4)
	reader.SetMaxIdleConns(4)
	s := &Store{Queries: Queries{db: direct{reader}, now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)"}, reader: reader, writer: writer}
	if err := s.migrate(ctx, goose.DialectSQLite3); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open %s: %w", path, err), s.Close())
	}
	return s, nil
}

// OpenPostgres opens the database at a URL. Replicas may start together.
func OpenPostgres(ctx context.Context, address string) (*Store, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("the database's URL cannot be read; it should be like postgres://USER@HOST/NAME")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	db.SetConnMaxIdleTime(time.Minute)
	s := &Store{Queries: Queries{db: direct{db}, now: "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)"}, reader: db, writer: db, postgres: true}
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 120))
	if err == nil {
		err = s.migrate(ctx, goose.DialectPostgres, goose.WithSessionLocker(locker))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s on %s: %w", config.Database, config.Host, err), s.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context, dialect goose.Dialect, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(dialect, s.writer, files, options...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	current, known, err := provider.GetVersions(ctx)
	if err == nil && current > known {
		return fmt.Errorf("its schema is version %d, and this controller knows only up to %d; upgrade landfall-controller", current, known)
	}
	return err
}

// latestSchema returns the number of the last migration.
func latestSchema() int64 {
	files, _ := migrations.ReadDir("migrations") // embedded
	return int64(len(files))
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close()) }

// Shared reports whether other replicas may be using the database.
func (s *Store) Shared() bool { return s.postgres }

// Durability says whether a transaction must survive a power cut.
type Durability bool

const (
	// Durable is for credentials and names.
	Durable Durability = true
	// Volatile is for what the nodes would say again, and spares a flush of the disk.
	Volatile Durability = false
)

// Edit runs change in a transaction, which is undone if it returns an error.
// Edits of one subject run one at a time, across all replicas. The failure of a
// write may show only in what Edit returns.
func (s *Store) Edit(ctx context.Context, subject string, durability Durability, change func(Queries) error) error {
	conn, err := s.writer.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if s.postgres {
		return s.editPostgres(ctx, conn, subject, durability, change)
	}
	level := map[Durability]string{Durable: "FULL", Volatile: "NORMAL"}[durability]
	if _, err := conn.ExecContext(ctx, "PRAGMA synchronous = "+level); err != nil {
		return err
	}
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := change(Queries{db: direct{tx}, now: s.now}); err != nil {
		return err
	}
	return tx.Commit()
}
