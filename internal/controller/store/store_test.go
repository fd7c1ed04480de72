package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/errgroup"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/testing/postgres"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// fixture is one database, which can be opened more than once.
type fixture struct {
	*testing.T
	*Store
	open func() (*Store, error)
}

func runAll(t *testing.T, newDatabase func(t *testing.T) func() (*Store, error)) {
	for name, test := range map[string]func(fixture){
		"authority": testAuthority, "tokens": testTokens, "nodes": testNodes, "boots": testBoots, "leases": testLeases,
		"prune": testPrune, "rollback": testRollback,
		"a failed write": testFailedWrite, "a cancelled edit": testCancelledEdit, "many writes": testManyWritesOfOneVariable, "edits take turns": testEditsTakeTurns, "newer schema": testNewerSchema,
		"a backup has every column": testBackupColumns,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{T: t, open: newDatabase(t)}
			f.Store = f.another()
			test(f)
		})
	}
}

func TestSQLite(t *testing.T) {
	runAll(t, func(t *testing.T) func() (*Store, error) {
		path := filepath.Join(t.TempDir(), "odd name?#%.db")
		return func() (*Store, error) { return OpenSQLite(t.Context(), path) }
	})
}

func TestPostgreSQL(t *testing.T) {
	server := postgres.New(t, postgres.Options{})
	runAll(t, func(t *testing.T) func() (*Store, error) {
		url := server.Database()
		return func() (*Store, error) { return OpenPostgres(t.Context(), url) }
	})
}

func TestRecordsOfTheFirstReleaseOpenWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "first.db")
	f := fixture{T: t, open: func() (*Store, error) { return OpenSQLite(t.Context(), path) }}
	db, err := sql.Open("sqlite", path)
	f.check(err)
	files, err := fs.Sub(migrations, "migrations")
	f.check(err)
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files)
	f.check(err)
	_, err = provider.UpTo(t.Context(), 1)
	f.check(err)
	_, err = db.Exec(`INSERT INTO authority VALUES (1, 'cert', 'key');
		INSERT INTO tokens VALUES ('a', 'api', 'ops', 1, 's', '', '', TRUE, 0, 'me', 0, 0, FALSE);
		INSERT INTO nodes VALUES ('web', 'a', '', '', 0, 0, '{"key": "k"}')`)
	f.check(errors.Join(err, db.Close()))

	f.Store = f.another()
	f.want([]authority.Record{{Certificate: "cert", Key: "key"}})(f.Authorities(t.Context()))
	f.want(&Token{ID: "a", Kind: APIToken, Name: "ops", Serial: 1, SecretHash: "s", ReadOnly: true, CreatedBy: "me"})(f.Token(t.Context(), "a"))
	f.want(&Node{Name: "web", TokenID: "a", Key: "k"})(f.Node(t.Context(), "web"))
}

func TestPasswordStaysOutOfErrors(t *testing.T) {
	for _, url := range []string{"postgres://me:hunter2@:bad port/x", "postgres://me:hunter2@/x?host=" + t.TempDir()} {
		if _, err := OpenPostgres(t.Context(), url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v", err)
		}
	}
}

func (f fixture) another() *Store {
	s, err := f.open()
	f.check(err)
	f.Cleanup(func() { f.check(s.Close()) })
	return s
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) edit(change func(Queries) error) {
	f.Helper()
	f.check(f.Edit(f.Context(), "test", Durable, change))
}

