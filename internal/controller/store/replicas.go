package store

import (
	"context"
	"time"
)

// RenewLease says that a replica is alive, and will be for so long.
func (q Queries) RenewLease(ctx context.Context, id, address string, lease time.Duration) error {
	return q.exec(ctx, `INSERT INTO replicas (id, address, seen_at, expires_at) VALUES ($1, $2, `+q.now+`, `+q.now+` + $3)
		ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, expires_at = excluded.expires_at`, id, address, lease.Milliseconds())
}

// EndLease says that a replica has stopped.
func (q Queries) EndLease(ctx context.Context, id string) error {
	return q.exec(ctx, `UPDATE replicas SET expires_at = 0 WHERE id = $1`, id)
}

// EndAllLeases says that every replica has stopped.
func (q Queries) EndAllLeases(ctx context.Context) error {
	return q.exec(ctx, `UPDATE replicas SET expires_at = 0`)
}

// LiveAddresses returns where the replicas whose leases hold can be reached.
func (q Queries) LiveAddresses(ctx context.Context) ([]string, error) {
	return list(ctx, q, scanString, `SELECT DISTINCT address FROM replicas WHERE address <> '' AND expires_at > `+q.now+` ORDER BY address`)
}

// Notify tells a replica to look at its Holdings again.
func (q Queries) Notify(ctx context.Context, replica string) error {
	if replica == "" {
		return nil
	}
	return q.exec(ctx, `UPDATE replicas SET revision = revision + 1 WHERE id = $1`, replica)
}

// NotifyAll is Notify for every replica that has not stopped.
func (q Queries) NotifyAll(ctx context.Context) error {
	return q.exec(ctx, `UPDATE replicas SET revision = revision + 1 WHERE expires_at > 0`)
}

// Revision returns a number that each Notify of a replica changes.
func (q Queries) Revision(ctx context.Context, replica string) (int64, error) {
	return q.number(ctx, `SELECT COALESCE(MAX(revision), 0) FROM replicas WHERE id = $1`, replica)
}

// Holding is a tunnel that the database believes a replica to hold.
type Holding struct {
	Session, Node string
	// ConfigSources is of the configuration that the node is due.
	ConfigSources string
}

// Holdings returns the tunnels of one replica.
func (q Queries) Holdings(ctx context.Context, replica string) ([]Holding, error) {
	scan := func(columns row, h *Holding) error {
		var group, own string
		err := columns.Scan(&h.Session, &h.Node, &group, &own)
		h.ConfigSources = ConfigSources(group, own)
		return err
	}
	return list(ctx, q, scan, `SELECT n.session, n.name,`+dueConfigs+`FROM nodes n`+withConfigs+`WHERE n.replica = $1`, replica)
}

// ClaimDuty gives a duty to a replica, unless one whose lease holds has it, and reports whether it has it now.
func (q Queries) ClaimDuty(ctx context.Context, duty, replica string) (bool, error) {
	err := q.exec(ctx, `INSERT INTO duties (name, replica) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET replica = excluded.replica
		WHERE duties.replica NOT IN (SELECT id FROM replicas WHERE expires_at > `+q.now+`)`, duty, replica)
	if err != nil {
		return false, err
	}
	held, err := q.number(ctx, `SELECT COUNT(*) FROM duties WHERE name = $1 AND replica = $2`, duty, replica)
	return held > 0, err
}
