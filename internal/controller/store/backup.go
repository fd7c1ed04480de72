package store

import (
	"cmp"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
)

// A backup is JSON lines in gzip, whose checksum and length show any damage: a
// header, each row of each table, and an end.
const (
	backupFormat  = "landfall-controller-backup"
	backupVersion = 1
)

// ErrNotABackup is for a file that does not even begin as a backup does.
var ErrNotABackup = errors.New("it is not a backup made by `landfall-controller backup`")

// BackupHeader is the first line of a backup.
type BackupHeader struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	// Schema is the last migration that the rows have been through.
	Schema    int64     `json:"schema"`
	CreatedAt time.Time `json:"created_at"`
}

// BackupSummary says what a backup holds.
type BackupSummary struct {
	BackupHeader
	Nodes, Tokens, Secrets int
	// SecretKeyID is of the key that those are sealed with, which is in no backup.
	SecretKeyID string
}

type backupLine struct {
	Table string                     `json:"table,omitempty"`
	Row   map[string]json.RawMessage `json:"row,omitempty"`
	End   bool                       `json:"end,omitempty"`
}

// table lists columns by their type, which is the same in both databases.
type table struct{ name, texts, numbers, flags string }

func tables() []table {
	return []table{
		{"authority", "certificate private_key secret", "id", ""},
		{"tokens", "id kind name secret_hash request_hash bound_key created_by ca scope_nodes scope_allow cloud account", "serial forget_after_ms created_at expires_at", "read_only revoked"},
		{"bans", "token_id node_key", "", ""},
		{"replicas", "id address", "seen_at expires_at revision", ""},
		{"nodes", "name token_id session replica record", "last_seen forget_after_ms", ""},
		{"boots", "node id record", "serial", ""},
		{"configs", "node digest set_by content", "set_at", ""},
		{"group_configs", "name digest next_digest record", "changed_at", "rolling"},
		{"turns", "node group_name", "began_at", "passed"},
		{"alarms", "node group_name state", "", ""},
		{"alerts", "body", "serial created_at", ""},
		{"duties", "name replica", "", ""},
		{"secrets", "kind owner name record", "", ""},
		{"sealing", "key_id", "id revision", ""},
		{"vouchers", "name cloud account instance_id node_key", "released_at", ""},
		{"restores", "", "backed_up_at restored_at", ""},
	}
}

// layout is a table's columns, each with a pointer to a value of its type.
type layout struct {
	name    string
	columns []string
	values  []any
}

func (t table) layout() layout {
	l := layout{name: t.name}
	add := func(columns string, value func() any) {
		for column := range strings.FieldsSeq(columns) {
			l.columns, l.values = append(l.columns, column), append(l.values, value())
		}
	}
	add(t.texts, func() any { return new(string) })
	add(t.numbers, func() any { return new(int64) })
	add(t.flags, func() any { return new(bool) })
	return l
}

// Backup writes all the records as they are at one instant. Others go on editing.
func (s *Store) Backup(ctx context.Context, w io.Writer, now time.Time) error {
	options := &sql.TxOptions{ReadOnly: true}
	if s.postgres {
		options.Isolation = sql.LevelRepeatableRead
	}
	tx, err := s.reader.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	packed := gzip.NewWriter(w)
	lines := json.NewEncoder(packed)
	if err := lines.Encode(BackupHeader{Format: backupFormat, Version: backupVersion, Schema: latestSchema(), CreatedAt: now}); err != nil {
		return err
	}
	for _, t := range tables() {
		l := t.layout()
		fields := map[string]any{}
		for i, column := range l.columns {
			fields[column] = l.values[i]
		}
		write := func(r row) error {
			if err := r.Scan(l.values...); err != nil {
				return err
			}
			return lines.Encode(map[string]any{"table": l.name, "row": fields})
		}
		if err := (direct{tx}).query(ctx, write, `SELECT `+strings.Join(l.columns, ", ")+` FROM `+l.name); err != nil {
			return err
		}
	}
	return errors.Join(lines.Encode(backupLine{End: true}), packed.Close())
}

// CheckBackup reads a backup to its end.
func CheckBackup(r io.Reader) (BackupSummary, error) {
	return readBackup(r, func(layout) error { return nil })
}

// FindInBackup reads a backup to its end, and returns one of its secrets, or nil.
func FindInBackup(r io.Reader, id SecretID) (found *Secret, summary BackupSummary, err error) {
	summary, err = readBackup(r, func(row layout) error {
		if row.name != "secrets" || (SecretID{row.text("kind"), row.text("owner"), row.text("name")}) != id {
			return nil
		}
		return json.Unmarshal([]byte(row.text("record")), &found)
	})
	return found, summary, err
}

