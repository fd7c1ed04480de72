package registry

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// keepExpired is how long a dead token is still listed, and named as expired.
const keepExpired = 30 * 24 * time.Hour

// Forget removes a node and revokes its credentials. It asks nothing of the
// machine, whose tunnel is dropped by the next upkeep of whichever replica has it.
func (ad *Admission) Forget(ctx context.Context, who, name string) error {
	if !ValidName(name) {
		return noSuchNode(name)
	}
	err := ad.editNode(ctx, name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node != nil {
			return ad.forget(ctx, q, node)
		}
		// A member that was forgotten for its absence still has its name bound to its key.
		voucher, err := q.Voucher(ctx, name)
		if voucher == nil || !voucher.ReleasedAt.IsZero() {
			return cmp.Or(err, noSuchNode(name))
		}
		return ad.forget(ctx, q, &store.Node{Name: name, Group: strings.TrimSuffix(name, "-"+voucher.InstanceID), Key: voucher.Key})
	})
	if err == nil {
		ad.audit(who, "forget", "node", name)
		retry.Wake(ad.upkeepNow)
	}
	return err
}

func (ad *Admission) forget(ctx context.Context, q store.Queries, node *store.Node) error {
	if _, err := revokeAmong(ctx, q, store.NodeToken, node.Name, func(store.Token) bool { return true }); err != nil {
		return err
	}
	if node.Group != "" {
		if err := q.ReleaseVouchers(ctx, node.Key, ad.now()); err != nil {
			return err
		}
		// Against every token of the group, since the machine may have seen several.
		tokens, err := q.TokensFor(ctx, store.GroupToken, node.Group)
		if err != nil {
			return err
		}
		for _, token := range tokens {
			if err := q.Ban(ctx, token.ID, node.Key); err != nil {
				return err
			}
		}
	}
	if node.Applicant != nil {
		if err := q.Ban(ctx, node.Applicant.TokenID, node.Applicant.Key); err != nil {
			return err
		}
	}
	if err := q.Notify(ctx, node.Replica); err != nil {
		return err
	}
	return q.DeleteNode(ctx, node.Name)
}

// Release is Forget for whoever made one node token. If a newer token has claimed the
// name meanwhile, it only revokes the older, and reports that the node was not forgotten.
func (ad *Admission) Release(ctx context.Context, who, name, tokenID string) (forgotten bool, err error) {
	if err := checkTokenID(tokenID); err != nil {
		return false, err
	}
	err = ad.editExisting(ctx, name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		tokens, err := q.TokensFor(ctx, store.NodeToken, name)
		if err != nil {
			return err
		}
		// Newest first. A token that is not listed has been pruned, and is older than all.
		own, newer := slices.IndexFunc(tokens, func(t store.Token) bool { return t.ID == tokenID }), tokens
		if own >= 0 {
			newer = tokens[:own]
		}
		if forgotten = !slices.ContainsFunc(newer, func(t store.Token) bool { return ad.tokens.inForce(&t) }); forgotten {
			return ad.forget(ctx, q, node)
		}
		if own < 0 {
			return nil
		}
		return ad.tokens.revoke(ctx, q, node, &tokens[own])
	})
	if tunnel.CodeOf(err) == CodeNotFound {
		return true, nil
	}
	if err == nil {
		ad.audit(who, "release", "node", name, "token_id", tokenID, "forgotten", forgotten)
		retry.Wake(ad.upkeepNow)
	}
	return forgotten, err
}

// sweep forgets the nodes of groups that have stayed away, and what nothing needs.
func (ad *Admission) sweep(ctx context.Context) error {
	// Well inside the lease, which is not renewed meanwhile. The rest can wait.
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	overdue := func(node *store.Node) bool {
		return node != nil && node.ForgetAfter > 0 && node.Awaited == nil && !ad.connected(node) && ad.now().Sub(lastSeen(node)) > node.ForgetAfter
	}
	absent, err := ad.store.AbsentMembers(ctx)
	if err != nil {
		return err
	}
	for _, candidate := range absent {
		if !overdue(&candidate) {
			continue
		}
		err := ad.editNode(ctx, candidate.Name, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
			if !overdue(node) {
				return nil
			}
			ad.audit("the controller", "forget", "node", node.Name, "absent_for", node.ForgetAfter)
			return q.DeleteNode(ctx, node.Name)
		})
		if err != nil {
			return err
		}
	}
	return ad.edit(ctx, "prune", func(ctx context.Context, q store.Queries) error { return q.Prune(ctx, ad.now().Add(-keepExpired)) })
}