// want compares what a query returned.
func (f fixture) want(want any) func(got any, err error) {
	return func(got any, err error) {
		f.Helper()
		f.check(err)
		if diff := cmp.Diff(want, got); diff != "" {
			f.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func testAuthority(f fixture) {
	for i, s := range []*Store{f.Store, f.another()} {
		records, err := s.EnsureAuthority(f.Context(), func() (string, string, error) { return fmt.Sprint("cert", i), fmt.Sprint("key", i), nil })
		f.want([]authority.Record{{Certificate: "cert0", Key: "key0"}})(records, err)
	}
}

func testTokens(f fixture) {
	ctx := f.Context()
	old := Token{ID: "a", Kind: NodeToken, Name: "web", Serial: 1, SecretHash: "s", RequestHash: "r", ReadOnly: true, ForgetAfter: time.Hour, CreatedBy: "me", CreatedAt: noon, ExpiresAt: noon.Add(time.Hour)}
	newer, group := old, old
	newer.ID, newer.Serial, group.ID, group.Kind = "b", 2, "c", GroupToken
	f.edit(func(q Queries) error {
		return errors.Join(q.PutToken(ctx, &old), q.PutToken(ctx, &newer), q.PutToken(ctx, &group), q.Ban(ctx, "c", "key"), q.Ban(ctx, "c", "key"))
	})
	old.BoundKey, old.Revoked = "key", true
	f.edit(func(q Queries) error { return q.PutToken(ctx, &old) })

	f.want(&old)(f.Token(ctx, "a"))
	f.want((*Token)(nil))(f.Token(ctx, "z"))
	f.want([]Token{newer, old})(f.TokensFor(ctx, NodeToken, "web"))
	f.want([]Token{old, group, newer})(f.Tokens(ctx))
	f.want(true)(f.Banned(ctx, "c", "key"))
	f.want(false)(f.Banned(ctx, "a", "key"))
}

func testNodes(f fixture) {
	ctx := f.Context()
	node := Node{
		Name: "web", TokenID: "a", Session: "s", LastSeen: noon, ForgetAfter: time.Minute, Key: "k", Awaited: &Awaited{TokenID: "b", Since: noon},
		Reported: status.Condition{State: status.Failed, Reason: "a NUL \x00 and a quote ' from the node"}, Homes: map[string]Home{"/home": {UUID: "u"}},
	}
	f.edit(func(q Queries) error {
		return errors.Join(q.PutNode(ctx, &Node{Name: "web"}), q.PutNode(ctx, &node), q.PutBoot(ctx, "web", &Boot{ID: "1"}))
	})
	f.want(&node)(f.another().Node(ctx, "web"))
	f.want([]Node{node})(f.Nodes(ctx, "", 10))

	f.edit(func(q Queries) error { return q.DeleteNode(ctx, "web") })
	f.want((*Node)(nil))(f.Node(ctx, "web"))
	f.want([]Boot(nil))(f.Boots(ctx, "web"))
}

func testBoots(f fixture) {
	ctx := f.Context()
	var want []Boot
	for i := range KeptBoots + 3 {
		boot := Boot{ID: fmt.Sprint(i)}
		f.edit(func(q Queries) error {
			return errors.Join(q.PutBoot(ctx, "web", &boot), q.PutBoot(ctx, "other", &Boot{ID: "x"}))
		})
		boot.BootedAt = noon
		f.edit(func(q Queries) error { return q.PutBoot(ctx, "web", &boot) })
		want = append([]Boot{boot}, want...)
	}
	f.want(want[:KeptBoots])(f.Boots(ctx, "web"))
	f.want(&Boot{ID: "x"})(f.Boot(ctx, "other", "x"))
}

func testLeases(f fixture) {
	ctx := f.Context()
	f.edit(func(q Queries) error {
		return errors.Join(
			q.RenewLease(ctx, "live", "live:1", -time.Hour), q.RenewLease(ctx, "live", "live:1", time.Hour),
			q.RenewLease(ctx, "silent", "silent:1", -time.Second),
			q.RenewLease(ctx, "ended", "ended:1", time.Hour), q.EndLease(ctx, "ended"),
			q.PutNode(ctx, &Node{Name: "held", Replica: "live", Session: "s", ForgetAfter: time.Hour}),
			q.PutNode(ctx, &Node{Name: "orphan", Replica: "silent", ForgetAfter: time.Hour}),
			q.PutNode(ctx, &Node{Name: "named"}),
		)
	})
	f.want([]string{"live:1"})(f.LiveAddresses(ctx))
	f.want([]Holding{{Session: "s", Node: "held"}})(f.Holdings(ctx, "live"))
	held, err := f.Node(ctx, "held")
	if f.check(err); !held.Lease.Live || held.Lease.Address != "live:1" || time.Since(held.Lease.SeenAt).Abs() > time.Hour {
		f.Errorf("the lease is %+v", held.Lease)
	}
	absent, err := f.AbsentMembers(ctx)
	if f.check(err); len(absent) != 1 || absent[0].Name != "orphan" || absent[0].Lease.Live {
		f.Errorf("absent: %+v", absent)
	}
	f.edit(func(q Queries) error { return q.EndAllLeases(ctx) })
	f.want([]string(nil))(f.LiveAddresses(ctx))
}

func testPrune(f fixture) {
	ctx := f.Context()
	inUse, fresh := Token{ID: "in use", ExpiresAt: noon}, Token{ID: "valid", ExpiresAt: noon.Add(2 * time.Hour)}
	awaited := Token{ID: "awaited", Kind: NodeToken, ExpiresAt: noon}
	f.edit(func(q Queries) error {
		return errors.Join(q.PutToken(ctx, &awaited), q.PutToken(ctx, &inUse), q.PutToken(ctx, &fresh), q.PutToken(ctx, &Token{ID: "dead", ExpiresAt: noon}),
			q.Ban(ctx, "dead", "k"), q.Ban(ctx, "valid", "k"), q.PutNode(ctx, &Node{Name: "web", TokenID: "in use"}), q.Prune(ctx, noon.Add(time.Hour)))
	})
	f.want([]Token{awaited, inUse, fresh})(f.Tokens(ctx))
	f.want(false)(f.Banned(ctx, "dead", "k"))
	f.want(true)(f.Banned(ctx, "valid", "k"))
}

func testRollback(f fixture) {
	refusal := errors.New("no")
	err := f.Edit(f.Context(), "web", Volatile, func(q Queries) error { return errors.Join(q.PutNode(f.Context(), &Node{Name: "web"}), refusal) })
	f.want(true)(errors.Is(err, refusal), nil)
	f.want((*Node)(nil))(f.Node(f.Context(), "web"))
}

func testFailedWrite(f fixture) {
	ctx := f.Context()
	err := f.Edit(ctx, "web", Volatile, func(q Queries) error {
		return errors.Join(q.PutNode(ctx, &Node{Name: "web"}), q.exec(ctx, `INSERT INTO bans (token_id, node_key) VALUES ('t', NULL)`))
	})
	if err == nil || !strings.Contains(err.Error(), "node_key") {
		f.Errorf("got %v", err)
	}
	f.want((*Node)(nil))(f.Node(ctx, "web"))
	f.edit(func(q Queries) error { return q.PutNode(ctx, &Node{Name: "next"}) })
}

func testCancelledEdit(f fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	err := f.Edit(ctx, "web", Volatile, func(q Queries) error {
		f.check(q.PutNode(ctx, &Node{Name: "web"}))
		f.want(&Node{Name: "web"})(q.Node(ctx, "web"))
		cancel()
		return ctx.Err()
	})
	f.want(true)(errors.Is(err, context.Canceled), nil)
	f.check(f.another().Edit(f.Context(), "web", Volatile, func(q Queries) error {
		f.want((*Node)(nil))(q.Node(f.Context(), "web"))
		return nil
	}))
}

func testManyWritesOfOneVariable(f fixture) {
	const count = 2*maxPipelined + 1
	f.edit(func(q Queries) (err error) {
		var key string
		for i := range count {
			key = strconv.Itoa(i)
			err = errors.Join(err, q.exec(f.Context(), `INSERT INTO bans (token_id, node_key) VALUES ('t', $1)`, &key))
		}
		return err
	})
	f.want(int64(count))(f.number(f.Context(), `SELECT COUNT(DISTINCT node_key) FROM bans`))
}

func testEditsTakeTurns(f fixture) {
	ctx, stores := f.Context(), []*Store{f.Store, f.another()}
	var edits errgroup.Group
	edits.SetLimit(6)
	for i := range 40 {
		edits.Go(func() error {
			return stores[i%2].Edit(ctx, "web", Volatile, func(q Queries) error {
				node, err := q.Node(ctx, "web")
				if node == nil {
					node = &Node{Name: "web"}
				}
				node.TokenSerial++
				return errors.Join(err, q.PutNode(ctx, node))
			})
		})
	}
	f.check(edits.Wait())
	f.want(&Node{Name: "web", TokenSerial: 40})(f.Node(ctx, "web"))
}

func testNewerSchema(f fixture) {
	f.edit(func(q Queries) error {
		return q.exec(f.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, TRUE)`)
	})
	if _, err := f.open(); err == nil || !strings.Contains(err.Error(), "upgrade landfall-controller") {
		f.Errorf("got %v", err)
	}
}

func testBackupColumns(f fixture) {
	query := `SELECT m.name || '.' || c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'`
	if f.postgres {
		query = `SELECT table_name || '.' || column_name FROM information_schema.columns WHERE table_schema = 'public'`
	}
	columns, err := list(f.Context(), f.Queries, scanString, query)
	columns = slices.DeleteFunc(columns, func(c string) bool { return strings.HasPrefix(c, "goose_") || strings.HasPrefix(c, "sqlite_") })
	var saved []string
	for _, t := range tables() {
		for _, column := range t.layout().columns {
			saved = append(saved, t.name+"."+column)
		}
	}
	f.want(slices.Sorted(slices.Values(columns)))(slices.Sorted(slices.Values(saved)), err)
}
