package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/retry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/tunnel"
	"github.com/landfall-agent/landfall/internal/userdata"
)

// ConfigInfo is the configuration that the controller holds for a node.
type ConfigInfo struct {
	// Text is left out for a token that may not change it.
	Text string `json:"text,omitempty"`
	// Digest is the SHA-256 of Text, in hex.
	Digest string    `json:"digest"`
	SetBy  string    `json:"set_by"`
	SetAt  time.Time `json:"set_at"`
	// Warnings are given only by SetConfig.
	Warnings []string `json:"warnings,omitempty"`
}

// SetConfig checks a configuration and stores it. The node gets it from whichever
// replica holds its tunnel, now or later.
func (r *Registry) SetConfig(ctx context.Context, who, name string, text []byte) (ConfigInfo, error) {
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
	config := store.Config{Text: string(text), Digest: hex.EncodeToString(sum[:]), SetBy: who, SetAt: r.now()}
	err := r.editConfig(ctx, name, func(ctx context.Context, q store.Queries, node *store.Node) error {
		// Of a machine that has yet to connect, or is off, allow may be different.
		if node.Awaited == nil && r.connected(node) {
			if err := tunnel.Permit(node.Allow, tunnel.OpConfig); err != nil {
				return err
			}
		}
		return q.PutConfig(ctx, name, config)
	})
	if err != nil {
		return ConfigInfo{}, err
	}
	r.audit(who, "config set", "node", name, "digest", config.Digest)
	info := describeConfig(config)
	info.Warnings = found[userdata.Warning]
	return info, nil
}

// ClearConfig removes a node's configuration, if it has one.
func (r *Registry) ClearConfig(ctx context.Context, who, name string) error {
	err := r.editConfig(ctx, name, func(ctx context.Context, q store.Queries, _ *store.Node) error { return q.DeleteConfig(ctx, name) })
	if err == nil {
		r.audit(who, "config clear", "node", name)
	}
	return err
}

func (r *Registry) editConfig(ctx context.Context, name string, change func(context.Context, store.Queries, *store.Node) error) error {
	defer retry.Wake(r.upkeepNow)
	return r.editExisting(ctx, name, store.Durable, func(ctx context.Context, q store.Queries, node *store.Node) error {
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

// Config returns a node's configuration.
func (r *Registry) Config(ctx context.Context, name string) (ConfigInfo, error) {
	if _, err := r.find(ctx, name); err != nil {
		return ConfigInfo{}, err
	}
	config, err := r.storedConfig(ctx, name)
	if err == nil && config.Digest == "" {
		err = tunnel.Problemf(CodeNotFound, "the controller holds no configuration for %s", name)
	}
	return describeConfig(config), err
}

// storedConfig returns a zero Config if the node has none.
func (r *Registry) storedConfig(ctx context.Context, name string) (store.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	config, err := r.store.Config(ctx, name)
	if config == nil {
		return store.Config{}, err
	}
	return *config, nil
}

func describeConfig(c store.Config) ConfigInfo {
	return ConfigInfo{Text: c.Text, Digest: c.Digest, SetBy: c.SetBy, SetAt: c.SetAt}
}

// delivery is how a session stands with its node's configuration. Each string is a
// digest, and empty for no configuration.
type delivery struct {
	allowed, running bool
	wanted, reported string
	// taken is what the node last accepted on this tunnel. Its status may lag behind.
	taken *string
}

func (d delivery) due() bool {
	if d.taken != nil {
		return *d.taken != d.wanted
	}
	return d.reported != d.wanted
}

func (r *Registry) configReported(s *session, digest string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.config.reported != digest {
		s.config.reported = digest
		r.offerConfig(s)
	}
}

// offerConfig starts a delivery if one is due. It is called with the lock held.
func (r *Registry) offerConfig(s *session) {
	d := &s.config
	if !s.live || !d.allowed || d.running || !d.due() {
		return
	}
	wanted := d.wanted
	d.running = r.spawn(func(ctx context.Context) {
		config, err := r.storedConfig(ctx, s.grant.Node)
		if err == nil {
			err = r.deliverConfig(ctx, s, config)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if d.running = false; err == nil {
			d.taken = &config.Digest
		} else {
			time.AfterFunc(15*r.options.Upkeep, func() {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.offerConfig(s)
			})
		}
		if d.wanted != wanted {
			r.offerConfig(s)
		}
	})
}

// deliverConfig records the node's refusal, or that there is none any more.
func (r *Registry) deliverConfig(ctx context.Context, s *session, config store.Config) error {
	conn, err := s.mux.Open()
	if err != nil {
		return err
	}
	opening, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	if err = ask(opening, conn, tunnel.Request{Op: tunnel.OpConfig, Who: config.SetBy, Config: []byte(config.Text)}); err == nil {
		err = Collect(ctx, conn, io.Discard)
	}
	if code := tunnel.CodeOf(err); err != nil && (code == "" || code == tunnel.CodeNotConnected || code == tunnel.CodeMoving) {
		return err
	}
	recordErr := r.editNode(ctx, s.grant.Node, store.Volatile, func(ctx context.Context, q store.Queries, node *store.Node) error {
		if node == nil || node.Session != s.id {
			return nil
		}
		earlier := node.ConfigRefusal
		if node.ConfigRefusal = nil; err != nil {
			node.ConfigRefusal = &store.ConfigRefusal{Digest: config.Digest, At: r.now(), Reason: tunnel.Clip(err.Error(), 1000)}
			if earlier != nil && earlier.Digest == config.Digest {
				node.ConfigRefusal.At = earlier.At
			}
		}
		return q.PutNode(ctx, node)
	})
	if recordErr != nil && ctx.Err() == nil {
		r.log.Warn("cannot record what a node said of its configuration", "node", s.grant.Node, "error", recordErr)
	}
	return err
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
