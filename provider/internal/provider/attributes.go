package provider

import (
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/landfall-agent/landfall/internal/controller/registry"
)

func nameAttribute(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Required: true, MarkdownDescription: description,
		PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplace()},
		Validators: []validator.String{rule{
			"letters, digits, dots, dashes and underscores, beginning with a letter or digit", registry.ValidName,
		}},
	}
}

// fixedAttribute is computed once, and then changed by nothing but a refresh.
func fixedAttribute(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Computed: true, MarkdownDescription: description,
		PlanModifiers: []planmodifier.String{stringplanmodifier.UseStateForUnknown()},
	}
}

func durationAttribute(description string) schema.StringAttribute {
	return schema.StringAttribute{
		Optional: true, MarkdownDescription: description,
		Validators: []validator.String{rule{"a positive duration, such as 90s, 15m or 24h", func(text string) bool {
			d, err := time.ParseDuration(text)
			return err == nil && d > 0
		}}},
	}
}

// duration reads a durationAttribute, which has been validated.
func duration(value types.String) time.Duration {
	d, _ := time.ParseDuration(value.ValueString())
	return d
}

func known(ctx context.Context, value attr.Value) bool {
	raw, err := value.ToTerraformValue(ctx)
	return err == nil && raw.IsFullyKnown()
}

func stringList(items []string) types.List {
	values := make([]attr.Value, len(items))
	for i, item := range items {
		values[i] = types.StringValue(item)
	}
	return types.ListValueMust(types.StringType, values)
}

// rule validates text, once it is known.
type rule struct {
	wants string
	holds func(string) bool
}

func (r rule) Description(context.Context) string         { return r.wants }
func (r rule) MarkdownDescription(context.Context) string { return r.wants }

func (r rule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if value := req.ConfigValue; !value.IsNull() && !value.IsUnknown() && !r.holds(value.ValueString()) {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), "It must be "+r.wants+".")
	}
}
