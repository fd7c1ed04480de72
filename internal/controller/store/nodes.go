package store

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
)

// KeptBoots is how many boots of a node are remembered.
const KeptBoots = 10

// Node is a name, and the machine that holds it. The fields that are not columns
// are kept as JSON, whose version is the schema's.
type Node struct {
	Name string `json:"-"`
	// TokenID is the token that the machine joined with.
	TokenID string `json:"-"`
	// Session is the node's latest tunnel. Only it may report for the node.
	Session string `json:"-"`
	// Replica holds that tunnel, and is empty once it has closed.
	Replica     string        `json:"-"`
	LastSeen    time.Time     `json:"-"`
	ForgetAfter time.Duration `json:"-"`
	// Lease is Replica's. It is read with the node, and never written with it.
	Lease Lease `json:"-"`
	// Config is the digest of the text that the node is due, since ConfigSetAt. It is made of those
	// with the digests GroupConfig and OwnConfig. Until a merged text has been Delivered, Config is
	// a value that no text has. These and Turn are also only read.
	Config      string    `json:"-"`
	ConfigSetAt time.Time `json:"-"`
	GroupConfig string    `json:"-"`
	OwnConfig   string    `json:"-"`
	Turn        Turn      `json:"-"`

	Group string `json:"group,omitempty"`
	// Key is the fingerprint of the machine's key.
	Key         string `json:"key,omitempty"`
	TokenSerial int64  `json:"token_serial,omitempty"`
	// Awaited is set while a token newer than the machine's waits to be used.
	Awaited *Awaited `json:"awaited,omitempty"`

	InstanceID   string           `json:"instance_id,omitempty"`
	BootID       string           `json:"boot_id,omitempty"`
	AgentVersion string           `json:"agent_version,omitempty"`
	Allow        []string         `json:"allow,omitempty"`
	ConnectedAt  time.Time        `json:"connected_at,omitzero"`
	Reported     status.Condition `json:"reported,omitzero"`
	Goodbye      bool             `json:"goodbye,omitempty"`
	Addresses    []string         `json:"addresses,omitempty"`
	// Warnings are the first few of the node's own.
	Warnings []status.Warning `json:"warnings,omitempty"`
	// BeforeDrain is what it reported before it was draining, as it is during any shutdown.
	BeforeDrain status.Condition `json:"before_drain,omitzero"`
	// StatusDigest is of the status in the boot with BootID.
	StatusDigest string `json:"status_digest,omitempty"`

	// CA is the fingerprint that the machine trusts. Empty means the first CA's.
	CA string `json:"ca,omitempty"`

	// ReportedConfig is the digest of the configuration that Reported answers for.
	ReportedConfig string         `json:"reported_config,omitempty"`
	ConfigRefusal  *ConfigRefusal `json:"config_refusal,omitempty"`
	Delivered      Delivery       `json:"delivered,omitzero"`
	// Drain is the latest that was asked for.
	Drain *Drain `json:"drain,omitempty"`
	// Applicant waits for an operator to readmit it.
	Applicant *Applicant `json:"applicant,omitempty"`

	// Refusal is the last time that a machine was turned away from this name.
	Refusal *Incident `json:"refusal,omitempty"`
	// Homes is keyed by mount point.
	Homes map[string]Home `json:"homes,omitempty"`
}

// Lease is a replica's claim to be alive.
type Lease struct {
	Address string
	SeenAt  time.Time
	Live    bool
}

// Awaited is a token that has been made and not yet used.
type Awaited struct {
	TokenID   string    `json:"token_id"`
	Since     time.Time `json:"since"`
	ExpiresAt time.Time `json:"expires_at"`
	Revoked   bool      `json:"revoked,omitempty"`
}

// Incident is something that happened, and why.
type Incident struct {
	At     time.Time `json:"at"`
	Code   string    `json:"code"`
	Reason string    `json:"reason"`
}

// ConfigRefusal is why a node did not take a configuration.
type ConfigRefusal struct {
	// Sources is as from ConfigSources.
	Sources string    `json:"digest"`
	At      time.Time `json:"at"`
	Reason  string    `json:"reason"`
}

// Drain is a drain that a node has accepted.
type Drain struct {
	ID string `json:"id"`
	// Session is the tunnel on which it was asked for.
	Session   string    `json:"session"`
	StartedAt time.Time `json:"started_at"`
	Deadline  time.Time `json:"deadline"`
	// Ended is set once the node has said how it went: well, unless there is a Failure.
	Ended   bool      `json:"ended,omitempty"`
	Failure *Incident `json:"failure,omitempty"`
}

// Applicant is a machine that won a name after the backup that was restored.
type Applicant struct {
	Key        string    `json:"key"`
	TokenID    string    `json:"token_id"`
	InstanceID string    `json:"instance_id"`
	Since      time.Time `json:"since"`
}

// Home is the filesystem last seen at a home's mount point.
type Home struct {
	UUID string `json:"uuid"`
	// Former is the one that it replaced at ChangedAt.
	Former    string    `json:"former,omitempty"`
	ChangedAt time.Time `json:"changed_at,omitzero"`
}

// Boot is one run of a machine, from power on.
type Boot struct {
	ID string `json:"id"`
	// BootedAt, like the times in Status, is by the node's clock.
	BootedAt time.Time `json:"booted_at,omitzero"`
	// ReadyAfterMS is the first time from power-on to ready that a Status gave.
	ReadyAfterMS int64 `json:"ready_after_ms,omitempty"`
	// Events are by the controller's clock, oldest first.
	Events []status.Condition `json:"events"`
	Status status.Status      `json:"status"`
}

