// Package provider owns Landfall's resources and data sources for Terraform. They
// know a controller only through its HTTP API, and a plan only reads from it.
package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/api"
	"github.com/landfall-agent/landfall/internal/version"
	"github.com/landfall-agent/landfall/provider/internal/plugin"
)

// Serve is the whole of the provider's process.
func Serve(ctx context.Context) error {
	return plugin.Serve(ctx, "registry.terraform.io/landfall-agent/landfall", newProvider)
}

type landfall struct{}

func newProvider() provider.Provider { return landfall{} }

type providerModel struct {
	Server     types.String `tfsdk:"server"`
	Token      types.String `tfsdk:"token"`
	CAFile     types.String `tfsdk:"ca_file"`
	ForceDrain types.Bool   `tfsdk:"force_drain"`
}

func (landfall) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = "landfall", version.String()
}

func (landfall) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Gives machines their join tokens, waits until they are ready, and drains them before they are destroyed.\n\n" +
			"A plan only reads, so a read-only token is enough for it. `landfall_user_data` needs no controller.",
		Attributes: map[string]schema.Attribute{
			"server": schema.StringAttribute{
				Optional: true, MarkdownDescription: "The URL of a controller's HTTP API, or `LANDFALL_SERVER`. It must be `https`, except on loopback.",
			},
			"token": schema.StringAttribute{
				Optional: true, Sensitive: true, MarkdownDescription: "A token from `landfall-controller token create --api`, or `LANDFALL_API_TOKEN`.",
			},
			"ca_file": schema.StringAttribute{
				Optional: true, MarkdownDescription: "A PEM file with the CA of `server`, if the system does not trust it.",
			},
			"force_drain": schema.BoolAttribute{
				Optional: true, MarkdownDescription: "Sets `force_drain` for every resource, with no apply before the destroy; or `LANDFALL_FORCE_DRAIN`.",
			},
		},
	}
}

func (landfall) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var config providerModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	c := &controller{forceDrain: config.ForceDrain.ValueBool()}
	if text := os.Getenv("LANDFALL_FORCE_DRAIN"); text != "" && config.ForceDrain.IsNull() {
		var err error
		if c.forceDrain, err = strconv.ParseBool(text); err != nil {
			resp.Diagnostics.AddError("Invalid LANDFALL_FORCE_DRAIN", fmt.Sprintf("It is %q, which is neither true nor false.", text))
		}
	}
	// The error waits for a call, since a configuration may need no controller.
	c.client, c.unusable = config.client()
	resp.ResourceData, resp.DataSourceData = c, c
}

func (m providerModel) client() (*api.Client, error) {
	if m.Server.IsUnknown() || m.Token.IsUnknown() || m.CAFile.IsUnknown() {
		return nil, errors.New("the provider's settings are not known until apply; apply what they depend on first, with -target")
	}
	server := cmp.Or(m.Server.ValueString(), os.Getenv("LANDFALL_SERVER"))
	if server == "" {
		return nil, errors.New("no controller is named; set the provider's server, or LANDFALL_SERVER")
	}
	client, err := api.NewClient(server, cmp.Or(m.Token.ValueString(), os.Getenv("LANDFALL_API_TOKEN")), m.CAFile.ValueString())
	if err != nil {
		return nil, fmt.Errorf("%w; check the provider's server, token and ca_file, or LANDFALL_SERVER and LANDFALL_API_TOKEN", err)
	}
	return client, nil
}

func (landfall) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return new(nodeResource) },
		func() resource.Resource { return new(readyResource) },
		func() resource.Resource { return new(groupTokenResource) },
		func() resource.Resource { return new(configResource) },
		func() resource.Resource { return new(secretResource) },
	}
}

func (landfall) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return new(userDataSource) },
		func() datasource.DataSource { return new(nodesSource) },
	}
}
