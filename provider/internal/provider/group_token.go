package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
)

type groupTokenResource struct{ tokenResource }

type groupTokenModel struct {
	tokenModel
	ForgetAfter types.String `tfsdk:"forget_after"`
}

func (*groupTokenResource) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = "landfall_group_token"
}

func (*groupTokenResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "A token that many machines join with, such as those of an autoscaling group.\n\n" +
			"Destroying it revokes the token. The machines that have joined stay.",
		Attributes: tokenAttributes(map[string]schema.Attribute{
			"name":         nameAttribute("The group's name. Each machine is named `NAME-INSTANCE_ID`."),
			"triggers":     triggersAttribute("A changed value makes a new token.", valueChanged),
			"ttl":          tokenSetting("How long machines may join; a year by default."),
			"forget_after": tokenSetting("How long a member may be lost or stopped before it is forgotten; `1h` by default."),
		}),
	}
}

func (r *groupTokenResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m groupTokenModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	token, err := r.createToken(ctx, api.TokenRequest{Kind: "group", Name: m.Name.ValueString(), TTL: m.TTL.ValueString(), ForgetAfter: m.ForgetAfter.ValueString()})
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
