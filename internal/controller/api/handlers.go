package api

import (
	"net/http"
	"strconv"
	"strings"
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
	// Nodes and Allow are as in a registry.Scope.
	Nodes string   `json:"nodes,omitempty"`
	Allow []string `json:"allow,omitzero"`
	// Cloud and Account are as in a registry.TokenSpec.
	Cloud   string `json:"cloud,omitempty"`
	Account string `json:"account,omitempty"`
}

type releaseRequest struct {
	TokenID string `json:"token_id"`
}

type releaseAnswer struct {
	Forgotten bool `json:"forgotten"`
}

type retireRequest struct {
	Force bool `json:"force,omitempty"`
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

func listNodes(c call) error {
	values := c.URL.Query()
	query := registry.Query{Scope: c.token.Scope, Names: strings.Join(values["name"], ","), States: values["state"], Group: values.Get("group"), After: values.Get("after")}
	if text := values.Get("limit"); text != "" {
		if query.Limit, _ = strconv.Atoi(text); query.Limit <= 0 {
			return tunnel.Problemf(tunnel.CodeInvalid, "limit is %q, which is not a positive number", text)
		}
	}
	return c.answer(c.registry.Nodes.List(c.Context(), query))
}

func (c call) answerNode(node registry.Detail, err error) error {
	node.Status = c.token.Redact(node.Status)
	return c.answer(node, err)
}

func getNode(c call) error {
	return c.answerNode(c.registry.Nodes.Get(c.Context(), c.PathValue("name")))
}

func listBoots(c call) error {
	boots, err := c.registry.Nodes.Boots(c.Context(), c.PathValue("name"))
	for i := range boots {
		boots[i].Status = c.token.Redact(boots[i].Status)
	}
	return c.answer(boots, err)
}

func waitForNode(c call) error {
	timeout, err := parseDuration("timeout", c.URL.Query().Get("timeout"), defaultWait)
	if err != nil {
		return err
	}
	return c.answerNode(c.registry.Nodes.Wait(c.Context(), c.PathValue("name"), timeout))
}

func forgetNode(c call) error {
	ifExists, err := c.flag("if_exists")
	if err != nil {
		return err
	}
	if err = c.registry.Admission.Forget(c.Context(), c.who, c.PathValue("name")); ifExists && tunnel.CodeOf(err) == registry.CodeNotFound {
		err = nil
	}
	return c.done(err)
}

func releaseNode(c call) error {
	var body releaseRequest
	if err := c.decode(&body); err != nil {
		return err
	}
	forgotten, err := c.registry.Admission.Release(c.Context(), c.who, c.PathValue("name"), body.TokenID)
	return c.answer(releaseAnswer{Forgotten: forgotten}, err)
}

func readmitNode(c call) error {
	return c.done(c.registry.Admission.Readmit(c.Context(), c.who, c.PathValue("name")))
}

func getConfig(c call) error {
	config, err := c.registry.Configs.Get(c.Context(), c.PathValue("name"))
	if !c.token.Allows(tunnel.AllowConfig) {
		config.Text = "" // it may hold secrets
	}
	return c.answer(config, err)
}

func setConfig(c call) error {
	return c.answer(c.registry.Configs.Set(c.Context(), c.who, c.PathValue("name"), c.body))
}

func clearConfig(c call) error {
	return c.done(c.registry.Configs.Clear(c.Context(), c.who, c.PathValue("name")))
}

func getCA(c call) error { return c.answer(c.registry.Authorities.Status(c.Context())) }

func rotateCA(c call) error { return c.answer(c.registry.Authorities.Rotate(c.Context(), c.who)) }

func retireCA(c call) error {
	var body retireRequest
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.answer(c.registry.Authorities.Retire(c.Context(), c.who, body.Force))
}

func getBackup(c call) error {
	c.ResponseWriter.Header().Set("Content-Type", "application/gzip")
	body := &flushingWriter{to: c.ResponseWriter}
	if err := c.registry.Backup(c.Context(), c.who, body); !body.begun {
		return err
	}
	return nil // one that has no end is refused by its reader
}

func getToken(c call) error { return c.answer(c.registry.Tokens.Get(c.Context(), c.PathValue("id"))) }

func listTokens(c call) error { return c.answer(c.registry.Tokens.List(c.Context())) }

func revokeToken(c call) error {
	return c.done(c.registry.Tokens.Revoke(c.Context(), c.who, c.PathValue("id")))
}

func createToken(c call) error {
	var body TokenRequest
	err := c.decode(&body)
	if err != nil {
		return err
	}
	spec := registry.TokenSpec{Kind: body.Kind, Name: body.Name, IdempotencyKey: body.IdempotencyKey, Cloud: body.Cloud, Account: body.Account}
	spec.Scope = registry.Scope{ReadOnly: body.ReadOnly, Nodes: body.Nodes, Allow: body.Allow}
	if spec.TTL, err = parseDuration("ttl", body.TTL, 0); err != nil {
		return err
	}
	if spec.ForgetAfter, err = parseDuration("forget_after", body.ForgetAfter, 0); err != nil {
		return err
	}
	token, created, err := c.registry.Tokens.Create(c.Context(), c.who, spec)
	if created {
		return c.reply(http.StatusCreated, token)
	}
	return c.answer(token, err)
}
