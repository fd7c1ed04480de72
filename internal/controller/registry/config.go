package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// Configs keeps the configuration that the controller holds for nodes and groups, rolls it out
// and delivers it.
type Configs struct {
	*replica
	// turns bounds the deliveries that use the database at a time, since a group's come all at once.
	turns chan struct{}
}

// ConfigInfo is the configuration that the controller holds for a node.
type ConfigInfo struct {
	// Text is left out for a token that may not change it.
	Text string `json:"text,omitempty"`
	// Digest is the SHA-256 of Text, in hex.
	Digest string    `json:"digest"`
	SetBy  string    `json:"set_by"`
	SetAt  time.Time `json:"set_at"`
	// Warnings are given only by Set.
	Warnings []string `json:"warnings,omitempty"`
}

// checkConfig returns the warnings about a text, or its errors as one.
func checkConfig(name, text string) (warnings []string, err error) {
	found := map[string][]string{}
	for _, finding := range userdata.CheckControllerConfig(name, []byte(text)) {
		found[finding.Severity] = append(found[finding.Severity], finding.Text())
	}
	if errs := found[userdata.Error]; len(errs) > 0 {
		return nil, tunnel.Problemf(tunnel.CodeInvalid, "%s", strings.Join(errs, "; "))
	}
	return found[userdata.Warning], nil
}

func newConfig(who, text string, now time.Time) (config store.Config, warnings []string, err error) {
	if strings.TrimSpace(text) == "" {
		return config, nil, tunnel.Problemf(tunnel.CodeInvalid, "the configuration is empty; `landfall-controller config clear` removes one")
	}
	warnings, err = checkConfig("config", text)
	return store.Config{Text: text, Digest: configDigest(text), SetBy: who, SetAt: now}, warnings, err
}

// configDigest is as a node's status gives it.
func configDigest(text string) string {
	if text == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Set checks a configuration and stores it. The node gets it from whichever
// replica holds its tunnel, now or later.
func (cs *Configs) Set(ctx context.Context, who, name string, text []byte) (ConfigInfo, error) {
	config, warnings, err := newConfig(who, string(text), cs.now())
	if err != nil {
		return ConfigInfo{}, err
	}
	err = cs.editConfig(ctx, name, func(ctx context.Context, q store.Queries, node *store.Node) error {
		fromGroup, err := groupConfigOf(ctx, q, node)
		if err == nil {
			_, err = mergeConfigs(fromGroup.Text, config.Text)
		}
		if err != nil {
			return err
		}
		// Of a machine that has yet to connect, or is off, allow may be different.
		if node.Awaited == nil && cs.connected(node) {
			if err := tunnel.Permit(node.Allow, tunnel.OpConfig); err != nil {
				return err
			}
		}
		return q.PutConfig(ctx, name, config)
	})
	if err != nil {
		return ConfigInfo{}, err
	}
	cs.audit(who, "config set", "node", name, "digest", config.Digest)
	info := describeConfig(config)
	info.Warnings = warnings
	return info, nil
}

// Clear removes a node's configuration, if it has one.
func (cs *Configs) Clear(ctx context.Context, who, name string) error {
	err := cs.editConfig(ctx, name, func(ctx context.Context, q store.Queries, _ *store.Node) error { return q.DeleteConfig(ctx, name) })
	if err == nil {
		cs.audit(who, "config clear", "node", name)
	}
	return err
}

func (cs *Configs) editConfig(ctx context.Context, name string, change func(context.Context, store.Queries, *store.Node) error) error {
	defer retry.Wake(cs.upkeepNow)
	return cs.editExisting(ctx, name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if err := change(ctx, q, node); err != nil {
			return err
		}
		node.ConfigRefusal = nil
		if err := q.PutNode(ctx, node); err != nil {
			return err
		}
		return q.Notify(ctx, node.Replica)
	})
}

// Get returns a node's configuration.
func (cs *Configs) Get(ctx context.Context, name string) (ConfigInfo, error) {
	if _, err := cs.find(ctx, name); err != nil {
		return ConfigInfo{}, err
	}
	config, err := ownConfig(ctx, cs.store.Queries, name)
	if err == nil && config.Digest == "" {
		err = tunnel.Problemf(CodeNotFound, "the controller holds no configuration for %s", name)
	}
	return describeConfig(config), err
}

// ownConfig returns a zero Config if the node has none.
func ownConfig(ctx context.Context, q store.Queries, name string) (store.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	config, err := q.Config(ctx, name)
	if config == nil {
		return store.Config{}, err
	}
	return *config, nil
}

// groupConfigOf returns the part of a node's configuration that it is due from its group.
func groupConfigOf(ctx context.Context, q store.Queries, node *store.Node) (store.Config, error) {
	if node.GroupConfig == "" {
		return store.Config{}, nil
	}
	g, err := q.Group(ctx, node.Group)
	switch {
	case err != nil || g.Good.Digest == node.GroupConfig:
		return g.Good, err
	case g.Rollout != nil && g.Rollout.Config.Digest == node.GroupConfig:
		return g.Rollout.Config, nil
	}
	return store.Config{}, errOvertaken
}

func describeConfig(c store.Config) ConfigInfo {
	return ConfigInfo{Text: c.Text, Digest: c.Digest, SetBy: c.SetBy, SetAt: c.SetAt}
}

// withConfig returns the state of a connected node. What the node says of an earlier
// configuration must not pass for an answer about the current one.
func withConfig(node *store.Node) status.Condition {
	allowed := slices.Contains(node.Allow, tunnel.AllowConfig)
	state := node.Reported.State
	if node.Config == node.ReportedConfig || state == status.Draining || state == status.Drained || (!allowed && node.Config == "") {
		return node.Reported
	}
	c := status.Condition{State: status.Failed, Since: node.ConnectedAt, Code: CodeConfigRefused}
	if node.ConfigSetAt.After(c.Since) {
		c.Since = node.ConfigSetAt
	}
	switch refusal := node.ConfigRefusal; {
	case !allowed && node.GroupConfig != "":
		c.Reason = "its group has a configuration, which the node does not allow; add \"config\" to landfall.controller.allow in the members' user-data, or run `landfall-controller config clear --group " + node.Group + "`"
	case !allowed:
		c.Reason = "the controller holds a configuration for the node, which does not allow it; add \"config\" to landfall.controller.allow in its user-data, or run `landfall-controller config clear " + node.Name + "`"
	case refusal != nil && refusal.Sources == node.ConfigSources():
		c.Since, c.Reason = refusal.At, "the node refused its new configuration: "+refusal.Reason
	default:
		c.State, c.Code, c.Reason = status.Starting, CodeConfigPending, "waiting for the node to take its new configuration"
	}
	c.Reason += "; without that it is " + lastReport(node)
	return c
}
