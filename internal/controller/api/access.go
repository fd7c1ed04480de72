package api

import (
	"context"
	"strings"

	"github.com/landfall-agent/landfall/internal/controller/limit"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// CodeReadOnly is the code of the problem of a change asked for with a read-only token.
const CodeReadOnly = "read_only"

type access int

const (
	// browse is read, and also takes the token as a password. A browser sends that
	// unasked, so it must open nothing else.
	browse access = iota
	read
	write
	// local is for no token, since it gives away the CA's key.
	local
)

type localUserKey struct{}

// WithLocalUser marks a request as made by someone whom the permissions of the
// data directory have let in, and who needs no token.
func WithLocalUser(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, localUserKey{}, name)
}

// caller is who has made a request.
type caller struct {
	who string
	// token is zero for a local user.
	token registry.TokenInfo
}

func (c *call) authenticate(needed access) error {
	if name, ok := c.Context().Value(localUserKey{}).(string); ok {
		c.who = "user " + name
		limit.Identified(c.Context())
		return nil
	}
	var text string
	if scheme, rest, _ := strings.Cut(c.Request.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		text = rest
	} else if needed == browse {
		_, text, _ = c.BasicAuth()
	}
	token, err := c.registry.Tokens.Authenticate(c.Context(), c.RemoteAddr, text)
	if err != nil {
		return err
	}
	c.caller = caller{who: "token " + token.ID + " (" + token.Name + ")", token: token}
	limit.Identified(c.Context())
	return nil
}

// authorize looks at no node, so its answer cannot show which ones exist. name and
// group are empty for a route that has none.
func (c caller) authorize(r route, name, group string) error {
	switch {
	case r.access == local && c.token.ID != "":
		return tunnel.Problemf(tunnel.CodeNotAllowed, "this gives away the CA's key, so no token can do it; run it on the controller's machine, with --data")
	case r.access == write && c.token.ReadOnly:
		return tunnel.Problemf(CodeReadOnly, "token %s is read-only", c.token.ID)
	case !c.token.Limited():
		return nil
	case r.scoped == noScope:
		return tunnel.Problemf(tunnel.CodeNotAllowed, "token %s is limited to some nodes and operations, and this needs one that is not", c.token.ID)
	case name != "" && !c.token.Covers(name):
		return tunnel.Problemf(tunnel.CodeNotAllowed, "token %s is only for the nodes %s", c.token.ID, c.token.Nodes)
	case group != "" && !c.token.CoversGroup(group):
		return tunnel.Problemf(tunnel.CodeNotAllowed, "token %s is only for the nodes %s, and this needs one for all of %s-*", c.token.ID, c.token.Nodes, group)
	case r.scoped == anyScope:
		return nil
	}
	return c.permit(r.scoped)
}

func (c caller) permit(word string) error {
	if c.token.Allows(word) {
		return nil
	}
	return tunnel.Problemf(tunnel.CodeNotAllowed, "token %s does not allow %s; ask for one made with --allow %[2]s", c.token.ID, word)
}
