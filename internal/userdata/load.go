package userdata

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/landfall-agent/landfall/internal/userdata/jinja"
)

// Input is everything that configures a machine.
type Input struct {
	Image Image
	// PlatformConfig is cloud-config from the platform itself. It needs no header.
	PlatformConfig []byte
	// VendorData is in rising order of precedence.
	VendorData [][]byte
	UserData   []byte
	// Name is what findings call the user-data. The default is "user-data".
	Name     string
	Instance Instance
	// Preview is set away from the machine, where Instance is only an example.
	// Templates may then name any of the platform's own metadata.
	Preview bool
	// Fetch gets the URL of an #include. If it is nil, includes are left out
	// with a warning.
	Fetch func(ctx context.Context, url string, once bool) ([]byte, error)
}

// loading is the state of one Load.
type loading struct {
	*loader
	input *Input
}

// newLoading tells a loader the little that it must know of the machine and the keys.
func newLoading(ctx context.Context, input *Input) loading {
	topLevel := sync.OnceValue(func() fields {
		return slices.DeleteFunc(fieldsOf(reflect.TypeFor[Config]()), func(f field) bool { return !f.stored() })
	})
	return loading{input: input, loader: newLoader(ctx, loaderOptions{
		fetch: input.Fetch,
		templateNames: sync.OnceValue(func() map[string]any {
			names := TemplateNames(InstanceData(input.Instance, input.Image.Distro))
			if input.Preview {
				names["ds"] = jinja.Anything{}
			}
			return names
		}),
		isKey: func(key string) bool {
			_, known := topLevel().named(key)
			return known
		},
		rescueKeys: append(reportingKeys(), loginKeys()...),
	})}
}

// Load merges and checks the input. The Config is never nil. If there is an
// error it holds only the image's and the platform's settings and the user's
// login, so that someone can still get in, and whom the user wants told, so that
// someone hears of it. Vendor-data with an error is left out with a warning,
// since the user cannot fix it.
func Load(ctx context.Context, input Input) (*Config, Findings) {
	input.Name = cmp.Or(input.Name, "user-data")
	l := newLoading(ctx, &input)
	var config *Config
	var found report
	found.guard(document{origin: fromUser, file: input.Name}.whole(), func() { config = l.load(&found) })
	if config == nil {
		config, _ = decodeConfig(mapNode(position{}))
	}
	config.PartialCause = cmp.Or(found.partial, brief(input.Image.Unreadable))
	config.Partial = config.PartialCause != ""
	config.Distro = input.Image.Distro
	config.UserData, config.SharedWarnings = input.UserData, sharedWarnings(&found)
	if len(input.VendorData) > 0 {
		config.RawVendorData = input.VendorData[0]
	}
	config.Configured = config.Configured || len(bytes.TrimSpace(input.UserData)) > 0 || found.stopped
	return config, found.findings()
}

func (l loading) load(findings *report) *Config {
	from := l.input.Image
	image := l.readImageLayer(imageSources{
		builtin: builtinSettings(from.Distro), cloud: from.Cloud, landfall: from.Landfall,
		commandLine: from.CommandLine, platform: l.input.PlatformConfig,
	})
	// The user's is read before the vendors', which get what it leaves of the budget.
	user := l.readGivenLayer(fromUser, l.input.Name, l.input.UserData)
	if l.input.Preview && strings.TrimSpace(cleanText(string(l.input.UserData))) == "" {
		user.warnf(place{position: user.root.position}, codeNoEffect, "the file is empty")
	}
	var vendors []*layer
	if !user.stopped {
		vendors = l.readVendorLayers(overlay(image.root, user.root))
	}

	config, found := l.build(slices.Concat([]*layer{image}, vendors, []*layer{user}))
	if len(vendors) > 0 && len(found.errors()) > 0 {
		if without, rest := l.build([]*layer{image, user}); len(rest.errors()) == 0 {
			for _, e := range found.errors() {
				rest.keep(e.skip("; so vendor-data is not applied"))
			}
			config, found = without, rest
		}
	}
	findings.take(found)
	if len(found.errors()) > 0 {
		config = salvage(image.root, user, len(l.input.Instance.SSHKeys) == 0)
	}
	config.Configured = image.configured
	return config
}

// readGivenLayer reads user-data or vendor-data.
func (l loading) readGivenLayer(from origin, name string, data []byte) *layer {
	given := l.readLayer(from, name, data)
	given.root = dropImageKeys(&given.report, given.root, reflect.TypeFor[Config](), place{})
	return given
}

func (l loading) readVendorLayers(settings *node) []*layer {
	var vendors []*layer
	for i, data := range l.input.VendorData {
		key, name := "vendor_data", "vendor-data"
		if i > 0 {
			key, name = "vendor_data2", "vendor-data2"
		}
		if len(data) > 0 && !settings.get(key).get("enabled").isFalse() {
			vendors = append(vendors, l.readGivenLayer(fromVendor, name, data))
		}
	}
	return vendors
}

// build merges layers, the later over the earlier, and decodes the result.
func (l loading) build(stack []*layer) (*Config, *report) {
	var found report
	var scripts, boothooks []Script
	root := mapNode(position{})
	for _, next := range stack {
		found.take(&next.report)
		root = cover(&found, root, next.root, "to keep it, repeat it there")
		scripts, boothooks = appendScripts(scripts, next.scripts), appendScripts(boothooks, next.boothooks)
	}
	config, d := decodeConfig(root)
	config.Scripts, config.Boothooks = scripts, boothooks
	if !d.stopped {
		config.checkUserReferences(d, l.input)
		d.warnOfPlaceholders(root, place{}, wholeValues)
	}
	found.take(&d.report)
	return config, &found
}

func decodeConfig(root *node) (*Config, *decoder) {
	config, d := new(Config), newDecoder()
	d.guard(place{position: root.position}, func() { d.structure(reflect.ValueOf(config).Elem(), root, place{}) })
	return config, d
}
