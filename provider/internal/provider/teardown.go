package provider

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// Terraform destroys a node's landfall_config and its landfall_ready in either order, and
// tells neither of the other. So a configuration that goes first is kept in the nodeRun,
// and the drain serves it again. Where the plan shows that a drain follows, the controller
// also keeps it meanwhile, for the next run if this one is cut short.

// drainFollowsKey says, in a plan's private state, that the same plan drains the node.
const drainFollowsKey = "drain_follows"

// mayHaveTeardown errs towards yes, which only puts off the clearing.
func mayHaveTeardown(content string) bool { return strings.Contains(content, "teardown") }

func (c *controller) config(ctx context.Context, name string) (config registry.ConfigInfo, err error) {
	err = c.do(ctx, func(client *api.Client) error {
		config, err = client.Config(ctx, name)
		return err
	})
	return config, err
}

// withdrawConfig clears a node's configuration, now or after its drain.
func (c *controller) withdrawConfig(ctx context.Context, name string, drainFollows bool, diags *diag.Diagnostics) {
	run := c.run(name)
	run.Lock()
	defer run.Unlock()
	if run.configSet {
		return // by the resource that takes this one's place
	}
	config, err := c.config(ctx, name)
	switch {
	case gone(err):
		return
	case err != nil:
		diags.AddError("Cannot clear the configuration of node "+name, err.Error())
		return
	case !run.drainOver.Load() && mayHaveTeardown(config.Text):
		if run.teardown = config.Text; drainFollows {
			return
		}
	}
	c.clearConfig(ctx, name, diags)
}

// clearConfig is called with the nodeRun locked.
func (c *controller) clearConfig(ctx context.Context, name string, diags *diag.Diagnostics) {
	err := c.do(ctx, func(client *api.Client) error { return client.ClearConfig(ctx, name) })
	if err == nil {
		// The node must have dropped the teardown before it is asked to drain.
		_, err = c.nodeAfter(ctx, name, reconnectWithin, inTransit)
	}
	if err != nil && !gone(err) {
		diags.AddError("Cannot clear the configuration of node "+name, err.Error())
	}
}

// lendTeardown serves again what this run has cleared. It is called with the nodeRun locked.
func (c *controller) lendTeardown(ctx context.Context, name string) error {
	text := c.run(name).teardown
	if text == "" {
		return nil
	}
	err := c.do(ctx, func(client *api.Client) error {
		_, err := client.SetConfig(ctx, name, text)
		return err
	})
	if err == nil {
		_, err = c.nodeAfter(ctx, name, reconnectWithin, inTransit)
	}
	// A node that does not allow a configuration never had this one.
	if err != nil && !gone(err) && tunnel.CodeOf(err) != tunnel.CodeNotAllowed {
		return fmt.Errorf("cannot serve its teardown: %w", err)
	}
	return nil
}
