package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/controller/vouch"
)

type groupTokenResource struct{ tokenResource }

type groupTokenModel struct {
	tokenModel
	ForgetAfter types.String `tfsdk:"forget_after"`
	EC2         types.String `tfsdk:"ec2_account"`
	GCE         types.String `tfsdk:"gce_project"`
	Azure       types.String `tfsdk:"azure_subscription"`
}

// accounts has the attribute for each cloud.
func (m *groupTokenModel) accounts() map[string]*types.String {
	return map[string]*types.String{vouch.EC2: &m.EC2, vouch.GCE: &m.GCE, vouch.Azure: &m.Azure}
}

// accountAttribute makes a new token when it changes: unlike a lifetime, who may join cannot wait for the next.
func accountAttribute(cloud, what string) schema.StringAttribute {
	const change = "A change makes a new token."
	differs := func(_ context.Context, req planmodifier.StringRequest, resp *stringplanmodifier.RequiresReplaceIfFuncResponse) {
		planned, err := vouch.ParseAccount(cloud, req.PlanValue.ValueString())
		stored, _ := vouch.ParseAccount(cloud, req.StateValue.ValueString())
		resp.RequiresReplace = err != nil || planned != stored
	}
	return schema.StringAttribute{
		Optional: true, MarkdownDescription: "The token serves only machines that their cloud vouches for. This is " + what + ". " + change,
		PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplaceIf(differs, change, change)},
		Validators: []validator.String{rule{what, func(text string) bool {
			_, err := vouch.ParseAccount(cloud, text)
			return err == nil
		}}},
	}
}

func (*groupTokenResource) ValidateConfig(ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	var m groupTokenModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); countTrue(m.EC2.ValueString() != "", m.GCE.ValueString() != "", m.Azure.ValueString() != "") > 1 {
		resp.Diagnostics.AddError("Give at most one of ec2_account, gce_project and azure_subscription", "A token is for one cloud. A group can have several tokens.")
	}
}

func (*groupTokenResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_group_token"
}

func (*groupTokenResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A token that many machines join with, such as those of an autoscaling group.\n\n" +
			"Destroying it revokes the token. The machines that have joined stay.",
		Attributes: tokenAttributes(map[string]schema.Attribute{
			"name":               nameAttribute("The group's name. Each machine is named `NAME-INSTANCE_ID`."),
			"triggers":           triggersAttribute("A changed value makes a new token.", valueChanged),
			"ttl":                tokenSetting("How long machines may join; a year by default."),
			"forget_after":       tokenSetting("How long a member may be lost or stopped before it is forgotten; `1h` by default."),
			"ec2_account":        accountAttribute(vouch.EC2, "the 12 digits of an AWS account"),
			"gce_project":        accountAttribute(vouch.GCE, "the id or the number of a Google Cloud project"),
			"azure_subscription": accountAttribute(vouch.Azure, "the id of an Azure subscription"),
		}),
	}
}

func (r *groupTokenResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m groupTokenModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	request := api.TokenRequest{Kind: "group", Name: m.Name.ValueString(), TTL: m.TTL.ValueString(), ForgetAfter: m.ForgetAfter.ValueString()}
	for cloud, account := range m.accounts() {
		if !account.IsNull() {
			request.Cloud, request.Account = cloud, account.ValueString()
		}
	}
	token, err := r.createToken(ctx, request)
	if err != nil {
		resp.Diagnostics.AddError("Cannot make a token for group "+m.Name.ValueString(), err.Error())
		return
	}
	m.ID, m.Token, m.Valid = types.StringValue(token.ID), types.StringValue(token.Token), types.BoolValue(true)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *groupTokenResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m groupTokenModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	token, err := r.token(ctx, m.ID.ValueString())
	if err != nil && !gone(err) {
		resp.Diagnostics.AddError("Cannot read the token of group "+m.Name.ValueString(), err.Error())
		return
	}
	if account := m.accounts()[token.Cloud]; account != nil && account.IsNull() {
		*account = types.StringValue(token.Account) // after an import
	}
	r.refresh(ctx, req.Private, &m.tokenModel, "No new machine can join group "+m.Name.ValueString(), groupTokenFault(token), &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, m)...)
}

func (r *groupTokenResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m groupTokenModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	err := r.do(ctx, func(client *api.Client) error { return client.RevokeToken(ctx, m.ID.ValueString()) })
	if err != nil && !gone(err) {
		resp.Diagnostics.AddError("Cannot revoke the token of group "+m.Name.ValueString(), err.Error())
	}
}

func (r *groupTokenResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.importToken(ctx, "group", req, resp, func(id string) (string, error) { return id, nil })
}
