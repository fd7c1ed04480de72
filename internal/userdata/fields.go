package userdata

import (
	"reflect"
	"slices"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// Keys of fields that stand for something other than one key.
const (
	entryKey  = "*"
	otherKeys = "..."
)

// field is a struct field and what its tags say.
type field struct {
	index []int
	typ   reflect.Type
	// keys holds the current spelling first.
	keys     []string
	traits   []string
	enum     []string
	fallback string
	doc      string
}

func (f field) is(trait string) bool { return slices.Contains(f.traits, trait) }

// stored reports whether the field holds its key's value.
func (f field) stored() bool { return !f.is("unsupported") && !f.is("ignored") }

func (f field) special() bool { return f.keys[0] == entryKey || f.keys[0] == otherKeys }

func (f field) defaultNode() *yamltree.Node {
	// Most defaults are one word, which needs no parser.
	if !strings.ContainsAny(f.fallback, "['") {
		return &yamltree.Node{Text: f.fallback, Plain: true}
	}
	return yamltree.ParseYAML(yamltree.Document{Text: f.fallback}, new(yamltree.Report))
}

type fields []field

// fieldsOf lists the tagged fields of a struct and of those that it embeds.
func fieldsOf(t reflect.Type) fields {
	if t.Kind() != reflect.Struct {
		return nil
	}
	var all fields
	for i := range t.NumField() {
		sf := t.Field(i)
		if sf.Anonymous {
			for _, f := range fieldsOf(sf.Type) {
				f.index = append([]int{i}, f.index...)
				all = append(all, f)
			}
		} else if keys := sf.Tag.Get("key"); keys != "" {
			all = append(all, field{
				index: []int{i}, typ: sf.Type, keys: strings.Split(keys, ","),
				traits: yamltree.SplitAt(sf.Tag.Get("is"), ","), enum: yamltree.SplitAt(sf.Tag.Get("enum"), "|"),
				fallback: sf.Tag.Get("default"), doc: sf.Tag.Get("doc"),
			})
		}
	}
	return all
}

func (fs fields) first(match func(field) bool) (field, bool) {
	if i := slices.IndexFunc(fs, match); i >= 0 {
		return fs[i], true
	}
	return field{}, false
}

// named finds the field for a key that a user wrote.
func (fs fields) named(key string) (field, bool) {
	return fs.first(func(f field) bool { return !f.special() && slices.Contains(f.keys, key) })
}

func (fs fields) special(key string) (field, bool) {
	return fs.first(func(f field) bool { return f.keys[0] == key })
}

func (fs fields) short() (field, bool) {
	return fs.first(func(f field) bool { return f.is("short") })
}

// keys lists every key, current spellings first.
func (fs fields) keys() []string {
	var current, other []string
	for _, f := range fs {
		if !f.special() {
			current, other = append(current, f.keys[0]), append(other, f.keys[1:]...)
		}
	}
	return append(current, other...)
}

// SplitAt splits text, trims the pieces and drops the empty ones.
