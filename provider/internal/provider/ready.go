package provider

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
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
			"triggers":      triggersAttribute("A changed or unknown value drains the machine and waits for the next. Give it the machine's ID, which also orders the drain before the machine's destruction.", valueChangedOrUnknown),
			"timeout":       timeoutAttribute("How long to wait for the node", defaultTimeout),
			"drain_timeout": timeoutAttribute("How long the drain may take", defaultDrainTimeout),
			"force_drain": schema.BoolAttribute{
				Optional: true, Computed: true, Default: booldefault.StaticBool(false),
				MarkdownDescription: "Whether the drain goes on after a failed teardown step, and ends the processes that hold a volume. A drain that still fails is then only a warning.",
			},
			"id":          fixedAttribute("The node's name."),
			"token_id":    fixedAttribute("The ID of the token that the machine joined with. A machine with another is never drained in its place."),
			"instance_id": fixedAttribute("The machine's instance ID."),
			"host_keys":   list("The machine's public SSH host keys, each as `TYPE BASE64`. It reports them over its tunnel."),
			"addresses":   list("The machine's global IP addresses."),
		},
	}
}

// The keys of private state.
const (
	// successorKey holds a successor in a plan. In a replacement, that is also what Delete is given.
	successorKey = "successor"
	// inServiceKey says that the machine was connected and not drained when it was last looked at.
	inServiceKey = "in_service"
	// exposedKey says that, as long as the machine had the name, no new landfall_node would have drained it.
	exposedKey = "exposed"
	// cutOffKey says that a replacement has cut the machine off undrained.
	cutOffKey = "cut_off"
)

const cutOffCure = `The machine that replaces it has taken its name, so it cannot be reached, and it has not been drained. ` +
	`Run "agent drain" on it, or shut it down in good order, and then apply with LANDFALL_FORCE_DRAIN=true.` + "\n\n" +
	`A landfall_node drains the earlier machine before it makes a token, if that machine's landfall.controller.allow has drain.`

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

func (r *readyResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if r.controller == nil {
		return
	}
	var m readyModel
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &m)...)
		name, goes := m.Node.ValueString(), req.Plan.Raw.IsNull()
		r.run(name).planReady(goes)
		if !goes && !req.Config.Raw.IsFullyKnown() && r.run(name).keepsNullToken.Load() {
			resp.Diagnostics.AddError("The import would replace the machine of node "+name, "Its token was imported without its secret. "+wholeTokenCure)
		}
		return
	}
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
	if subject := r.run(name).drainedSubject.Swap(nil); subject != nil && *subject == m.subject(ctx) {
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
		m.describe(node)
		if !slices.Contains(node.Allow, tunnel.OpDrain) {
			resp.Diagnostics.AddWarning("Node "+name+" cannot be drained", "Its landfall.controller.allow lacks drain, so destroying this resource will need force_drain.")
		}
	}
	r.run(name).waited.Store(&successor{Subject: m.subject(ctx), ForceDrain: m.ForceDrain.ValueBool(), tokenID: m.TokenID.ValueString()})
	resp.Diagnostics.Append(m.noteService(ctx, resp.Private, node)...)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (m *readyModel) describe(node registry.Detail) {
	m.InstanceID, m.HostKeys, m.Addresses = types.StringValue(node.InstanceID), stringList(node.HostKeys), stringList(node.Addresses)
}

// noteService records what Delete cannot find out once another machine has the name.
func (m readyModel) noteService(ctx context.Context, private privateState, node registry.Detail) diag.Diagnostics {
	if node.Group == "" && node.TokenID != m.TokenID.ValueString() {
		return setFlag(ctx, private, inServiceKey, false)
	}
	exposed := inService(node) && (node.ExpectedTokenID != "" || !slices.Contains(node.Allow, tunnel.OpDrain))
	return append(setFlag(ctx, private, inServiceKey, inService(node)), setFlag(ctx, private, exposedKey, exposed)...)
}

func (r *readyResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m readyModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name := m.Node.ValueString()
	node, err := r.node(ctx, name)
	if err != nil && !gone(err) {
		resp.Diagnostics.AddError("Cannot read node "+name, err.Error())
		return
	}
	if !holds(m.TokenID.ValueString(), node.Presence) && node.TokenID != "" && node.InstanceID == m.InstanceID.ValueString() {
		m.TokenID = types.StringValue(node.TokenID) // the same machine, given a new token elsewhere
	}
	// Whatever has become of the node, the resource stays: its values may be in a machine's settings.
	if fault := machineFault(name, m.TokenID.ValueString(), node); fault != "" {
		resp.Diagnostics.AddWarning("The machine of node "+name+" cannot be drained", fault)
	} else if !m.InstanceID.IsNull() && node.Connected && node.State.Settled() { // otherwise it may report nothing
		m.describe(node)
	}
	resp.Diagnostics.Append(m.noteService(ctx, resp.Private, node)...)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (*readyResource) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (r *readyResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m readyModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	name, tokenID := m.Node.ValueString(), m.TokenID.ValueString()
	run := r.run(name)
	var next successor
	if created := run.waited.Load(); created != nil {
		next = *created
	} else if planned, _ := req.Private.GetKey(ctx, successorKey); planned != nil {
		_ = json.Unmarshal(planned, &next) // without it the node is drained, which is safe
	}
	repeated := m.InstanceID.IsNull() && next.Subject == m.subject(ctx)
	if repeated || run.vacated.Load() == tokenID {
		return
	}

	force := m.ForceDrain.ValueBool() || next.ForceDrain || r.forceDrain
	undrained := hasFlag(ctx, req.Private, inServiceKey) || hasFlag(ctx, req.Private, exposedKey)
	displaced := next.tokenID != "" && next.tokenID != tokenID
	if !force && (undrained && displaced || hasFlag(ctx, req.Private, cutOffKey)) {
		resp.Diagnostics.AddError("Cannot drain the earlier machine of node "+name, cutOffCure)
		resp.Diagnostics.Append(setFlag(ctx, resp.Private, cutOffKey, true)...)
		return
	}
	switch {
	case !r.drain(ctx, drainOrder{name: name, tokenID: tokenID, timeout: duration(m.DrainTimeout), force: force}, &resp.Diagnostics):
	case next.tokenID == tokenID:
		resp.Diagnostics.AddWarning("Node "+name+" is drained", "The landfall_ready that replaces this one found the same machine. "+drainedCure)
	default:
		run.drainedSubject.Store(new(m.subject(ctx)))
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
}
