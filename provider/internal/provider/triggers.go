package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/mapplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func triggersAttribute(description string, replaces func(ctx context.Context, before, after types.Map) bool) schema.MapAttribute {
	const edits = "Adding, removing or renaming a key replaces nothing."
	return schema.MapAttribute{
		Optional: true, ElementType: types.StringType, MarkdownDescription: description + " " + edits,
		PlanModifiers: []planmodifier.Map{mapplanmodifier.RequiresReplaceIf(
			func(ctx context.Context, req planmodifier.MapRequest, resp *mapplanmodifier.RequiresReplaceIfFuncResponse) {
				resp.RequiresReplace = replaces(ctx, req.StateValue, req.PlanValue)
			}, edits, edits)},
	}
}

// valueChanged reports whether a key that stays has another value, or may have. A key
// that comes or goes, as all do after an import, says nothing about the machine.
func valueChanged(_ context.Context, before, after types.Map) bool {
	if after.IsUnknown() {
		return len(before.Elements()) > 0
	}
	values := after.Elements()
	for key, was := range before.Elements() {
		if is, stays := values[key]; stays && !is.Equal(was) {
			return true
		}
	}
	return false
}

// valueChangedOrUnknown also counts a new key whose value is unknown, since that belongs
// to something that is being replaced.
func valueChangedOrUnknown(ctx context.Context, before, after types.Map) bool {
	return valueChanged(ctx, before, after) || !known(ctx, after)
}
