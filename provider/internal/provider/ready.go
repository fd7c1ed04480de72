package provider

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

const (
	defaultTimeout      = "15m"
	defaultDrainTimeout = "2m"
)

type readyResource struct{ managed }

type readyModel struct {
	ID           types.String `tfsdk:"id"`
	Node         types.String `tfsdk:"node"`
	Triggers     types.Map    `tfsdk:"triggers"`
	Timeout      types.String `tfsdk:"timeout"`
	DrainTimeout types.String `tfsdk:"drain_timeout"`
	ForceDrain   types.Bool   `tfsdk:"force_drain"`
	TokenID      types.String `tfsdk:"token_id"`
	// These are null if the wait failed.
	InstanceID types.String `tfsdk:"instance_id"`
	HostKeys   types.List   `tfsdk:"host_keys"`
	Addresses  types.List   `tfsdk:"addresses"`
}

func (*readyResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_ready"
}

func timeoutAttribute(description, otherwise string) schema.StringAttribute {
	timeout := durationAttribute(description + "; `" + otherwise + "` by default.")
	timeout.Computed, timeout.Default = true, stringdefault.StaticString(otherwise)
	return timeout
}

func (*readyResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	list := func(description string) schema.ListAttribute {
		return schema.ListAttribute{
			Computed: true, ElementType: types.StringType, MarkdownDescription: description,
			PlanModifiers: []planmodifier.List{listplanmodifier.UseStateForUnknown()},
		}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Waits until a node is ready, and drains it when it is destroyed.\n\n" +
			"If the node fails or time runs out, the error is the node's own reason, and the next apply waits again. " +
			"A node that is dead, gone or replaced cannot be drained, which is a warning. One that refuses to drain is an error.",
		Attributes: map[string]schema.Attribute{
			"node":          nameAttribute("The node's name."),
			"triggers":      triggersAttribute("A change drains the machine and waits for the next. Give it the machine's ID, which also orders the drain before the machine's destruction."),
			"timeout":       timeoutAttribute("How long to wait for the node", defaultTimeout),
			"drain_timeout": timeoutAttribute("How long the drain may take", defaultDrainTimeout),
			"force_drain": schema.BoolAttribute{
				Optional: true, Computed: true, Default: booldefault.StaticBool(false),
				MarkdownDescription: "Whether the drain goes on after a failed teardown step, and ends the processes that hold a volume. A drain that still fails is then only a warning.",
			},
			"id":          fixedAttribute("The node's name."),
			"token_id":    fixedAttribute("The ID of the token that the machine joined with. A machine with another is never drained in its place."),
			"instance_id": fixedAttribute("The machine's instance ID."),
			"host_keys":   list("The machine's public SSH host keys, each as `TYPE BASE64`. It reports them over its tunnel. An RSA key that is still being made is waited for, up to 30 s."),
			"addresses":   list("The machine's global IP addresses."),
		},
	}
}

// successorKey holds a successor in a plan's private state. In a replacement, that
// is also what Delete is given.
const successorKey = "successor"

// successor is what a landfall_ready that is destroyed knows of the one that replaces it.
type successor struct {
	// Subject is empty while it is unknown.
	Subject    string `json:"subject"`
	ForceDrain bool   `json:"force_drain"`
	// tokenID is set once it has waited.
	tokenID string
}

// subject stands for what is waited for. It is a digest, since a trigger may be secret.
func (m readyModel) subject(ctx context.Context) string {
	if !known(ctx, m.Node) || !known(ctx, m.Triggers) {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(m.Node.String()+m.Triggers.String())))
}

func (*readyResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if !req.State.Raw.IsNull() || req.Plan.Raw.IsNull() {
		return
	}
	var m readyModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...)
	next, _ := json.Marshal(successor{Subject: m.subject(ctx), ForceDrain: m.ForceDrain.ValueBool()}) // a plain struct
	resp.Diagnostics.Append(resp.Private.SetKey(ctx, successorKey, next)...)
}

