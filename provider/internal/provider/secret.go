package provider

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/controller/store"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

type secretResource struct{ managed }

type secretModel struct {
	ID             types.String `tfsdk:"id"`
	Name           types.String `tfsdk:"name"`
	Node           types.String `tfsdk:"node"`
	Group          types.String `tfsdk:"group"`
	Value          types.String `tfsdk:"value"`
	ValueWO        types.String `tfsdk:"value_wo"`
	ValueWOVersion types.Int64  `tfsdk:"value_wo_version"`
	Generate       types.Bool   `tfsdk:"generate"`
	AnyMember      types.Bool   `tfsdk:"any_member"`
}

func (m secretModel) secret() store.SecretID {
	if m.Group.IsNull() {
		return store.SecretID{Kind: store.NodeToken, Owner: m.Node.ValueString(), Name: m.Name.ValueString()}
	}
	return store.SecretID{Kind: store.GroupToken, Owner: m.Group.ValueString(), Name: m.Name.ValueString()}
}

// secretRun keeps a run from deleting a secret that it has set, as it would under
// create_before_destroy, or for a resource with a new address.
type secretRun struct {
	sync.Mutex
	set map[store.SecretID]bool
}

func (*secretResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_secret"
}

func (*secretResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	node, group := nameAttribute("The node's name. Give this or `group`."), nameAttribute("The group's name, as in its `landfall_group_token`.")
	node.Required, node.Optional, group.Required, group.Optional = false, true, false, true
	resp.Schema = schema.Schema{
		MarkdownDescription: "A value that the controller keeps sealed, for the steps and volumes of a node or of a group's members.\n\n" +
			"Give one of `generate`, `value_wo` and `value`. Only the last puts the value in the state and in plans.\n\n" +
			"Destroying it deletes the secret, unless a volume has used that as its key: then the controller keeps it, and a later " +
			"`generate` takes it up again. An apply never replaces such a value. A plan cannot see a value that was changed at the controller.",
		Attributes: map[string]schema.Attribute{
			"id":    fixedAttribute("`node/NODE/NAME` or `group/GROUP/NAME`."),
			"name":  nameAttribute("The name that steps and volumes ask for."),
			"node":  node,
			"group": group,
			"generate": schema.BoolAttribute{
				Optional: true, MarkdownDescription: "The controller makes a random value, unless the secret has one. Use this for a volume's key.",
			},
			"value_wo": schema.StringAttribute{
				Optional: true, Sensitive: true, WriteOnly: true, MarkdownDescription: "The value, write-only. It needs Terraform or OpenTofu 1.11.",
			},
			"value_wo_version": schema.Int64Attribute{
				Optional: true, MarkdownDescription: "A change sends `value_wo` again. A change of that alone does nothing.",
			},
			"value": schema.StringAttribute{
				Optional: true, Sensitive: true, MarkdownDescription: "The value, for tools that have no write-only attributes. It is stored in the state.",
			},
			"any_member": schema.BoolAttribute{
				Optional: true, Computed: true, Default: booldefault.StaticBool(false),
				MarkdownDescription: "Gives it to members that no cloud has vouched for, and so to whoever reads the group's token.",
			},
		},
	}
}

func (*secretResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m secretModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !m.Node.IsUnknown() && !m.Group.IsUnknown() && m.Node.IsNull() == m.Group.IsNull() {
		resp.Diagnostics.AddError("Give either node or group", "A landfall_secret is for one node or for one group.")
	}
	known := !m.Generate.IsUnknown() && !m.Value.IsUnknown() && !m.ValueWO.IsUnknown()
	if known && countTrue(m.Generate.ValueBool(), !m.Value.IsNull(), !m.ValueWO.IsNull()) != 1 {
		resp.Diagnostics.AddError("Give one of generate, value_wo and value", "A landfall_secret gets its value in exactly one way.")
	}
}

func countTrue(facts ...bool) (n int) {
	for _, fact := range facts {
		if fact {
			n++
		}
	}
	return n
}

