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

// Configs keeps the configuration that the controller holds for nodes, and delivers it.
type Configs struct{ *replica }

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

// Set checks a configuration and stores it. The node gets it from whichever
// replica holds its tunnel, now or later.
func (cs *Configs) Set(ctx context.Context, who, name string, text []byte) (ConfigInfo, error) {
	if strings.TrimSpace(string(text)) == "" {
		return ConfigInfo{}, tunnel.Problemf(tunnel.CodeInvalid, "the configuration is empty; `landfall-controller config clear` removes one")
	}
	found := map[string][]string{}
	for _, finding := range userdata.CheckControllerConfig("config", text) {
		found[finding.Severity] = append(found[finding.Severity], finding.Text())
	}
	if errs := found[userdata.Error]; len(errs) > 0 {
		return ConfigInfo{}, tunnel.Problemf(tunnel.CodeInvalid, "%s", strings.Join(errs, "; "))
	}
	sum := sha256.Sum256(text)
	config := store.Config{Text: string(text), Digest: hex.EncodeToString(sum[:]), SetBy: who, SetAt: cs.now()}
	err := cs.editConfig(ctx, name, func(ctx context.Context, q store.Queries, node *store.Node) error {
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
	info.Warnings = found[userdata.Warning]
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
	config, err := cs.storedConfig(ctx, name)
	if err == nil && config.Digest == "" {
		err = tunnel.Problemf(CodeNotFound, "the controller holds no configuration for %s", name)
	}
	return describeConfig(config), err
}

// storedConfig returns a zero Config if the node has none.
func (cs *Configs) storedConfig(ctx context.Context, name string) (store.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	config, err := cs.store.Config(ctx, name)
	if config == nil {
		return store.Config{}, err
	}
	return *config, nil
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
	case !allowed:
		c.Reason = "the controller holds a configuration for the node, which does not allow it; add \"config\" to landfall.controller.allow in its user-data, or run `landfall-controller config clear " + node.Name + "`"
	case refusal != nil && refusal.Digest == node.Config:
		c.Since, c.Reason = refusal.At, "the node refused its new configuration: "+refusal.Reason
	default:
		c.State, c.Code, c.Reason = status.Starting, CodeConfigPending, "waiting for the node to take its new configuration"
	}
	c.Reason += "; without that it is " + lastReport(node)
	return c
}
