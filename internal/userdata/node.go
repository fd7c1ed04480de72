package userdata

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kind is the shape of a node.
type kind int

// The kinds of node.
const (
	scalar kind = iota
	list
	mapping
)

// node is a YAML value that remembers where it was written, through any merge.
// Nodes are shared, and so are never changed once built.
type node struct {
	position
	kind kind
	text string
	// plain marks a scalar without quotes, which YAML 1.1 may read as null, a
	// boolean or a number.
	plain bool
	items []*node
	pairs []pair
}

// pair is an entry of a mapping, at the position of its key.
type pair struct {
	key string
	position
	value *node
}

// textNode returns a scalar that is text, whatever it looks like.
func textNode(at position, text string) *node { return &node{position: at, text: text} }

// listNode returns a list.
func listNode(at position, items ...*node) *node {
	return &node{position: at, kind: list, items: items}
}

// mapNode returns a mapping.
func mapNode(at position, pairs ...pair) *node {
	return &node{position: at, kind: mapping, pairs: pairs}
}

// is reports whether n is there and of kind k.
func (n *node) is(k kind) bool { return n != nil && n.kind == k }

// isNull reports whether the value is absent or null.
func (n *node) isNull() bool {
	return n == nil || n.plain && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, n.text)
}

// find returns the index of key in a mapping, or -1.
func (n *node) find(key string) int {
	if n == nil {
		return -1
	}
	return slices.IndexFunc(n.pairs, func(p pair) bool { return p.key == key })
}

// get returns the value of a mapping's key, or nil.
func (n *node) get(key string) *node {
	if i := n.find(key); i >= 0 {
		return n.pairs[i].value
	}
	return nil
}

// with returns a mapping like n, which may be nil, in which key has value.
func (n *node) with(key string, value *node) *node {
	if !n.is(mapping) {
		n = mapNode(value.position)
	}
	result := mapNode(n.position, slices.Clone(n.pairs)...)
	if i := n.find(key); i >= 0 {
		result.pairs[i].value = value
	} else {
		result.pairs = append(result.pairs, pair{key, value.position, value})
	}
	return result
}

// without returns a mapping like n that lacks keys.
func (n *node) without(keys ...string) *node {
	return mapNode(n.position, slices.DeleteFunc(slices.Clone(n.pairs), func(p pair) bool {
		return slices.Contains(keys, p.key)
	})...)
}

// elements returns a list's items, or else the value as the only item.
func (n *node) elements() []*node {
	switch {
	case n.isNull():
		return nil
	case n.kind == list:
		return n.items
	}
	return []*node{n}
}

// boolean reads the words that cloud-init takes for true and false, quoted or not.
func (n *node) boolean() (value, ok bool) {
	if !n.is(scalar) {
		return false, false
	}
	switch strings.ToLower(strings.TrimSpace(n.text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// isFalse reports whether the value is one of the words for false.
func (n *node) isFalse() bool {
	value, ok := n.boolean()
	return ok && !value
}

// isBoolean reports whether YAML 1.1 itself reads the value as a boolean.
func (n *node) isBoolean() bool {
	_, ok := n.boolean()
	return ok && n.plain && n.text != "0" && n.text != "1"
}

// integer reads a whole number: YAML 1.1's if plain, else a decimal.
func (n *node) integer() (int64, bool) {
	text, base := strings.TrimSpace(n.text), 10
	if n.plain && !strings.ContainsAny(text, "oO") {
		base = 0
	}
	value, err := strconv.ParseInt(text, base, 64)
	return value, n.kind == scalar && err == nil
}

// value converts to maps, slices, strings, booleans, ints and nil.
func (n *node) value() any {
	switch {
	case n.kind == mapping:
		values := make(map[string]any, len(n.pairs))
		for _, p := range n.pairs {
			values[p.key] = p.value.value()
		}
		return values
	case n.kind == list:
		values := make([]any, len(n.items))
		for i, item := range n.items {
			values[i] = item.value()
		}
		return values
	case n.isNull():
		return nil
	case n.isBoolean():
		value, _ := n.boolean()
		return value
	}
	if value, ok := n.integer(); ok && n.plain {
		return int(value)
	}
	return n.text
}

// yaml converts to the library's form, for readers with a decoder of their own.
func (n *node) yaml() *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.text, Line: n.line, Column: n.column}
	switch {
	case n.kind == mapping:
		out.Kind = yaml.MappingNode
		for _, p := range n.pairs {
			out.Content = append(out.Content, textNode(p.position, p.key).yaml(), p.value.yaml())
		}
	case n.kind == list:
		out.Kind = yaml.SequenceNode
		for _, item := range n.items {
			out.Content = append(out.Content, item.yaml())
		}
	case !n.plain:
		out.Style = yaml.DoubleQuotedStyle
	}
	out.Tag = out.ShortTag()
	return out
}

// describe names the value's type, for a message.
func (n *node) describe() string {
	switch {
	case n.isNull():
		return "nothing"
	case n.kind == list:
		return "a list"
	case n.kind == mapping:
		return "a mapping"
	case n.isBoolean():
		return "a boolean"
	}
	if _, ok := n.integer(); ok && n.plain {
		return "a number"
	}
	return "text"
}

// hash is the same for values that differ only in their places and the order of their keys.
func (n *node) hash(seed maphash.Seed) uint64 {
	sum := maphash.String(seed, n.text)
	for _, item := range n.items {
		sum = maphash.Comparable(seed, [2]uint64{sum, item.hash(seed)})
	}
	for _, p := range n.pairs {
		sum += maphash.Comparable(seed, [2]uint64{maphash.String(seed, p.key), p.value.hash(seed)})
	}
	return sum
}
