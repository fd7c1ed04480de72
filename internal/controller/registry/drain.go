package registry

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// DrainGrace is how long past its timeout a node may take to say how a drain ended:
// the agent's own five seconds, and one for the way back.
const DrainGrace = 6 * time.Second

// DrainInfo says how a node's latest drain stands.
type DrainInfo struct {
	// State is running, drained or failed.
	State     status.State `json:"state"`
	StartedAt time.Time    `json:"started_at"`
	// Deadline is when it has stopped running at the latest.
	Deadline time.Time       `json:"deadline"`
	Problem  *tunnel.Problem `json:"problem,omitempty"`
}

// StartDrain returns once the node has accepted a drain. How that ends goes in the
// database, so it depends on no request, proxy or replica staying up.
func (r *Relay) StartDrain(ctx context.Context, who, name string, timeout time.Duration, force bool) (DrainInfo, error) {
	limit := timeout + DrainGrace
	drain := store.Drain{ID: rand.Text(), StartedAt: r.now(), Deadline: r.now().Add(limit)}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := r.Open(ctx, name, tunnel.Request{Op: tunnel.OpDrain, Who: who, TimeoutMS: max(timeout.Milliseconds(), 1), Force: force})
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = timedOut(name, tunnel.OpDrain, limit)
		}
		return DrainInfo{}, err
	}
	// The drain is under way even if the caller has gone.
	err = r.editExisting(context.WithoutCancel(ctx), name, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		drain.Session, node.Drain = node.Session, &drain
		return q.PutNode(ctx, node)
	})
	followed := err == nil && r.spawn(func(ctx context.Context) { r.followDrain(ctx, name, drain, conn) })
	if !followed {
		_ = conn.Close()
	}
	return DrainInfo{State: status.Running, StartedAt: drain.StartedAt, Deadline: drain.Deadline}, err
}

func (r *Relay) followDrain(ctx context.Context, name string, drain store.Drain, conn net.Conn) {
	limited, cancel := context.WithTimeout(ctx, drain.Deadline.Sub(r.now()))
	defer cancel()
	failure := tunnel.AsProblem(Collect(limited, conn, io.Discard), tunnel.CodeFailed)
	if failure != nil && failure.Code == tunnel.CodeNotConnected {
		return // the node goes on draining, and its status will tell
	}
	err := r.editNode(ctx, name, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil || node.Drain == nil || node.Drain.ID != drain.ID || node.Drain.Ended {
			return nil
		}
		if node.Drain.Ended = true; failure != nil {
			node.Drain.Failure = &store.Incident{At: r.now(), Code: storable(failure.Code), Reason: tunnel.Clip(failure.Reason, 4000)}
		}
		return q.PutNode(ctx, node)
	})
	if err != nil && ctx.Err() == nil {
		r.log.Warn("cannot record how a drain ended", "node", name, "error", err)
	}
}

// AwaitDrain returns a node's latest drain once it has ended, or as it stands when
// the time is up.
func (r *Relay) AwaitDrain(ctx context.Context, name string, timeout time.Duration) (info DrainInfo, err error) {
	err = r.poll(ctx, name, timeout, func() (bool, error) {
		node, err := r.findCurrent(ctx, name)
		if err != nil {
			return true, err
		}
		if node.Drain == nil {
			return true, tunnel.Problemf(CodeNotFound, "%s has not been asked to drain", name)
		}
		info = describeDrain(node, r.connected(node), r.now())
		return info.State != status.Running, nil
	})
	return info, err
}

func describeDrain(node *store.Node, connected bool, now time.Time) DrainInfo {
	drain := node.Drain
	info := DrainInfo{State: status.Failed, StartedAt: drain.StartedAt, Deadline: drain.Deadline}
	// With no answer from the node, its status decides: but only one that is certain to
	// be from after the drain began.
	reconnected, late := connected && node.Session != drain.Session, now.After(drain.Deadline)
	switch state := node.Reported.State; {
	case drain.Failure != nil:
		info.Problem = tunnel.Problemf(drain.Failure.Code, "%s", forOperator(node, drain.Failure.Reason))
	case drain.Ended, state == status.Drained && (reconnected || connected && late):
		info.State = status.Drained
	case reconnected && state != status.Draining:
		info.Problem = tunnel.Problemf(tunnel.CodeFailed, "the tunnel broke during the drain, and %s came back %s", node.Name, forOperator(node, lastReport(node)))
	case late:
		info.Problem = timedOut(node.Name, tunnel.OpDrain, drain.Deadline.Sub(drain.StartedAt))
	default:
		info.State = status.Running
	}
	return info
}
