package userdata

import "context"

// loaderOptions is all that reading and merging know of the machine and of the keys.
type loaderOptions struct {
	// fetch gets the URL of an #include. If it is nil, includes are left out with a warning.
	fetch func(ctx context.Context, url string, once bool) ([]byte, error)
	// templateNames returns what templates see.
	templateNames func() map[string]any
	// isKey knows the top-level keys, which tell cloud-config without a header from other text.
	isKey func(string) bool
	// rescueKeys are the paths that are looked for in a part that does not parse.
	rescueKeys [][]string
}

// loader reads the sources of one machine's settings, which share one budget.
type loader struct {
	loaderOptions
	ctx    context.Context
	budget budget
}

// newLoader returns a loader whose fetches end with ctx.
func newLoader(ctx context.Context, options loaderOptions) *loader {
	return &loader{loaderOptions: options, ctx: ctx}
}

// layer is what one source of settings comes to.
type layer struct {
	report
	root               *node
	scripts, boothooks []Script
	// rescued holds the rescueKeys of the parts that do not parse.
	rescued *node
	// texts are the parts that were meant as cloud-config, parsed or not.
	texts []string
	// configured marks an image with settings for Landfall.
	configured bool
}
