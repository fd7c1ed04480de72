package api

import (
	"net/http"
	"strconv"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const defaultWait = time.Minute

// TokenRequest is the body of POST /v1/tokens. Durations are like "90m".
type TokenRequest struct {
	Kind           string `json:"kind"`
	Name           string `json:"name,omitempty"`
	TTL            string `json:"ttl,omitempty"`
	ForgetAfter    string `json:"forget_after,omitempty"`
	ReadOnly       bool   `json:"read_only,omitempty"`
	IdempotencyKey string `json:"idempotency_key,omitempty"`
}

func parseDuration(field, text string, otherwise time.Duration) (time.Duration, error) {
	if text == "" {
		return otherwise, nil
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, tunnel.Problemf(tunnel.CodeInvalid, "%s is %q, which is not a positive duration such as 90s or 12h", field, text)
	}
	return d, nil
}

func (c call) flag(name string) (bool, error) {
	text := c.URL.Query().Get(name)
	set, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		return false, tunnel.Problemf(tunnel.CodeInvalid, "%s is %q, which is neither true nor false", name, text)
	}
	return set, nil
}

func listNodes(c call) error { return c.answer(c.registry.Nodes(c.Context())) }

func getNode(c call) error { return c.answer(c.registry.Node(c.Context(), c.PathValue("name"))) }

func listBoots(c call) error { return c.answer(c.registry.Boots(c.Context(), c.PathValue("name"))) }

func waitForNode(c call) error {
	timeout, err := parseDuration("timeout", c.URL.Query().Get("timeout"), defaultWait)
	if err != nil {
		return err
	}
	return c.answer(c.registry.Wait(c.Context(), c.PathValue("name"), timeout))
}

func forgetNode(c call) error {
	ifExists, err := c.flag("if_exists")
	if err != nil {
		return err
	}
	if err = c.registry.Forget(c.Context(), c.who, c.PathValue("name")); ifExists && tunnel.CodeOf(err) == registry.CodeNotFound {
		err = nil
	}
	return c.done(err)
}

func listTokens(c call) error { return c.answer(c.registry.Tokens(c.Context())) }

func revokeToken(c call) error {
	return c.done(c.registry.RevokeToken(c.Context(), c.who, c.PathValue("id")))
}

func createToken(c call) error {
	var body TokenRequest
	err := c.decode(&body)
	if err != nil {
		return err
	}
	spec := registry.TokenSpec{Kind: body.Kind, Name: body.Name, ReadOnly: body.ReadOnly, IdempotencyKey: body.IdempotencyKey}
	if spec.TTL, err = parseDuration("ttl", body.TTL, 0); err != nil {
		return err
	}
	if spec.ForgetAfter, err = parseDuration("forget_after", body.ForgetAfter, 0); err != nil {
		return err
	}
	token, created, err := c.registry.CreateToken(c.Context(), c.who, spec)
	if created {
		return c.reply(http.StatusCreated, token)
	}
	return c.answer(token, err)
}
