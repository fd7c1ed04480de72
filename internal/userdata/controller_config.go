package userdata

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// MaxControllerConfig bounds the configuration that a controller holds for a node.
const MaxControllerConfig = 128 << 10

// CheckControllerConfig finds what is wrong with a controller's configuration, as far
// as that can be told away from the node. name is what the findings call the text.
func CheckControllerConfig(name string, text []byte) Findings {
	_, d := decodeControllerConfig(name, text)
	return d.Findings()
}

// AddControllerConfig adds the steps, checks, teardown and secrets that a controller holds,
// after those of c. If there is an error, c stays as it is. The lists of c are
// replaced and never written to, so c may be a shallow copy of a Config in use.
func (c *Config) AddControllerConfig(text []byte) Findings {
	added, d := decodeControllerConfig("the controller's configuration", text)
	own := &c.Landfall
	refuseTakenNames(d, own.Steps, added.Steps, func(s *Step) *string { return &s.Name })
	refuseTakenNames(d, own.Checks, added.Checks, func(c *Check) *string { return &c.Name })
	refuseTakenNames(d, own.Teardown, added.Teardown, func(t *Teardown) *string { return &t.Name })
	own.refuseOwnSecrets(d, added.Secrets)
	(&Config{Landfall: *added}).checkVolumeReferences(d, c.recordVolumes())
	checkAfter(d, added.Steps, slices.Concat(own.Steps, added.Steps))
	findings := d.Findings()
	if !findings.HasErrors() {
		own.Secrets = slices.Concat(own.Secrets, added.Secrets)
		own.Steps = slices.Concat(own.Steps, added.Steps)
		own.Checks = slices.Concat(own.Checks, added.Checks)
		own.Teardown = slices.Concat(own.Teardown, added.Teardown)
	}
	return findings
}

// recordVolumes names the volumes that a step can keep its record on.
func (c *Config) recordVolumes() []string {
	var names []string
	for _, volume := range c.Landfall.Volumes {
		names = append(names, volume.Name)
	}
	for _, mount := range c.Mounts {
		if mount.Type != "swap" {
			names = append(names, mount.Name)
		}
	}
	return names
}

func refuseTakenNames[T any](d *decoder, own, added []T, name func(*T) *string) {
	taken := map[string]bool{}
	for i := range own {
		taken[*name(&own[i])] = true
	}
	for i := range added {
		if address := name(&added[i]); taken[*address] {
			d.refuse(d.places[address], yamltree.CodeDuplicate, "the node's user-data or image has one named %s already; choose another name", *address)
		}
	}
}

func decodeControllerConfig(name string, text []byte) (*Landfall, *decoder) {
	added, d := new(Landfall), newDecoder()
	whole := yamltree.Place{Position: yamltree.Position{Origin: yamltree.FromUser, File: name}}
	switch {
	case len(text) > MaxControllerConfig:
		d.Errorf(whole, yamltree.CodeTooLarge, "is over %d KiB; let a step fetch what is large", MaxControllerConfig>>10)
		return added, d
	case !utf8.Valid(text) || slices.Contains(text, 0):
		d.Errorf(whole, yamltree.CodeEncoding, "is not text in UTF-8; save it as that")
		return added, d
	case strings.HasPrefix(string(text), "## template:"):
		d.Errorf(whole, yamltree.CodeTemplate, "cannot be a template; fill in the values first")
		return added, d
	}
	root := yamltree.ParseSettings(yamltree.Document{Origin: yamltree.FromUser, File: name, Text: yamltree.CleanText(string(text))}, &d.Report)
	if root == nil {
		return added, d
	}
	ours := keepOnly(d, root, whole, "landfall").Get("landfall")
	if ours.IsNull() {
		return added, d
	}
	at := whole.Child("landfall", ours.Position)
	if ours.Is(yamltree.Mapping) {
		ours = keepOnly(d, ours, at, "steps", "checks", "teardown", "secrets")
	}
	d.into(added, ours, at)
	return added, d
}

// keepOnly returns a mapping with the given keys, and reports each other one.
func keepOnly(d *decoder, n *yamltree.Node, at yamltree.Place, keys ...string) *yamltree.Node {
	kept := yamltree.MapNode(n.Position)
	for _, p := range n.Pairs {
		if slices.Contains(keys, p.Key) {
			kept.Pairs = append(kept.Pairs, p)
			continue
		}
		d.Errorf(at.Child(p.Key, p.Position), yamltree.CodeUnknownKey,
			"a controller can give only landfall.steps, landfall.checks, landfall.teardown and landfall.secrets; the rest belongs in user-data%s", yamltree.DidYouMean(p.Key, keys))
	}
	return kept
}
