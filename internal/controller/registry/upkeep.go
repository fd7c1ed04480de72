package registry

import (
	"context"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/authority"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
)

const (
	// upkeepsPerSweep comes to a minute, by when every node that is alive has found
	// a controller that has come back.
	upkeepsPerSweep = 30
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
		r.Tunnels.sendNotices()
		// Nodes are not forgotten for an absence that was the controller's own.
		if err != nil {
			healthyTicks = 0
		} else if healthyTicks >= upkeepsPerSweep {
			healthyTicks = 0
			if err := r.Admission.sweep(ctx); err != nil && ctx.Err() == nil {
				r.log.Warn("cannot clear away old nodes and tokens", "error", err)
			}
		}
	}
}

// upkeep renews the lease, and takes in what others have changed.
func (r *Registry) upkeep(ctx context.Context) error {
	// The lease vouches for what the database says of this replica's nodes, so it is
	// not renewed before their reports are there.
	catchingUp := !r.Healthy()
	if catchingUp {
		if err := r.Tunnels.save(ctx); err != nil {
			return err
		}
	}
	var (
		addresses []string
		revision  int64
		records   []authority.Record
		sealing   store.Sealing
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
		if sealing, err = q.Sealing(ctx); err != nil {
			return err
		}
		revision, err = q.Revision(ctx, r.id)
		return err
	})
	if err == nil {
		err = r.Authorities.useAuthority(records)
	}
	if err == nil {
		err = r.Admission.notifyLeftReplicas(ctx)
	}
	if err == nil {
		err = r.Tunnels.checkTunnels(ctx, revision)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	r.endUpkeep(err, catchingUp)
	if err != nil {
		r.Tunnels.scanAgain()
		return err
	}
	r.Tunnels.announce(addresses)
	r.Secrets.noteRevision(sealing.Revision)
	retry.Wake(r.Tunnels.flushNow)
	return nil
}
