package provider

import (
	"cmp"
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/status"
	"github.com/landfall-agent/landfall/internal/userdata"
)

type userDataSource struct{ *controller }

type userDataModel struct {
	Content types.String `tfsdk:"content"`
	Distro  types.String `tfsdk:"distro"`
	Strict  types.Bool   `tfsdk:"strict"`
}

func (*userDataSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = "landfall_user_data"
}

func (*userDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Checks user-data with the agent's own reader, and gives it back.\n\n" +
			"An error fails the plan, with its line and column. Content that is not known until apply is checked then, before whatever uses it is made. " +
			"`#include` URLs are not fetched.",
		Attributes: map[string]schema.Attribute{
			"content": schema.StringAttribute{Required: true, Sensitive: true, MarkdownDescription: "The user-data, in any of its formats. Give the machine this attribute, so that it waits for the check."},
			"distro":  schema.StringAttribute{Optional: true, MarkdownDescription: "The image's `ID` in os-release, which gives the default user; `debian` by default."},
			"strict":  schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether a warning is an error too."},
		},
	}
}

func (s *userDataSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	s.controller, _ = req.ProviderData.(*controller) // nil while validating
}

// ValidateConfig finds the errors of a read that is put off until apply by depends_on alone.
func (s *userDataSource) ValidateConfig(ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse) {
	var m userDataModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); !resp.Diagnostics.HasError() && req.Config.Raw.IsFullyKnown() {
		resp.Diagnostics.Append(s.check(ctx, m).Errors()...)
	}
}

func (s *userDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var m userDataModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &m)...); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(s.check(ctx, m)...)
		resp.State.Raw = req.Config.Raw
	}
}

func (s *userDataSource) check(ctx context.Context, m userDataModel) diag.Diagnostics {
	config, findings := userdata.Load(ctx, userdata.Input{
		UserData: []byte(m.Content.ValueString()), Preview: true,
		Image:    userdata.Image{Distro: userdata.NamedDistro(cmp.Or(m.Distro.ValueString(), "debian"))},
		Instance: userdata.Instance{Platform: "nocloud", ID: "example-id", Hostname: "example", Region: "example-region", Zone: "example-zone"},
	})
	diags := diagnose("user-data", findings, m.Strict.ValueBool())
	if s.controller != nil && s.secretMissing.Load() && !diags.HasError() {
		if link := config.Landfall.Controller; link.IsSet() && link.Token == "" && link.TokenFile == "" {
			diags.AddError("The user-data has no join token", "A token was imported without its secret, and user-data that lacks it would replace its machine. "+wholeTokenCure)
		}
	}
	return diags
}

// diagnose ties no diagnostic to the attribute: Terraform would quote its source,
// which may be a heredoc full of secrets.
func diagnose(what string, findings userdata.Findings, strict bool) (diags diag.Diagnostics) {
	var errs, warnings []string
	for _, finding := range findings {
		// Terraform does not wrap a line that is indented.
		if line := "  " + status.Printable(finding.Text()); strict || finding.Severity == userdata.Error {
			errs = append(errs, line)
		} else {
			warnings = append(warnings, line)
		}
	}
	if len(errs) > 0 {
		diags.AddError("Invalid "+what, strings.Join(errs, "\n"))
	}
	if len(warnings) > 0 {
		diags.AddWarning("The "+what+" has warnings", strings.Join(warnings, "\n"))
	}
	return diags
}
