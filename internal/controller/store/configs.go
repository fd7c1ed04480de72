package store

import (
	"context"
	"time"
)

// Config is the configuration that the controller holds for a node.
type Config struct {
	Text, Digest, SetBy string
	SetAt               time.Time
}

// Config returns nil if the node has none.
func (q Queries) Config(ctx context.Context, node string) (*Config, error) {
	scan := func(columns row, c *Config) error {
		var at int64
		err := columns.Scan(&c.Text, &c.Digest, &c.SetBy, &at)
		c.SetAt = fromMillis(at)
		return err
	}
	return only(list(ctx, q, scan, `SELECT content, digest, set_by, set_at FROM configs WHERE node = $1`, node))
}

// PutConfig adds or replaces a node's configuration.
func (q Queries) PutConfig(ctx context.Context, node string, c Config) error {
	return q.exec(ctx, `INSERT INTO configs (node, content, digest, set_by, set_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (node)
		DO UPDATE SET content = excluded.content, digest = excluded.digest, set_by = excluded.set_by, set_at = excluded.set_at`,
		node, c.Text, c.Digest, c.SetBy, toMillis(c.SetAt))
}

// DeleteConfig deletes a node's configuration, if it has one.
func (q Queries) DeleteConfig(ctx context.Context, node string) error {
	return q.exec(ctx, `DELETE FROM configs WHERE node = $1`, node)
}
