package registry

import (
	"cmp"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const maxInstanceID = 120

// claim is what a connection has proved, before the node's record is consulted.
type claim struct {
	name string
	// key is the fingerprint of the key that TLS has shown it to hold.
	key     string
	tokenID string
	// token is nil if the proof was a certificate.
	token *store.Token
	// ca signed that certificate.
	ca string
	// proven is what the cloud has signed for this connection, if it was asked.
	proven *vouch.Identity
}

// memberName is the name of a group's machine.
func memberName(group, instanceID, key string) string {
	safe := strings.Map(func(c rune) rune {
		if nameCharacter(c) {
			return c
		}
		return '-'
	}, cmp.Or(instanceID, key[:12]))
	return group + "-" + safe[:min(len(safe), maxInstanceID)]
}

// judge decides whether a claim holds, and whether it makes the machine the new
// holder of the name. node is nil if the name is free.
func judge(c claim, node *store.Node, banned bool, now time.Time) (joins bool, err error) {
	if node != nil && node.Key == c.key && node.TokenID == c.tokenID {
		// A token's expiry limits joining only: this is how a machine that was
		// stopped for a year, or that missed its Welcome, comes back.
		return false, nil
	}
	switch token := c.token; {
	case token == nil && (node == nil || node.Key == ""), banned:
		return false, tunnel.Problemf(tunnel.CodeForgotten, "node %s has been forgotten; it needs a new token", c.name)
	case token == nil:
		return false, replaced(c.name)
	case token.Revoked:
		return false, revoked(token)
	case token.BoundKey != "" && token.BoundKey != c.key:
		return false, tunnel.Problemf(tunnel.CodeTokenUsed, "token %s has been used by another machine; make a new one for this machine", token.ID)
	case token.Kind == store.NodeToken && (token.BoundKey != "" || node == nil || token.Serial < node.TokenSerial):
		return false, replaced(c.name)
	case now.After(token.ExpiresAt):
		return false, expired(token)
	case token.Kind == store.GroupToken && node != nil && (node.Key != c.key || node.Group != token.Name):
		return false, tunnel.Problemf(tunnel.CodeNameTaken, "the name %s belongs to another machine; if that is gone, run `landfall-controller forget %[1]s` at the controller", c.name)
	}
	return true, nil
}

func replaced(name string) error {
	return tunnel.Problemf(tunnel.CodeReplaced, "a machine with a newer token has taken the name %s", name)
}
