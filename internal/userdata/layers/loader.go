package layers

import (
	"context"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Options is all that reading and merging know of the machine and of the keys.
type Options struct {
	// Fetch gets the URL of an #include. If it is nil, includes are left out with a warning.
	Fetch func(ctx context.Context, url string, once bool) ([]byte, error)
	// TemplateNames returns what templates see.
	TemplateNames func() map[string]any
	// IsKey knows the top-level keys, which tell cloud-config without a header from other text.
	IsKey func(string) bool
	// RescueKeys are the paths that are looked for in a part that does not parse.
	RescueKeys [][]string
}

// Loader reads the sources of one machine's settings, which share one budget.
type Loader struct {
	Options
	ctx    context.Context
	budget yamltree.Budget
}

// NewLoader returns a loader whose fetches end with ctx.
func NewLoader(ctx context.Context, options Options) *Loader {
	return &Loader{Options: options, ctx: ctx}
}

// Layer is what one source of settings comes to.
type Layer struct {
	yamltree.Report
	Root               *yamltree.Node
	Scripts, Boothooks []Script
	// Rescued holds the RescueKeys of the parts that do not parse.
	Rescued *yamltree.Node
	// Texts are the parts that were meant as cloud-config, parsed or not.
	Texts []string
	// Configured marks an image with settings for Landfall.
	Configured bool
}
