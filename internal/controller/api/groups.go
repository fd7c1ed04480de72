package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

func getGroupConfig(c call) error {
	config, err := c.registry.Configs.GetForGroup(c.Context(), c.PathValue("group"))
	if !c.token.Allows(tunnel.AllowConfig) {
		config.Text = "" // it may hold secrets
	}
	return c.answer(config, err)
}

func setGroupConfig(c call) error {
	force, err := c.flag("force")
	if err != nil {
		return err
	}
	return c.answer(c.registry.Configs.SetForGroup(c.Context(), c.who, c.PathValue("group"), c.body, force))
}

func clearGroupConfig(c call) error {
	return c.done(c.registry.Configs.ClearForGroup(c.Context(), c.who, c.PathValue("group")))
}

func revertGroupConfig(c call) error {
	return c.done(c.registry.Configs.RevertForGroup(c.Context(), c.who, c.PathValue("group")))
}

func getRollout(c call) error {
	return c.answer(c.registry.Configs.Rollout(c.Context(), c.PathValue("group")))
}

func groupPath(group, rest string) string { return "/v1/groups/" + url.PathEscape(group) + rest }

// SetGroupConfig begins to roll out steps, checks and teardown to a group, or with force
// gives them to all members at once. The text of a halted rollout lets that go on.
func (c *Client) SetGroupConfig(ctx context.Context, group, text string, force bool) (config registry.GroupConfigInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodPut, groupPath(group, fmt.Sprintf("/config?force=%t", force)), yamlText(text), &config)
	return config, err
}

// GroupConfig returns what SetGroupConfig last gave a group, and the state of its rollout.
func (c *Client) GroupConfig(ctx context.Context, group string) (config registry.GroupConfigInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, groupPath(group, "/config"), nil, &config)
	return config, err
}

// ClearGroupConfig removes a group's configuration from all members at once.
func (c *Client) ClearGroupConfig(ctx context.Context, group string) error {
	return c.call(ctx, answerTimeout, http.MethodDelete, groupPath(group, "/config"), nil, nil)
}

// RevertGroupConfig puts back the configuration that a group had before the last SetGroupConfig.
func (c *Client) RevertGroupConfig(ctx context.Context, group string) error {
	return c.call(ctx, answerTimeout, http.MethodPost, groupPath(group, "/revert"), nil, nil)
}

// Rollout says which of a group's members has which configuration.
func (c *Client) Rollout(ctx context.Context, group string) (rollout registry.RolloutInfo, err error) {
	err = c.call(ctx, answerTimeout, http.MethodGet, groupPath(group, "/rollout"), nil, &rollout)
	return rollout, err
}