func (r *secretResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m, config secretModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if m.ID = types.StringValue(m.secret().Label()); r.set(ctx, m, config.ValueWO, false, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *secretResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var m, config, before secretModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	resp.Diagnostics.Append(req.State.Get(ctx, &before)...)
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	// An ephemeral value may differ in every run.
	same := m.Value.Equal(before.Value) && m.ValueWOVersion.Equal(before.ValueWOVersion) && m.Generate.ValueBool() == before.Generate.ValueBool()
	if r.set(ctx, m, config.ValueWO, same, &resp.Diagnostics) {
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

// set reports whether the controller has taken the secret.
func (r *secretResource) set(ctx context.Context, m secretModel, writeOnly types.String, keepValue bool, diags *diag.Diagnostics) bool {
	id := m.secret()
	spec := registry.SecretSpec{
		Value: []byte(cmp.Or(writeOnly.ValueString(), m.Value.ValueString())), Generate: m.Generate.ValueBool(),
		KeepValue: keepValue || m.Generate.ValueBool(), AnyMember: m.AnyMember.ValueBool(),
	}
	r.secrets.Lock()
	defer r.secrets.Unlock()
	err := r.do(ctx, func(client *api.Client) error {
		_, err := client.SetSecret(ctx, id, spec)
		return err
	})
	switch {
	case tunnel.CodeOf(err) == registry.CodeSecretInUse:
		diags.AddError("Cannot set the "+id.String(), err.Error()+"\n\nTo keep the key, give generate = true in place of a value. To give it up, run "+forcedDelete(id)+".")
	case err != nil:
		diags.AddError("Cannot set the "+id.String(), err.Error())
	case r.secrets.set == nil:
		r.secrets.set = map[store.SecretID]bool{id: true}
	default:
		r.secrets.set[id] = true
	}
	return err == nil
}

func forcedDelete(id store.SecretID) string {
	return `"landfall-controller secret delete ` + id.Name + " --" + id.Kind + " " + id.Owner + ` --force"`
}

func (r *secretResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m secretModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	var secret registry.SecretInfo
	err := r.do(ctx, func(client *api.Client) (err error) {
		secret, err = client.Secret(ctx, m.secret())
		return err
	})
	switch {
	case gone(err):
		if m.Generate.ValueBool() {
			resp.Diagnostics.AddWarning("The "+m.secret().String()+" is gone",
				"An apply makes a new value, which opens no volume that had the earlier one. If there is such a volume, first restore a backup of the controller that has the secret.")
		}
		resp.State.RemoveResource(ctx)
	case err != nil:
		resp.Diagnostics.AddError("Cannot read the "+m.secret().String(), err.Error())
	default:
		m.AnyMember = types.BoolValue(secret.AnyMember)
		resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
	}
}

func (r *secretResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m secretModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	id := m.secret()
	r.secrets.Lock()
	defer r.secrets.Unlock()
	if r.secrets.set[id] {
		return
	}
	switch err := r.do(ctx, func(client *api.Client) error { return client.DeleteSecret(ctx, id, false) }); {
	case tunnel.CodeOf(err) == registry.CodeSecretInUse:
		resp.Diagnostics.AddWarning("The controller keeps the "+id.String(), "A volume may depend on it as its key. Once no such volume is needed, run "+forcedDelete(id)+".")
	case err != nil && !gone(err):
		resp.Diagnostics.AddError("Cannot delete the "+id.String(), err.Error())
	}
}

func (*secretResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	parts := strings.Split(req.ID, "/")
	if len(parts) != 3 || (parts[0] != store.NodeToken && parts[0] != store.GroupToken) {
		resp.Diagnostics.AddError("Cannot import the secret", "Its ID is node/NODE/NAME or group/GROUP/NAME.")
		return
	}
	m := secretModel{ID: types.StringValue(req.ID), Name: types.StringValue(parts[2])}
	if parts[0] == store.GroupToken {
		m.Group = types.StringValue(parts[1])
	} else {
		m.Node = types.StringValue(parts[1])
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}