// text returns what a column of text holds.
func (l layout) text(column string) string {
	return *l.values[slices.Index(l.columns, column)].(*string)
}

// addedSince reports whether a table had no such column, of text, in a schema.
func addedSince(schema int64, table, column string) bool {
	return schema < 3 && table == "tokens" && (column == "cloud" || column == "account")
}

func readBackup(r io.Reader, use func(row layout) error) (summary BackupSummary, err error) {
	unpacked, err := gzip.NewReader(r)
	if err != nil {
		return summary, ErrNotABackup
	}
	lines := json.NewDecoder(unpacked)
	if lines.Decode(&summary.BackupHeader) != nil || summary.Format != backupFormat {
		return summary, fmt.Errorf("%w, or is damaged", ErrNotABackup)
	}
	if summary.Version > backupVersion || summary.Schema > latestSchema() {
		return summary, errors.New("it was made by a later release; upgrade landfall-controller")
	}
	layouts, counts := map[string]layout{}, map[string]int{}
	for _, t := range tables() {
		layouts[t.name] = t.layout()
	}
	for {
		var line backupLine
		if err := lines.Decode(&line); err != nil {
			return summary, damagedBackup(err)
		}
		if line.End {
			break
		}
		row, known := layouts[line.Table]
		if !known {
			return summary, damagedBackup(errors.New("a row is of no table"))
		}
		for i, column := range row.columns {
			if json.Unmarshal(line.Row[column], row.values[i]) != nil && !addedSince(summary.Schema, row.name, column) {
				return summary, damagedBackup(fmt.Errorf("a row of %s has no %s", row.name, column))
			}
		}
		if err := use(row); err != nil {
			return summary, err
		}
		if counts[row.name]++; row.name == "sealing" {
			summary.SecretKeyID = row.text("key_id")
		}
	}
	// Reading on is what makes gzip compare its checksum.
	if _, err := lines.Token(); !errors.Is(err, io.EOF) {
		return summary, damagedBackup(cmp.Or(err, errors.New("more follows its end")))
	}
	if counts["authority"] == 0 {
		return summary, damagedBackup(errors.New("it holds no CA"))
	}
	summary.Nodes, summary.Tokens, summary.Secrets = counts["nodes"], counts["tokens"], counts["secrets"]
	return summary, nil
}

func damagedBackup(cause error) error {
	return fmt.Errorf("it is damaged or cut short (%w); use another copy", cause)
}

// ErrInUse is for a store that Restore will not write in.
var ErrInUse = errors.New("the store holds a CA or records already; restore into a new data directory or an empty database, before `serve` is started on it")

// Restore fills an empty store from a backup: all of it, or nothing.
func (s *Store) Restore(ctx context.Context, r io.Reader, now time.Time) error {
	// The subject keeps a replica that starts meanwhile from making a CA of its own.
	return s.Edit(ctx, AuthoritySubject, Durable, func(q Queries) error {
		inserts := map[string]string{}
		for _, t := range tables() {
			if rows, err := q.number(ctx, `SELECT COUNT(*) FROM `+t.name); err != nil || rows > 0 {
				return cmp.Or(err, ErrInUse)
			}
			inserts[t.name] = t.layout().insert()
		}
		summary, err := readBackup(r, func(row layout) error { return q.exec(ctx, inserts[row.name], row.values...) })
		if err != nil {
			return err
		}
		records, err := q.Authorities(ctx)
		if err == nil {
			_, err = authority.Load(records...)
		}
		if err != nil {
			return err
		}
		// The nodes that were connected count as seen now, so that a group's are not
		// forgotten for the age of the backup.
		if err := q.exec(ctx, `UPDATE replicas SET seen_at = $1, expires_at = 0 WHERE expires_at > 0`, toMillis(now)); err != nil {
			return err
		}
		return q.exec(ctx, `INSERT INTO restores (backed_up_at, restored_at) VALUES ($1, $2)`, toMillis(summary.CreatedAt), toMillis(now))
	})
}

func (l layout) insert() string {
	marks := make([]string, len(l.columns))
	for i := range marks {
		marks[i] = fmt.Sprintf("$%d", i+1)
	}
	return `INSERT INTO ` + l.name + ` (` + strings.Join(l.columns, ", ") + `) VALUES (` + strings.Join(marks, ", ") + `)`
}

// LostInRestore reports whether anything that happened between two times may be
// missing from the records, for having come between a backup and its restore.
func (q Queries) LostInRestore(ctx context.Context, from, to time.Time) (bool, error) {
	gaps, err := q.number(ctx, `SELECT COUNT(*) FROM restores WHERE backed_up_at <= $1 AND restored_at >= $2`, toMillis(to), toMillis(from))
	return gaps > 0, err
}