func (r *readyResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m readyModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name := m.Node.ValueString()
	// Replaced for the same machine, as by -replace, it undoes its own drain.
	if subject, drained := r.drains.LoadAndDelete(name); drained && subject == m.subject(ctx) {
		if err := r.client.Resume(ctx, name); err != nil {
			tflog.Info(ctx, "cannot resume "+name+": "+err.Error()) // it may have been replaced after all
		}
	}
	node, err := r.await(ctx, name, duration(m.Timeout))
	if err != nil {
		resp.Diagnostics.AddError("Node "+name+" is not ready", err.Error())
	}
	if node.Name == "" {
		return
	}
	// A failed wait is kept too, as tainted, so that a destroy still drains its machine.
	m.ID, m.TokenID = m.Node, types.StringValue(latestToken(node.Presence))
	m.InstanceID, m.HostKeys, m.Addresses = types.StringNull(), types.ListNull(types.StringType), types.ListNull(types.StringType)
	if err == nil {
		m.describe(r.awaitHostKeys(ctx, node))
		if !slices.Contains(node.Allow, tunnel.OpDrain) {
			resp.Diagnostics.AddWarning("Node "+name+" cannot be drained", "Its landfall.controller.allow lacks drain, so destroying this resource will need force_drain.")
		}
	}
	r.waits.Store(name, successor{Subject: m.subject(ctx), ForceDrain: m.ForceDrain.ValueBool(), tokenID: m.TokenID.ValueString()})
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (m *readyModel) describe(node registry.Detail) {
	m.InstanceID, m.HostKeys, m.Addresses = types.StringValue(node.InstanceID), stringList(node.HostKeys), stringList(node.Addresses)
}

// holds reports whether the machine that was waited for has the node's name, or is
// yet to take it. A group's machine has a name of its own, whatever its token.
func (m readyModel) holds(node registry.Presence) bool {
	id := m.TokenID.ValueString()
	return node.Group != "" || id == node.TokenID || id == node.ExpectedTokenID
}

func (r *readyResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m readyModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name := m.Node.ValueString()
	node, err := r.node(ctx, name)
	// A destroy refreshes first, so this is where it must be warned.
	switch {
	case gone(err):
		resp.Diagnostics.AddWarning("Node "+name+" is gone", "It has been forgotten, so its machine cannot be drained.")
		resp.State.RemoveResource(ctx)
		return
	case err != nil:
		resp.Diagnostics.AddError("Cannot read node "+name, err.Error())
		return
	case m.holds(node.Presence):
	case node.TokenID != "" && node.InstanceID == m.InstanceID.ValueString():
		m.TokenID = types.StringValue(node.TokenID) // the same machine, given a new token elsewhere
	default:
		resp.Diagnostics.AddWarning("Node "+name+" has been replaced", "The name has gone to another machine, so the one that was waited for cannot be drained.")
		resp.State.RemoveResource(ctx)
		return
	}
	// A node that is booting, or that is to be replaced, may report nothing.
	if !m.InstanceID.IsNull() && node.Connected && node.State.Settled() {
		m.describe(node)
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (*readyResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
	resp.Diagnostics.Append(setImported(ctx, resp.Private, false)...)
}

func (r *readyResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m readyModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name := m.Node.ValueString()
	var next successor
	if created, found := r.waits.Load(name); found {
		next = created.(successor)
	} else if planned, _ := req.Private.GetKey(ctx, successorKey); planned != nil {
		_ = json.Unmarshal(planned, &next) // without it the node is drained, which is safe
	}
	if m.InstanceID.IsNull() && next.Subject == m.subject(ctx) {
		return // the wait is only being repeated
	}

	force := m.ForceDrain.ValueBool() || next.ForceDrain || r.forceDrain
	switch excuse, err := r.drain(ctx, m, force); {
	case err != nil:
		resp.Diagnostics.AddError("Cannot drain node "+name, err.Error())
	case excuse != "":
		resp.Diagnostics.AddWarning("Node "+name+" was not drained", excuse)
	case next.tokenID == m.TokenID.ValueString():
		resp.Diagnostics.AddWarning("Node "+name+" is drained", "The landfall_ready that replaces this one found the same machine. "+drainedCure)
	default:
		r.drains.Store(name, m.subject(ctx))
	}
}

func (r *readyResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	node, err := r.node(ctx, req.ID)
	if err != nil {
		resp.Diagnostics.AddError("Cannot import the node", err.Error())
		return
	}
	m := readyModel{
		ID: types.StringValue(node.Name), Node: types.StringValue(node.Name), Triggers: types.MapNull(types.StringType),
		Timeout: types.StringValue(defaultTimeout), DrainTimeout: types.StringValue(defaultDrainTimeout), ForceDrain: types.BoolValue(false),
		TokenID: types.StringValue(cmp.Or(node.TokenID, node.ExpectedTokenID)),
	}
	m.describe(node)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	resp.Diagnostics.Append(setImported(ctx, resp.Private, true)...)
}
