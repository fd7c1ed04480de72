package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// privateState is what Terraform keeps for a resource beside its attributes.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func hasFlag(ctx context.Context, private privateState, key string) bool {
	value, _ := private.GetKey(ctx, key) // fails only for a reserved key
	return len(value) > 0
}

func setFlag(ctx context.Context, private privateState, key string, is bool) diag.Diagnostics {
	if is {
		return private.SetKey(ctx, key, []byte("true"))
	}
	return private.SetKey(ctx, key, nil)
}
