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
	"github.com/landfall-agent/landfall/internal/userdata/layers"
	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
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
	*layers.Loader
	input *Input
}

// newLoading tells a loader the little that it must know of the machine and the keys.
func newLoading(ctx context.Context, input *Input) loading {
	topLevel := sync.OnceValue(func() fields {
		return slices.DeleteFunc(fieldsOf(reflect.TypeFor[Config]()), func(f field) bool { return !f.stored() })
	})
	return loading{input: input, Loader: layers.NewLoader(ctx, layers.Options{
		Fetch: input.Fetch,
		TemplateNames: sync.OnceValue(func() map[string]any {
			names := TemplateNames(InstanceData(input.Instance, input.Image.Distro))
			if input.Preview {
				names["ds"] = jinja.Anything{}
			}
			return names
		}),
		IsKey: func(key string) bool {
			_, known := topLevel().named(key)
			return known
		},
		RescueKeys: append(reportingKeys(), loginKeys()...),
	})}
}

// Load merges and checks the input. The Config is never nil. If there is an
// error it holds only the image's and the platform's settings and the user's
// login, so that someone can still get in, and whom the user wants told, so that
// someone hears of it. Vendor-data with an error is left out with a warning,
// since the user cannot fix it. An error that costs only one module is a warning on
// the machine, where that module's step reports it, and an error in a preview.
func Load(ctx context.Context, input Input) (*Config, Findings) {
	input.Name = cmp.Or(input.Name, "user-data")
	l := newLoading(ctx, &input)
	var config *Config
	var found yamltree.Report
	found.Guard(yamltree.Document{Origin: yamltree.FromUser, File: input.Name}.Whole(), func() { config = l.load(&found) })
	if config == nil {
		config, _ = decodeConfig(yamltree.MapNode(yamltree.Position{}))
	}
	config.PartialCause = cmp.Or(found.Partial, yamltree.Brief(input.Image.Unreadable))
	config.Partial = config.PartialCause != ""
	config.Distro = input.Image.Distro
	config.UserData, config.SharedWarnings = input.UserData, sharedWarnings(&found)
	if len(input.VendorData) > 0 {
		config.RawVendorData = input.VendorData[0]
	}
	config.Configured = config.Configured || len(bytes.TrimSpace(input.UserData)) > 0 || found.Stopped
	findings := found.Findings()
	for i := range findings {
		if findings[i].Confined && input.Preview {
			findings[i].Severity = Error
		}
	}
	return config, findings
}

func (l loading) load(findings *yamltree.Report) *Config {
	from := l.input.Image
	image := l.ReadImageLayer(layers.ImageSources{
		Builtin: builtinSettings(from.Distro), Cloud: from.Cloud, Landfall: from.Landfall,
		CommandLine: from.CommandLine, Platform: l.input.PlatformConfig,
	})
	// The user's is read before the vendors', which get what it leaves of the budget.
	user := l.readGivenLayer(yamltree.FromUser, l.input.Name, l.input.UserData)
	if l.input.Preview && strings.TrimSpace(yamltree.CleanText(string(l.input.UserData))) == "" {
		user.Warnf(yamltree.Place{Position: user.Root.Position}, yamltree.CodeNoEffect, "the file is empty")
	}
	var vendors []*layers.Layer
	if !user.Stopped {
		vendors = l.readVendorLayers(layers.Overlay(image.Root, user.Root))
	}

	config, found := l.build(slices.Concat([]*layers.Layer{image}, vendors, []*layers.Layer{user}))
	if len(vendors) > 0 && len(found.Errors()) > 0 {
		if without, rest := l.build([]*layers.Layer{image, user}); len(rest.Errors()) == 0 {
			for _, e := range found.Errors() {
				rest.Keep(e.Skip("; so vendor-data is not applied"))
			}
			config, found = without, rest
		}
	}
	findings.Take(found)
	if len(found.Errors()) > 0 {
		config = salvage(image.Root, user, len(l.input.Instance.SSHKeys) == 0)
	}
	config.Configured = image.Configured
	return config
}

// readGivenLayer reads user-data or vendor-data.
func (l loading) readGivenLayer(from yamltree.Origin, name string, data []byte) *layers.Layer {
	given := l.ReadLayer(from, name, data)
	given.Root = dropImageKeys(&given.Report, given.Root, reflect.TypeFor[Config](), yamltree.Place{})
	return given
}

func (l loading) readVendorLayers(settings *yamltree.Node) []*layers.Layer {
	var vendors []*layers.Layer
	for i, data := range l.input.VendorData {
		key, name := "vendor_data", "vendor-data"
		if i > 0 {
			key, name = "vendor_data2", "vendor-data2"
		}
		if len(data) > 0 && !settings.Get(key).Get("enabled").IsFalse() {
			vendors = append(vendors, l.readGivenLayer(yamltree.FromVendor, name, data))
		}
	}
	return vendors
}

// build merges layers, the later over the earlier, and decodes the result.
func (l loading) build(stack []*layers.Layer) (*Config, *yamltree.Report) {
	var found yamltree.Report
	var scripts, boothooks []Script
	root := yamltree.MapNode(yamltree.Position{})
	for _, next := range stack {
		found.Take(&next.Report)
		root = layers.Cover(&found, root, next.Root, "to keep it, repeat it there")
		scripts, boothooks = layers.AppendScripts(scripts, next.Scripts), layers.AppendScripts(boothooks, next.Boothooks)
	}
	config, d := decodeConfined(root)
	config.Scripts, config.Boothooks = scripts, boothooks
	if !d.Stopped {
		config.checkUserReferences(d, l.input)
		d.warnOfPlaceholders(root, yamltree.Place{}, wholeValues)
	}
	found.Take(&d.Report)
	return config, &found
}

func decodeConfig(root *yamltree.Node) (*Config, *decoder) {
	config, d := new(Config), newDecoder()
	d.Guard(yamltree.Place{Position: root.Position}, func() { d.structure(reflect.ValueOf(config).Elem(), root, yamltree.Place{}) })
	return config, d
}