const nodesWithLeases = ` FROM nodes n LEFT JOIN replicas r ON r.id = n.replica ` + withConfigs

func (q Queries) selectNodes(ctx context.Context, clause string, args ...any) ([]Node, error) {
	return list(ctx, q, scanNode, `SELECT n.name, n.token_id, n.session, n.replica, n.last_seen, n.forget_after_ms, n.record,`+dueConfigs+`,
		COALESCE(c.set_at, 0), COALESCE(g.changed_at, 0), COALESCE(u.began_at, 0), COALESCE(u.passed, FALSE),
		COALESCE(r.address, ''), COALESCE(r.seen_at, 0), COALESCE(r.expires_at, 0) > `+q.now+nodesWithLeases+clause, args...)
}

func scanNode(columns row, n *Node) error {
	var lastSeen, forgetAfter, leaseSeen, ownSet, groupSet, turnBegan int64
	var record []byte
	if err := columns.Scan(&n.Name, &n.TokenID, &n.Session, &n.Replica, &lastSeen, &forgetAfter, &record, &n.GroupConfig, &n.OwnConfig,
		&ownSet, &groupSet, &turnBegan, &n.Turn.Passed, &n.Lease.Address, &leaseSeen, &n.Lease.Live); err != nil {
		return err
	}
	n.LastSeen, n.ForgetAfter, n.Lease.SeenAt = fromMillis(lastSeen), time.Duration(forgetAfter)*time.Millisecond, fromMillis(leaseSeen)
	n.ConfigSetAt, n.Turn.BeganAt = fromMillis(max(ownSet, groupSet, turnBegan)), fromMillis(turnBegan)
	if err := json.Unmarshal(record, n); err != nil {
		return fmt.Errorf("the record of node %s is damaged: %w", n.Name, err)
	}
	if n.Config = n.ConfigSources(); n.Config == n.Delivered.Sources {
		n.Config = n.Delivered.Digest
	}
	return nil
}

// Node returns nil if there is none of this name.
func (q Queries) Node(ctx context.Context, name string) (*Node, error) {
	return only(q.selectNodes(ctx, `WHERE n.name = $1`, name))
}

// Nodes returns the first so many nodes after a name, in the database's order of names.
func (q Queries) Nodes(ctx context.Context, after string, limit int) ([]Node, error) {
	return q.selectNodes(ctx, `WHERE n.name > $1 ORDER BY n.name LIMIT $2`, after, limit)
}

// AbsentMembers returns the nodes of groups that no live replica holds.
func (q Queries) AbsentMembers(ctx context.Context) ([]Node, error) {
	return q.selectNodes(ctx, `WHERE n.forget_after_ms > 0 AND COALESCE(r.expires_at, 0) <= `+q.now)
}

// PutNode adds or replaces a node.
func (q Queries) PutNode(ctx context.Context, n *Node) error {
	record, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return q.exec(ctx, `INSERT INTO nodes (name, token_id, session, replica, last_seen, forget_after_ms, record) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (name) DO UPDATE SET token_id = excluded.token_id, session = excluded.session, replica = excluded.replica,
			last_seen = excluded.last_seen, forget_after_ms = excluded.forget_after_ms, record = excluded.record`,
		n.Name, n.TokenID, n.Session, n.Replica, toMillis(n.LastSeen), n.ForgetAfter.Milliseconds(), string(record))
}

// DeleteNode deletes a node, its boots, its configuration and its turn.
func (q Queries) DeleteNode(ctx context.Context, name string) error {
	if err := q.exec(ctx, `DELETE FROM boots WHERE node = $1`, name); err != nil {
		return err
	}
	if err := q.exec(ctx, `DELETE FROM turns WHERE node = $1`, name); err != nil {
		return err
	}
	if err := q.DeleteConfig(ctx, name); err != nil {
		return err
	}
	return q.exec(ctx, `DELETE FROM nodes WHERE name = $1`, name)
}

func scanBoot(columns row, boot *Boot) error {
	var record []byte
	if err := columns.Scan(&record); err != nil {
		return err
	}
	return json.Unmarshal(record, boot)
}

// Boot returns nil if the node has had no such boot.
func (q Queries) Boot(ctx context.Context, node, id string) (*Boot, error) {
	return only(list(ctx, q, scanBoot, `SELECT record FROM boots WHERE node = $1 AND id = $2`, node, id))
}

// Boots returns a node's boots, latest first.
func (q Queries) Boots(ctx context.Context, node string) ([]Boot, error) {
	return list(ctx, q, scanBoot, `SELECT record FROM boots WHERE node = $1 ORDER BY serial DESC`, node)
}

// PutBoot replaces a boot, or adds it and drops those beyond KeptBoots.
func (q Queries) PutBoot(ctx context.Context, node string, boot *Boot) error {
	record, err := json.Marshal(boot)
	if err != nil {
		return err
	}
	updated, err := q.number(ctx, `UPDATE boots SET record = $1 WHERE node = $2 AND id = $3 RETURNING 1`, string(record), node, boot.ID)
	if err != nil || updated > 0 {
		return err
	}
	const latest = `(SELECT COALESCE(MAX(serial), 0) FROM boots WHERE node = $1)`
	if err := q.exec(ctx, `INSERT INTO boots (node, id, serial, record) VALUES ($1, $2, `+latest+` + 1, $3)`, node, boot.ID, string(record)); err != nil {
		return err
	}
	return q.exec(ctx, `DELETE FROM boots WHERE node = $1 AND serial <= `+latest+` - $2`, node, KeptBoots)
}
