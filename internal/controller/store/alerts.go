package store

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/internal/status"
)

// Alarm is a node that the webhook was last told is in trouble.
type Alarm struct {
	Node, Group string
	State       status.State
}

// Alarms returns them all.
func (q Queries) Alarms(ctx context.Context) ([]Alarm, error) {
	scan := func(columns row, a *Alarm) error { return columns.Scan(&a.Node, &a.Group, &a.State) }
	return list(ctx, q, scan, `SELECT node, group_name, state FROM alarms ORDER BY node`)
}

// PutAlarm adds or replaces a node's alarm.
func (q Queries) PutAlarm(ctx context.Context, a Alarm) error {
	return q.exec(ctx, `INSERT INTO alarms (node, group_name, state) VALUES ($1, $2, $3)
		ON CONFLICT (node) DO UPDATE SET group_name = excluded.group_name, state = excluded.state`, a.Node, a.Group, string(a.State))
}

// DeleteAlarm deletes a node's alarm, if it has one.
func (q Queries) DeleteAlarm(ctx context.Context, node string) error {
	return q.exec(ctx, `DELETE FROM alarms WHERE node = $1`, node)
}

// Alert is a request that the webhook has yet to take.
type Alert struct {
	Serial    int64
	CreatedAt time.Time
	Body      string
}

// QueueAlert adds an alert after all others.
func (q Queries) QueueAlert(ctx context.Context, body string, now time.Time) error {
	return q.exec(ctx, `INSERT INTO alerts (serial, created_at, body) VALUES ((SELECT COALESCE(MAX(serial), 0) + 1 FROM alerts), $1, $2)`, toMillis(now), body)
}

// FirstAlert returns nil if none is queued.
func (q Queries) FirstAlert(ctx context.Context) (*Alert, error) {
	scan := func(columns row, a *Alert) error {
		var at int64
		err := columns.Scan(&a.Serial, &at, &a.Body)
		a.CreatedAt = fromMillis(at)
		return err
	}
	return only(list(ctx, q, scan, `SELECT serial, created_at, body FROM alerts ORDER BY serial LIMIT 1`))
}

// DeleteAlert takes an alert off the queue. The body is compared, since serials start afresh in an empty one.
func (q Queries) DeleteAlert(ctx context.Context, a *Alert) error {
	return q.exec(ctx, `DELETE FROM alerts WHERE serial = $1 AND body = $2`, a.Serial, a.Body)
}
