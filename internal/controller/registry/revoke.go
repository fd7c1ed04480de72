package registry

import (
	"context"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Revoke ends a token. The machine that joined with a node token is cut off;
// those that joined with a group token stay.
func (ts *Tokens) Revoke(ctx context.Context, who, id string) error {
	found, err := ts.findToken(ctx, id)
	if err != nil {
		return err
	}
	err = ts.editNode(ctx, found.Name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		return ts.revoke(ctx, q, node, found)
	})
	if err == nil {
		ts.audit(who, "token revoke", "kind", found.Kind, "name", found.Name, "token_id", id)
		retry.Wake(ts.upkeepNow)
	}
	return err
}

// revoke takes the node of the token's name, which may be nil.
func (ts *Tokens) revoke(ctx context.Context, q store.Queries, node *store.Node, token *store.Token) error {
	tokens, err := revokeAmong(ctx, q, token.Kind, token.Name, func(t store.Token) bool { return t.ID == token.ID })
	if err != nil || token.Kind != store.NodeToken || node == nil {
		return err
	}
	if err := q.Notify(ctx, node.Replica); err != nil {
		return err
	}
	ts.withdraw(node, token, tokens)
	return q.PutNode(ctx, node)
}

// revokeAmong revokes the chosen tokens of a name, and returns all of them, newest first.
func revokeAmong(ctx context.Context, q store.Queries, kind, name string, chosen func(store.Token) bool) ([]store.Token, error) {
	tokens, err := q.TokensFor(ctx, kind, name)
	if err != nil {
		return nil, err
	}
	for i := range tokens {
		if token := &tokens[i]; chosen(*token) && !token.Revoked {
			token.Revoked = true
			if err := q.PutToken(ctx, token); err != nil {
				return nil, err
			}
		}
	}
	return tokens, nil
}

// withdraw takes from a node what a revoked token gave it.
func (ts *Tokens) withdraw(node *store.Node, token *store.Token, all []store.Token) {
	if node.TokenID == token.ID {
		node.LastSeen = lastSeen(node)
		node.Key, node.Session, node.Replica = "", "", ""
		node.Refusal = &store.Incident{At: ts.now(), Code: tunnel.CodeTokenRevoked, Reason: revoked(token).Reason}
	}
	if node.Awaited == nil || node.Awaited.TokenID != token.ID {
		return
	}
	for _, other := range all {
		if !other.Revoked && other.Serial > node.TokenSerial {
			node.Awaited = awaiting(&other)
			return
		}
	}
	if node.Awaited.Revoked = true; node.TokenID != "" {
		node.Awaited = nil
	}
}
