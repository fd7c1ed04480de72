package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
)

const secondSchemaNode = `{"group": "ci", "reported_config": "own", "config_refusal": {"digest": "own", "reason": "no"}}`

// wantSecondSchemaRecords checks that the records are whole, and that the member can be given its group's configuration.
func (f fixture) wantSecondSchemaRecords() {
	ctx := f.Context()
	want := Node{
		Name: "ci-1", TokenID: "a", Group: "ci", Config: "own", OwnConfig: "own", ReportedConfig: "own", ConfigRefusal: &ConfigRefusal{Sources: "own", Reason: "no"},
	}
	f.want([]Node{want})(f.Members(ctx, "ci"))
	f.want(&Config{Text: "text", Digest: "own", SetBy: "me"})(f.Config(ctx, "ci-1"))
	f.edit(func(q Queries) error { return q.PutGroup(ctx, &Group{Name: "ci", Good: Config{Digest: "good"}}) })
	want.GroupConfig, want.Config = "good", ConfigSources("good", "own")
	f.want(&want)(f.Node(ctx, "ci-1"))
}

func TestSecondSchemaOpensWhole(t *testing.T) {
	server := postgres.New(t, postgres.Options{})
	for driver, kind := range map[string]struct {
		dialect goose.Dialect
		place   func() string
		open    func(context.Context, string) (*Store, error)
	}{
		"sqlite": {goose.DialectSQLite3, func() string { return filepath.Join(t.TempDir(), "second.db") }, OpenSQLite},
		"pgx":    {goose.DialectPostgres, server.Database, OpenPostgres},
	} {
		at := func(t *testing.T, place string) fixture {
			return fixture{T: t, open: func() (*Store, error) { return kind.open(t.Context(), place) }}
		}
		t.Run(driver+" database", func(t *testing.T) {
			place := kind.place()
			f := at(t, place)
			db, err := sql.Open(driver, place)
			f.check(err)
			files, err := fs.Sub(migrations, "migrations")
			f.check(err)
			provider, err := goose.NewProvider(kind.dialect, db, files)
			f.check(err)
			_, err = provider.UpTo(t.Context(), 2)
			f.check(err)
			_, err = db.Exec(`INSERT INTO tokens VALUES ('a', 'group', 'ci', 1, 's', '', '', FALSE, 0, 'me', 0, 0, FALSE, '', '', '');
				INSERT INTO nodes VALUES ('ci-1', 'a', '', '', 0, 0, '` + secondSchemaNode + `');
				INSERT INTO configs VALUES ('ci-1', 'own', 'me', 0, 'text')`)
			f.check(errors.Join(err, db.Close()))
			f.Store = f.another()
			f.wantSecondSchemaRecords()
		})
		t.Run(driver+" backup", func(t *testing.T) {
			f := at(t, kind.place())
			certificate, key, err := authority.Generate()
			f.check(err)
			var backup bytes.Buffer
			packed := gzip.NewWriter(&backup)
			_, err = fmt.Fprintf(packed, `{"format": "landfall-controller-backup", "version": 1, "schema": 2, "created_at": "2026-03-01T12:00:00Z"}
{"table": "authority", "row": {"id": 1, "certificate": %q, "private_key": %q, "secret": ""}}
{"table": "tokens", "row": {"id": "a", "kind": "group", "name": "ci", "secret_hash": "s", "request_hash": "", "bound_key": "", "created_by": "me", "ca": "",
	"scope_nodes": "", "scope_allow": "", "serial": 1, "forget_after_ms": 0, "created_at": 0, "expires_at": 0, "read_only": false, "revoked": false}}
{"table": "nodes", "row": {"name": "ci-1", "token_id": "a", "session": "", "replica": "", "record": %q, "last_seen": 0, "forget_after_ms": 0}}
{"table": "configs", "row": {"node": "ci-1", "digest": "own", "set_by": "me", "content": "text", "set_at": 0}}
{"end": true}
`, certificate, key, secondSchemaNode)
			f.check(errors.Join(err, packed.Close()))
			f.Store = f.another()
			f.check(f.Restore(t.Context(), &backup, noon))
			f.wantSecondSchemaRecords()
		})
	}
}
