package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/retry"
)

// groupPrefix begins the ID of a group's landfall_config. No node's name has a slash.
const groupPrefix = "group/"

// plannedRollout makes a rollout that is not complete a change, so that no plan passes over it.
func plannedRollout(group types.String) types.String {
	if group.IsNull() || group.IsUnknown() {
		return group
	}
	return types.StringValue(registry.RolloutComplete)
}

// rollOut reports whether the controller has taken the content, whatever became of its rollout.
func (c *controller) rollOut(ctx context.Context, m *configModel, diags *diag.Diagnostics) bool {
	group := m.Group.ValueString()
	run := c.run(groupPrefix + group)
	run.Lock()
	defer run.Unlock()
	var config registry.GroupConfigInfo
	err := c.do(ctx, func(client *api.Client) (err error) {
		config, err = client.SetGroupConfig(ctx, group, m.Content.ValueString(), false)
		return err
	})
	if err != nil {
		diags.AddError("Cannot set the configuration of group "+group, err.Error())
		return false
	}
	run.configSet = true
	if len(config.Warnings) > 0 {
		diags.AddWarning("The configuration has warnings", strings.Join(config.Warnings, "\n"))
	}
	state, err := c.awaitRollout(ctx, *m)
	if m.Rollout = types.StringValue(state); err != nil {
		diags.AddError("The rollout to group "+group+" is not complete", err.Error())
	}
	return true
}

// awaitRollout logs a rollout's progress until it is complete, and returns its last state.
func (c *controller) awaitRollout(ctx context.Context, m configModel) (state string, _ error) {
	group, timeout := m.Group.ValueString(), duration(m.Timeout)
	pause := retry.Backoff{First: pollEvery / 8, Max: pollEvery}
	var said progress
	for began := time.Now(); ; {
		rollout, err := c.client.Rollout(ctx, group)
		switch {
		case ctx.Err() != nil:
			return registry.RolloutRolling, errors.New("the wait was interrupted; the rollout goes on, and the next apply waits for it")
		case api.Transient(err):
			rollout.Reason = err.Error()
		case err != nil:
			return registry.RolloutRolling, err
		case !m.holds(rollout.Digest):
			return rollout.State, errors.New("the configuration was changed, reverted or cleared at the controller meanwhile; the next apply sets it again")
		case rollout.State == registry.RolloutComplete:
			return rollout.State, nil
		case rollout.Halt != nil:
			return rollout.State, errors.New(explainHalt(rollout.GroupConfigInfo))
		}
		left := timeout - time.Since(began)
		if left <= 0 {
			return registry.RolloutRolling, fmt.Errorf("gave up after %s: %s\n\nThe rollout goes on, and the next apply waits for it", timeout, rollout.Reason)
		}
		said.log(ctx, rollout.Reason, "group "+group+": "+rollout.Reason)
		_ = retry.Sleep(ctx, min(pause.Next(), left)) // the next call sees that ctx has ended
	}
}

func explainHalt(config registry.GroupConfigInfo) string {
	return fmt.Sprintf("It has halted: %s\n\nThe other members, and new ones, keep the last good configuration. Apply a fix or the earlier content, "+
		`or mend the member and apply the same content to go on. "landfall-controller config status --group %s" shows each member.`, config.Halt.Reason, config.Group)
}

// readGroupConfig never takes the resource out of the state, which would leave its id unknown
// to the machines that depend on it. What is gone is set again by an update.
func (c *controller) readGroupConfig(ctx context.Context, m *configModel, diags *diag.Diagnostics) {
	group := m.Group.ValueString()
	var config registry.GroupConfigInfo
	err := c.do(ctx, func(client *api.Client) (err error) {
		if config, err = client.GroupConfig(ctx, group); gone(err) {
			_, err = client.Rollout(ctx, group) // which is gone only if the group is
		}
		return err
	})
	switch {
	case gone(err):
		diags.AddWarning("The configuration of group "+group+" is gone", "The controller does not know the group. The first apply after it has a token again sets the configuration.")
		return
	case err != nil:
		diags.AddError("Cannot read the configuration of group "+group, err.Error())
		return
	case config.Halt != nil:
		diags.AddWarning("The rollout to group "+group+" is not complete", explainHalt(config))
	}
	if m.Rollout = types.StringValue(config.State); !m.holds(config.Digest) {
		// A read-only token gets no text, which differs from the content just as well.
		m.Content = types.StringValue(config.Text)
	}
}

func (c *controller) clearGroupConfig(ctx context.Context, group string, diags *diag.Diagnostics) {
	run := c.run(groupPrefix + group)
	run.Lock()
	defer run.Unlock()
	if run.configSet {
		return // by the resource that takes this one's place
	}
	if err := c.do(ctx, func(client *api.Client) error { return client.ClearGroupConfig(ctx, group) }); err != nil && !gone(err) {
		diags.AddError("Cannot clear the configuration of group "+group, err.Error())
	}
}
