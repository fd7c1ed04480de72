package provider

import (
	"cmp"
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

type nodeResource struct{ tokenResource }

type nodeModel struct {
	tokenModel
	DrainTimeout types.String `tfsdk:"drain_timeout"`
	ForceDrain   types.Bool   `tfsdk:"force_drain"`
}

func (*nodeResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_node"
}

func (*nodeResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A node's name, and the token with which one machine takes it.\n\n" +
			"If a machine still has the name, as under `create_before_destroy`, it is drained before the token is made, since the next machine cuts it off. " +
			"Destroying this resource forgets the node. If the name has a newer token, only this token is revoked.",
		Attributes: tokenAttributes(map[string]schema.Attribute{
			"name":          nameAttribute("The node's name."),
			"triggers":      triggersAttribute("A changed value makes a new token. A token serves one machine, so list whatever replaces the machine.", valueChanged),
			"ttl":           tokenSetting("How long the token may wait for its machine; `24h` by default. Once used, it does not expire."),
			"drain_timeout": durationAttribute("How long the drain of a machine that still has the name may take; `" + defaultDrainTimeout + "` by default."),
			"force_drain":   schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether that drain is forced, as by `force_drain` of a `landfall_ready`."},
		}),
	}
}

// ModifyPlan says so if a node that is new to the state would take the name of a machine that runs.
func (r *nodeResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if r.controller == nil || req.Plan.Raw.IsNull() {
		return
	}
	var m nodeModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() || m.Name.IsUnknown() {
		return
	}
	name := m.Name.ValueString()
	// A replacement is planned twice: with its state, and then without.
	r.run(name).keepsNullToken.Store(m.Token.IsNull() && hasFlag(ctx, req.Private, importedKey))
	if seen := r.run(name).nodePlanned.Swap(true); seen || !req.State.Raw.IsNull() {
		return
	}
	if node, err := r.node(ctx, name); err == nil && inService(node) && slices.Contains(node.Allow, tunnel.OpDrain) {
		resp.Diagnostics.AddWarning("Node "+name+" has a machine", "It is drained before the new token is made, since the next machine cuts it off.")
	}
}

func (r *nodeResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m nodeModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if r.vacate(ctx, m, &resp.Diagnostics); resp.Diagnostics.HasError() {
		return
	}
	token, err := r.createToken(ctx, api.TokenRequest{Kind: "node", Name: m.Name.ValueString(), TTL: m.TTL.ValueString()})
	if err != nil {
		resp.Diagnostics.AddError("Cannot make a token for node "+m.Name.ValueString(), err.Error())
		return
	}
	m.ID, m.Token, m.Valid = types.StringValue(token.ID), types.StringValue(token.Token), types.BoolValue(true)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

// vacate drains the machine that still has the name. Under create_before_destroy its
// landfall_ready is destroyed only after the next machine has cut it off, so this is
// the last moment at which it can be reached.
func (r *nodeResource) vacate(ctx context.Context, m nodeModel, diags *diag.Diagnostics) {
	name := m.Name.ValueString()
	run := r.run(name)
	node, err := r.node(ctx, name)
	if err != nil && !gone(err) {
		diags.AddError("Cannot make a token for node "+name, err.Error())
		return
	}
	if node.TokenID == "" || !slices.Contains(node.Allow, tunnel.OpDrain) || run.drainOver.Load() {
		return
	}
	if !drained(node) {
		timeout := duration(types.StringValue(cmp.Or(m.DrainTimeout.ValueString(), defaultDrainTimeout)))
		r.drain(ctx, drainOrder{name: name, tokenID: node.TokenID, timeout: timeout, force: m.ForceDrain.ValueBool()}, diags)
	}
	if !diags.HasError() {
		run.vacated.Store(node.TokenID)
	}
}

func (r *nodeResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m nodeModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name := m.Name.ValueString()
	// The token first: a machine that joins in between must not make it look superseded.
	token, err := r.token(ctx, m.ID.ValueString())
	var node registry.Detail
	if err == nil || gone(err) {
		node, err = r.node(ctx, name)
	}
	if err != nil && !gone(err) {
		resp.Diagnostics.AddError("Cannot read node "+name, err.Error())
		return
	}
	r.refresh(ctx, req.Private, &m.tokenModel, "The token of node "+name+" serves no machine", nodeTokenFault(name, token, node), &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *nodeResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m nodeModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	err := r.do(ctx, func(client *api.Client) error {
		forgotten, err := client.Release(ctx, m.Name.ValueString(), m.ID.ValueString())
		if err == nil && !forgotten {
			tflog.Info(ctx, m.Name.ValueString()+" has a newer token, and stays")
		}
		return err
	})
	if err != nil {
		resp.Diagnostics.AddError("Cannot forget node "+m.Name.ValueString(), err.Error())
	}
}

func (r *nodeResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.importToken(ctx, "node", req, resp, func(name string) (string, error) {
		node, err := r.node(ctx, name)
		return latestToken(node.Presence), err
	})
}

// latestToken is the ID of the token of the machine that has a name, or is to have it.
func latestToken(node registry.Presence) string { return cmp.Or(node.ExpectedTokenID, node.TokenID) }
