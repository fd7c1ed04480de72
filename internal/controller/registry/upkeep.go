package registry

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	// upkeepsPerSweep comes to a minute, by when every node that is alive has found
	// a controller that has come back.
	upkeepsPerSweep = 30
	// keepExpired is how long a dead token is still listed, and named as expired.
	keepExpired = 30 * 24 * time.Hour
)

func (r *Registry) upkeepLoop(ctx context.Context) {
	ticker := time.NewTicker(r.options.Upkeep)
	defer ticker.Stop()
	for healthyTicks := 0; ; {
		select {
		case <-ticker.C:
			healthyTicks++
		case <-r.upkeepNow:
		case <-ctx.Done():
			return
		}
		err := r.upkeep(ctx)
		r.sendNotices()
		// Nodes are not forgotten for an absence that was the controller's own.
		if err != nil {
			healthyTicks = 0
		} else if healthyTicks >= upkeepsPerSweep {
			healthyTicks = 0
			if err := r.sweep(ctx); err != nil && ctx.Err() == nil {
				r.log.Warn("cannot clear away old nodes and tokens", "error", err)
			}
		}
	}
}

// upkeep renews the lease, and takes in what others have changed.
func (r *Registry) upkeep(ctx context.Context) error {
	// The lease vouches for what the database says of this replica's nodes, so it is
	// not renewed before their reports are there.
	if !r.Healthy() {
		if err := r.save(ctx); err != nil {
			return err
		}
	}
	var (
		addresses []string
		revision  int64
		records   []authority.Record
	)
	err := r.edit(ctx, r.id, func(ctx context.Context, q store.Queries) (err error) {
		if err = q.RenewLease(ctx, r.id, r.options.Advertise, lease); err != nil {
			return err
		}
		if addresses, err = q.LiveAddresses(ctx); err != nil {
			return err
		}
		if records, err = q.Authorities(ctx); err != nil {
			return err
		}
		revision, err = q.Revision(ctx, r.id)
		return err
	})
	if err == nil {
		err = r.useAuthority(records)
	}
	if err == nil {
		err = r.notifyLeftReplicas(ctx)
	}
	if err == nil {
		err = r.checkTunnels(ctx, revision)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	r.setHealth(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.rescan = true
		return err
	}
	if !slices.Equal(r.announced, addresses) {
		r.announced, r.noticesDue = addresses, time.Time{}
	}
	retry.Wake(r.flushNow)
	return nil
}

// notifyLeftReplicas lets replicas drop the tunnels that nodes have given up for this one.
func (r *Registry) notifyLeftReplicas(ctx context.Context) error {
	r.mu.Lock()
	left := maps.Clone(r.left)
	r.mu.Unlock()
	for replica, moves := range left {
		// One at a time, or two replicas could each hold the row that the other needs.
		if err := r.edit(ctx, replica, func(ctx context.Context, q store.Queries) error { return q.Notify(ctx, replica) }); err != nil {
			return err
		}
		r.mu.Lock()
		r.left[replica] -= moves
		maps.DeleteFunc(r.left, func(_ string, moves int) bool { return moves == 0 })
		r.mu.Unlock()
	}
	return nil
}

// checkTunnels brings the tunnels and the database into agreement. That reads a row for
// each, so it is done only after a Notify.
func (r *Registry) checkTunnels(ctx context.Context, revision int64) error {
	r.mu.Lock()
	if !r.rescan && revision == r.revision {
		r.mu.Unlock()
		return nil
	}
	// Taken first: each of these was in the database before it is read.
	held := make(map[*session]bool, len(r.sessions))
	for _, s := range r.sessions {
		if s.live {
			held[s] = true
		}
	}
	// The change may concern one that is still being admitted.
	r.rescan = len(held) < len(r.sessions)
	r.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	holdings, err := r.store.Holdings(ctx, r.id)
	if err != nil {
		return err
	}
	r.revision = revision
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reconcile(held, holdings)
	return nil
}

// reconcile is called with the lock held.
func (r *Registry) reconcile(held map[*session]bool, holdings []store.Holding) {
	for _, holding := range holdings {
		if s := r.sessions[holding.Session]; s != nil {
			delete(held, s)
			s.config.wanted = holding.Config
			r.offerConfig(s)
			continue
		}
		orphan := &session{id: holding.Session, grant: authority.Grant{Node: holding.Node}}
		r.unsaved[orphan] = update{closed: true, heard: r.now()}
	}
	for s := range held {
		if s.live && !s.dropped {
			s.dropped = true
			r.workers.Go(func() {
				// The node asks again at once, and the refusal then says exactly why.
				s.disconnect(tunnel.Problemf(tunnel.CodeSessionEnded, "the node was forgotten or replaced, or its token was revoked"))
			})
		}
	}
}

// sweep forgets the nodes of groups that have stayed away, and what nothing needs.
func (r *Registry) sweep(ctx context.Context) error {
	// Well inside the lease, which is not renewed meanwhile. The rest can wait.
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	overdue := func(node *store.Node) bool {
		return node != nil && node.ForgetAfter > 0 && node.Awaited == nil && !r.connected(node) && r.now().Sub(lastSeen(node)) > node.ForgetAfter
	}
	absent, err := r.store.AbsentMembers(ctx)
	if err != nil {
		return err
	}
	for _, candidate := range absent {
		if !overdue(&candidate) {
			continue
		}
		err := r.editNode(ctx, candidate.Name, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
			if !overdue(node) {
				return nil
			}
			r.audit("the controller", "forget", "node", node.Name, "absent_for", node.ForgetAfter)
			return q.DeleteNode(ctx, node.Name)
		})
		if err != nil {
			return err
		}
	}
	return r.edit(ctx, "prune", func(ctx context.Context, q store.Queries) error { return q.Prune(ctx, r.now().Add(-keepExpired)) })
}
