package store

import (
	"context"
	"encoding/json"
	"time"
)

// Group is the configuration of a group's members. A zero Config is none.
type Group struct {
	Name string `json:"name"`
	// Serial counts the writes, of the group and of its turns.
	Serial int64 `json:"serial"`
	// Good is for every member that a Rollout has not come to. It replaced Previous at ChangedAt.
	Good      Config    `json:"good,omitzero"`
	Previous  Config    `json:"previous,omitzero"`
	ChangedAt time.Time `json:"changed_at,omitzero"`
	Rollout   *Rollout  `json:"rollout,omitempty"`
}

// Rollout is a configuration on its way to a group.
type Rollout struct {
	Config Config `json:"config"`
	// LastBatch is set once no member that could have had a turn was left without one.
	LastBatch bool  `json:"last_batch,omitempty"`
	Halt      *Halt `json:"halt,omitempty"`
}

// Halt is where and why a rollout stopped.
type Halt struct {
	Node string `json:"node"`
	Incident
}

// Turn is a member's part in a rollout. It is zero until the rollout has come to it.
type Turn struct {
	BeganAt time.Time
	// Passed is set once the member has been ready with the new configuration.
	Passed bool
}

// Group returns one with nothing but its name if it has never had a configuration.
func (q Queries) Group(ctx context.Context, name string) (Group, error) {
	group := Group{Name: name}
	record, err := only(list(ctx, q, scanString, `SELECT record FROM group_configs WHERE name = $1`, name))
	if record != nil {
		err = json.Unmarshal([]byte(*record), &group)
	}
	return group, err
}

// PutGroup adds or replaces a group, and advances its Serial.
func (q Queries) PutGroup(ctx context.Context, g *Group) error {
	g.Serial++
	record, err := json.Marshal(g)
	if err != nil {
		return err
	}
	next, rolling := "", false
	if g.Rollout != nil {
		next, rolling = g.Rollout.Config.Digest, g.Rollout.Halt == nil
	}
	return q.exec(ctx, `INSERT INTO group_configs (name, digest, next_digest, changed_at, rolling, record) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (name)
		DO UPDATE SET digest = excluded.digest, next_digest = excluded.next_digest, changed_at = excluded.changed_at, rolling = excluded.rolling, record = excluded.record`,
		g.Name, g.Good.Digest, next, toMillis(g.ChangedAt), rolling, string(record))
}

// GroupsWithRollout names the groups whose rollout is going on, or else those whose rollout has halted.
func (q Queries) GroupsWithRollout(ctx context.Context, rolling bool) ([]string, error) {
	return list(ctx, q, scanString, `SELECT name FROM group_configs WHERE next_digest <> '' AND rolling = $1 ORDER BY name`, rolling)
}

// Members returns the nodes of a group, in the database's order of names.
func (q Queries) Members(ctx context.Context, group string) ([]Node, error) {
	return q.selectNodes(ctx, `WHERE t.kind = 'group' AND t.name = $1 ORDER BY n.name`, group)
}

// PutTurn adds or replaces a member's turn.
func (q Queries) PutTurn(ctx context.Context, group, node string, turn Turn) error {
	return q.exec(ctx, `INSERT INTO turns (node, group_name, began_at, passed) VALUES ($1, $2, $3, $4)
		ON CONFLICT (node, group_name) DO UPDATE SET began_at = excluded.began_at, passed = excluded.passed`, node, group, toMillis(turn.BeganAt), turn.Passed)
}

// DeleteTurns takes every member of a group back to its Good configuration.
func (q Queries) DeleteTurns(ctx context.Context, group string) error {
	return q.exec(ctx, `DELETE FROM turns WHERE group_name = $1`, group)
}
