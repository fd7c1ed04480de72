package userdata

import (
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// written is where a Config's values were written, for findings made after Load.
type written struct {
	// values are by address, and keys are those of the top level that were given.
	values map[any]yamltree.Place
	keys   map[string]yamltree.Place
	given  map[any]bool
}

func (w *written) keepPlaces(d *decoder) {
	w.values, w.keys, w.given = d.places, map[string]yamltree.Place{}, d.given
	for address := range d.given {
		if at := d.places[address]; at.Key != "" && !strings.ContainsAny(at.Key, ".[") {
			w.keys[at.Key] = at
		}
	}
}

// Has reports whether any source gives a top-level key.
func (c *Config) Has(key string) bool {
	_, ok := c.keys[key]
	return ok
}

// Gives reports whether any source writes the value at an address in the Config.
func (c *Config) Gives(address any) bool { return c.given[address] }

// Report gathers the warnings of the code that knows what is done with a Config.
type Report struct {
	places written
	found  yamltree.Report
}

// NewReport returns an empty report on c.
func (c *Config) NewReport() *Report { return &Report{places: c.written} }

// BadValue warns of the value at an address in the Config.
func (r *Report) BadValue(address any, format string, args ...any) {
	r.found.Warnf(r.places.values[address], yamltree.CodeBadValue, format, args...)
}

// UnknownName warns that the value at an address names something that is not there.
func (r *Report) UnknownName(address any, format string, args ...any) {
	r.found.Warnf(r.places.values[address], yamltree.CodeUnknownName, format, args...)
}

// KeyOmitted warns, if the user gave a top-level key, that list leaves out its module.
func (r *Report) KeyOmitted(key, list, module string) {
	if at := r.places.keys[key]; at.Origin == yamltree.FromUser {
		r.omitted(at, list, module)
	}
}

// ValueOmitted warns that list leaves out the module for the value at an address.
func (r *Report) ValueOmitted(address any, list, module string) {
	r.omitted(r.places.values[address], list, module)
}

func (r *Report) omitted(at yamltree.Place, list, module string) {
	given := r.places.keys[list]
	r.found.Warnf(at, yamltree.CodeNoEffect, "is not applied, as in cloud-init, because %s (%s:%d) leaves out %s; add it there",
		list, given.File, given.Line, module)
}

// Findings returns the warnings so far.
func (r *Report) Findings() Findings { return r.found.Findings() }

// MayHaveUser reports whether a user whom users does not name could exist all the same.
func (c *Config) MayHaveUser(name string) bool { return c.mayHaveUser(name) }
