package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func (c call) secretID() store.SecretID {
	if group := c.PathValue("group"); group != "" {
		return store.SecretID{Kind: store.GroupToken, Owner: group, Name: c.PathValue("secret")}
	}
	return store.SecretID{Kind: store.NodeToken, Owner: c.PathValue("name"), Name: c.PathValue("secret")}
}

func listSecrets(c call) error { return c.answer(c.registry.Secrets.List(c.Context(), c.token.Scope)) }

func getSecret(c call) error { return c.answer(c.registry.Secrets.Get(c.Context(), c.secretID())) }

func setSecret(c call) error {
	var spec registry.SecretSpec
	if c.decode(&spec) != nil {
		// The decoder's own words may quote the value.
		return tunnel.Problemf(tunnel.CodeInvalid, `the request's body must be JSON with "value" in base64, or "generate": true, and perhaps keep_value, any_member and force`)
	}
	return c.answer(c.registry.Secrets.Set(c.Context(), c.who, c.secretID(), spec))
}

func deleteSecret(c call) error {
	force, err := c.flag("force")
	if err != nil {
		return err
	}
	return c.done(c.registry.Secrets.Delete(c.Context(), c.who, c.secretID(), force))
}

func (c *Client) callSecret(ctx context.Context, method string, id store.SecretID, query string, body, result any) error {
	// Checked here too, since a name such as ".." would lead to another route.
	if err := registry.CheckSecretID(id); err != nil {
		return err
	}
	path := nodePath
	if id.Kind == store.GroupToken {
		path = groupPath
	}
	return c.call(ctx, answerTimeout, method, path(id.Owner, "/secrets/"+url.PathEscape(id.Name)+query), body, result)
}

// Secrets describes all the secrets.
func (c *Client) Secrets(ctx context.Context) (secrets []registry.SecretInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, "/v1/secrets", nil, &secrets)
	return secrets, err
}

// Secret describes one secret.
func (c *Client) Secret(ctx context.Context, id store.SecretID) (secret registry.SecretInfo, err error) {
	err = c.callSecret(ctx, http.MethodGet, id, "", nil, &secret)
	return secret, err
}

// SetSecret adds or replaces a secret.
func (c *Client) SetSecret(ctx context.Context, id store.SecretID, spec registry.SecretSpec) (secret registry.SecretInfo, err error) {
	err = c.callSecret(ctx, http.MethodPut, id, "", spec, &secret)
	return secret, err
}

// DeleteSecret removes a secret. One that a volume has used needs force.
func (c *Client) DeleteSecret(ctx context.Context, id store.SecretID, force bool) error {
	return c.callSecret(ctx, http.MethodDelete, id, fmt.Sprintf("?force=%t", force), nil, nil)
}
