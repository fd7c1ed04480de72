package provider

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

type configResource struct{ managed }

type configModel struct {
	ID       types.String `tfsdk:"id"`
	Node     types.String `tfsdk:"node"`
	Group    types.String `tfsdk:"group"`
	Rollout  types.String `tfsdk:"rollout"`
	Content  types.String `tfsdk:"content"`
	Triggers types.Map    `tfsdk:"triggers"`
	Timeout  types.String `tfsdk:"timeout"`
}

// holds reports whether the content is the text with a digest.
func (m configModel) holds(digest string) bool {
	return digest == fmt.Sprintf("%x", sha256.Sum256([]byte(m.Content.ValueString())))
}

func (*configResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_config"
}

func (*configResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	node, group := nameAttribute("The node's name. Give this or `group`."), nameAttribute("The group's name, as in its `landfall_group_token`.")
	node.Required, node.Optional, group.Required, group.Optional = false, true, false, true
	resp.Schema = schema.Schema{
		MarkdownDescription: "Steps, checks and teardown that the controller gives a node, or a group's members, whose `allow` has `config`. They change without a new machine.\n\n" +
			"If the node's machine is connected, an apply waits until it is ready with them. Otherwise it gets them when it connects. " +
			"Destroying it clears them. If the same run drains the node, the teardown runs first.\n\n" +
			"For a group, an apply waits until the rollout is complete, and fails with the reason if it halts. " +
			"Destroying it clears them on all members at once.",
		Attributes: map[string]schema.Attribute{
			"id":    fixedAttribute("The node's name, or `group/NAME`."),
			"node":  node,
			"group": group,
			"rollout": schema.StringAttribute{
				Computed: true, MarkdownDescription: "For a group: `complete`, `rolling` or `halted`. An apply takes up a rollout that is not complete.",
			},
			"content": schema.StringAttribute{
				Required: true, Sensitive: true, MarkdownDescription: "YAML with `landfall.steps`, `landfall.checks` and `landfall.teardown`. An error fails the plan.",
			},
			// Not a replacement: under create_before_destroy that would clear what it had just set.
			"triggers": schema.MapAttribute{
				Optional: true, ElementType: types.StringType,
				MarkdownDescription: "A change sets the content again. Give it the `id` of the `landfall_node`, whose replacement forgets the node and its configuration.",
			},
			"timeout": timeoutAttribute("How long to wait for the node, or for the rollout", defaultTimeout),
		},
	}
}

func (*configResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m configModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !m.Node.IsUnknown() && !m.Group.IsUnknown() && m.Node.IsNull() == m.Group.IsNull() {
		resp.Diagnostics.AddError("Give either node or group", "A landfall_config is for one node or for one group. A member can have a second one of its own.")
	}
	if !m.Content.IsNull() && !m.Content.IsUnknown() {
		findings := userdata.CheckControllerConfig("content", []byte(m.Content.ValueString()))
		resp.Diagnostics.Append(diagnose("configuration", findings, false).Errors()...)
	}
}

func (r *configResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m configModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !m.Group.IsNull() {
		// A failure leaves no state: Terraform would taint it, and the next apply would
		// begin by taking the last good configuration from every member.
		m.ID = types.StringValue(groupPrefix + m.Group.ValueString())
		if r.rollOut(ctx, &m, &resp.Diagnostics); !resp.Diagnostics.HasError() {
			resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		}
	} else if m.ID, m.Rollout = m.Node, types.StringNull(); r.set(ctx, m, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *configResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m configModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	var taken bool
	if m.Group.IsNull() {
		taken = r.set(ctx, m, &resp.Diagnostics)
	} else {
		taken = r.rollOut(ctx, &m, &resp.Diagnostics)
	}
	if taken {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// set reports whether the controller has taken the content, whatever the node made of it.
func (r *configResource) set(ctx context.Context, m configModel, diags *diag.Diagnostics) bool {
	name := m.Node.ValueString()
	run := r.run(name)
	run.Lock()
	defer run.Unlock()
	var config registry.ConfigInfo
	err := r.do(ctx, func(client *api.Client) (err error) {
		config, err = client.SetConfig(ctx, name, m.Content.ValueString())
		return err
	})
	if err != nil {
		diags.AddError("Cannot set the configuration of node "+name, err.Error())
		return false
	}
	run.configSet, run.teardown = true, ""
	if len(config.Warnings) > 0 {
		diags.AddWarning("The configuration has warnings", strings.Join(config.Warnings, "\n"))
	}
	node, err := r.node(ctx, name)
	if err == nil && node.Connected && node.State != status.Expected && node.State != status.Drained {
		_, err = r.await(ctx, name, duration(m.Timeout))
	}
	if err != nil {
		diags.AddError("Node "+name+" is not ready with its new configuration", err.Error())
	}
	return true
}

func (r *configResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m configModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !m.Group.IsNull() {
		r.readGroupConfig(ctx, &m, &resp.Diagnostics)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
		return
	}
	name := m.Node.ValueString()
	config, err := r.config(ctx, name)
	if gone(err) {
		// If only the configuration is gone, an update sets it again. Unlike a new resource,
		// that leaves the id known to whatever depends on it.
		if _, err = r.node(ctx, name); gone(err) {
			resp.Diagnostics.AddWarning("The configuration of node "+name+" is gone", "The controller does not know the node. The first apply after it is back sets the configuration again.")
			return
		}
	}
	switch {
	case err != nil:
		resp.Diagnostics.AddError("Cannot read the configuration of node "+name, err.Error())
	case !m.holds(config.Digest):
		// A read-only token gets no text, which differs from the content just as well.
		m.Content = types.StringValue(config.Text)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *configResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var m configModel
	if !req.Plan.Raw.IsNull() {
		resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("rollout"), plannedRollout(m.Group))...)
		return
	}
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); r.controller == nil || m.Node.IsNull() {
		return
	}
	follows := mayHaveTeardown(m.Content.ValueString()) && r.run(m.Node.ValueString()).drainPlanned(ctx)
	resp.Diagnostics.Append(setFlag(ctx, resp.Private, drainFollowsKey, follows)...)
}

func (r *configResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m configModel
	switch resp.Diagnostics.Append(req.State.Get(ctx, &m)...); {
	case resp.Diagnostics.HasError():
	case !m.Group.IsNull():
		r.clearGroupConfig(ctx, m.Group.ValueString(), &resp.Diagnostics)
	default:
		r.withdrawConfig(ctx, m.Node.ValueString(), hasFlag(ctx, req.Private, drainFollowsKey), &resp.Diagnostics)
	}
}

func (*configResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	m := configModel{ID: types.StringValue(req.ID), Triggers: types.MapNull(types.StringType), Timeout: types.StringValue(defaultTimeout)}
	if group, ok := strings.CutPrefix(req.ID, groupPrefix); ok {
		m.Group = types.StringValue(group)
	} else {
		m.Node = m.ID
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
