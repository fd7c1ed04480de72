package provider

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/registry"
	"github.com/landfall-agent/landfall/internal/tunnel"
)

// importedKey marks, in private state, a token that has not been applied since its import.
const importedKey = "imported"

// tokenModel is what landfall_node and landfall_group_token have in common.
type tokenModel struct {
	ID       types.String `tfsdk:"id"`
	Name     types.String `tfsdk:"name"`
	Triggers types.Map    `tfsdk:"triggers"`
	TTL      types.String `tfsdk:"ttl"`
	Token    types.String `tfsdk:"token"`
	Valid    types.Bool   `tfsdk:"valid"`
}

func tokenAttributes(own map[string]schema.Attribute) map[string]schema.Attribute {
	token := fixedAttribute("The join token, for `landfall.controller.token` in the user-data.")
	token.Sensitive = true
	attributes := map[string]schema.Attribute{
		"id":    fixedAttribute("The token's ID, which is no secret."),
		"token": token,
		"valid": schema.BoolAttribute{
			Computed: true, PlanModifiers: []planmodifier.Bool{boolplanmodifier.UseStateForUnknown()},
			MarkdownDescription: "False while the token is revoked, superseded, expired or unknown to the controller. A plan then warns, and replaces nothing.",
		},
	}
	maps.Copy(attributes, own)
	return attributes
}

// tokenSetting is a duration that a token is made with. A change makes no new token,
// which would change the user-data of the machines that have this one.
func tokenSetting(description string) schema.StringAttribute {
	setting := durationAttribute(description + " A change counts for the next token.")
	setting.PlanModifiers = []planmodifier.String{nextTokenOnly{}}
	return setting
}

type nextTokenOnly struct{}

func (nextTokenOnly) Description(context.Context) string               { return "Warns of a change." }
func (n nextTokenOnly) MarkdownDescription(ctx context.Context) string { return n.Description(ctx) }

func (nextTokenOnly) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	if !req.State.Raw.IsNull() && !hasFlag(ctx, req.Private, importedKey) && duration(req.PlanValue) != duration(req.StateValue) {
		resp.Diagnostics.AddAttributeWarning(req.Path, "The new "+req.Path.String()+" counts for the next token",
			"A token keeps the settings that it was made with. "+newTokenCure)
	}
}

// tokenResource has what the two kinds of token do alike.
type tokenResource struct{ managed }

// Update only stores the settings for the next token.
func (*tokenResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
	resp.Diagnostics.Append(setFlag(ctx, resp.Private, importedKey, false)...)
}

// importToken imports the token that req.ID is, or else the one whose ID find gives for it.
func (r *tokenResource) importToken(ctx context.Context, kind string, req resource.ImportStateRequest, resp *resource.ImportStateResponse, find func(string) (string, error)) {
	secret := types.StringNull()
	whole, err := tunnel.ParseJoinToken(req.ID)
	if err == nil {
		secret = types.StringValue(whole.Encode())
	} else if !strings.HasPrefix(req.ID, "lf1.") {
		whole.ID, err = find(req.ID)
	}
	var token registry.TokenInfo
	if err == nil {
		token, err = r.token(ctx, whole.ID)
	}
	if err == nil && token.Kind != kind {
		err = fmt.Errorf("token %s is of the kind %s, and this resource needs the kind %s", token.ID, token.Kind, kind)
	}
	if err != nil {
		resp.Diagnostics.AddError("Cannot import the token", err.Error())
		return
	}
	for name, value := range map[string]any{"id": token.ID, "name": token.Name, "token": secret} {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), value)...)
	}
	resp.Diagnostics.Append(setFlag(ctx, resp.Private, importedKey, true)...)
	if secret.IsNull() {
		resp.Diagnostics.AddWarning("The token of "+token.Name+" is imported without its secret",
			"The controller keeps none, so the attribute token is null. "+
				`If a machine's user-data refers to it, run "terraform state rm ADDRESS", and import the whole token from that user-data.`)
	}
}

// refresh stores in m whether its token has a fault, and warns of one. The resource
// stays as it is, since a new token would replace the machines that have this one.
func (r *tokenResource) refresh(ctx context.Context, private privateState, m *tokenModel, summary, fault string, diags *diag.Diagnostics) {
	if m.Valid = types.BoolValue(fault == ""); fault != "" {
		diags.AddWarning(summary, fault)
	}
	if m.Token.IsNull() && hasFlag(ctx, private, importedKey) {
		r.secretMissing.Store(true)
	}
}
