package store

import (
	"context"
	"time"
)

// Config is a configuration that the controller holds, for a node or a group.
type Config struct {
	Text   string    `json:"text"`
	Digest string    `json:"digest"`
	SetBy  string    `json:"set_by"`
	SetAt  time.Time `json:"set_at"`
}

// Delivery is the configuration that a node last took.
type Delivery struct {
	// Sources is as from ConfigSources, and Digest is of the text that was made from them.
	Sources string `json:"sources"`
	Digest  string `json:"digest"`
}

// ConfigSources names what a node's configuration is made from, by the digests of its group's
// and its own. With one or none, that is also the digest of what the node is sent.
func ConfigSources(group, own string) string { return group + own }

// ConfigSources is of the configuration that the node is due.
func (n *Node) ConfigSources() string { return ConfigSources(n.GroupConfig, n.OwnConfig) }

// withConfigs joins the nodes n to what they are due, and dueConfigs gives the group's digest and the node's own.
const (
	withConfigs = ` LEFT JOIN configs c ON c.node = n.name LEFT JOIN tokens t ON t.id = n.token_id
		LEFT JOIN group_configs g ON t.kind = 'group' AND g.name = t.name LEFT JOIN turns u ON u.node = n.name AND u.group_name = g.name `
	dueConfigs = ` COALESCE(CASE WHEN u.node IS NULL THEN g.digest ELSE g.next_digest END, ''), COALESCE(c.digest, '') `
)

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
