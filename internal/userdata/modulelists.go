package userdata

import (
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func (m *Module) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	parts := n.Elements()
	if n.Kind == yamltree.Mapping {
		parts = []*yamltree.Node{n.Get("name"), n.Get("frequency")}
	}
	if len(parts) == 0 || !parts[0].Is(yamltree.Scalar) {
		d.wrongType(n, at, "a module's name or [name, frequency]")
		return
	}
	m.Name = strings.TrimPrefix(strings.ReplaceAll(strings.TrimSpace(parts[0].Text), "-", "_"), "cc_")
	if m.Name == "ubuntu_advantage" { // as older images list it
		m.Name = "ubuntu_pro"
	}
	if !isKnownModule(m.Name) {
		d.Warnf(at, yamltree.CodeUnsupported, "Landfall has no module %s, so it is not run; do the same with runcmd or landfall.steps", m.Name)
	}
	if len(parts) > 2 || n.Get("args") != nil {
		d.Warnf(at, yamltree.CodeUnsupported, "a module's arguments are not used; set the module's own key")
	}
	if len(parts) < 2 || parts[1].IsNull() {
		return
	}
	frequencies := map[string]string{"always": PerBoot, "once-per-instance": PerInstance, "once": PerOnce}
	if m.Per = frequencies[strings.TrimSpace(parts[1].Text)]; m.Per == "" {
		d.Warnf(at, yamltree.CodeBadValue, "the frequency is not always, once-per-instance or once, so the module keeps its own")
	}
}

func (*Module) schema() schema { return anyOf(oneOrListOf(ofType("string")), ofType("object")) }

func (c *Config) resolveModules(d *decoder) {
	c.Frequencies = map[string]string{}
	for _, module := range slices.Concat(c.InitModules, c.ConfigModules, c.FinalModules) {
		if module.Per != "" {
			c.Frequencies[module.Name] = module.Per
		}
	}
	c.ToolKeys.check(d)
	c.keepPlaces(d)
}

// ListsModule reports whether any of the module lists names a module.
func (c *Config) ListsModule(name string) bool {
	return slices.ContainsFunc(slices.Concat(c.InitModules, c.ConfigModules, c.FinalModules), func(m Module) bool { return m.Name == name })
}
