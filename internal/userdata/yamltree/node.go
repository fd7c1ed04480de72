package yamltree

import (
	"hash/maphash"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kind is the shape of a node.
type Kind int

// The kinds of node.
const (
	Scalar Kind = iota
	List
	Mapping
)

// Node is a YAML value that remembers where it was written, through any merge.
// Nodes are shared, and so are never changed once built.
type Node struct {
	Position
	Kind Kind
	Text string
	// Plain marks a scalar without quotes, which YAML 1.1 may read as null, a
	// boolean or a number.
	Plain bool
	Items []*Node
	Pairs []Pair
}

// Pair is an entry of a mapping, at the position of its key.
type Pair struct {
	Key string
	Position
	Value *Node
}

// TextNode returns a scalar that is text, whatever it looks like.
func TextNode(at Position, text string) *Node { return &Node{Position: at, Text: text} }

// ListNode returns a list.
func ListNode(at Position, items ...*Node) *Node {
	return &Node{Position: at, Kind: List, Items: items}
}

// MapNode returns a mapping.
func MapNode(at Position, pairs ...Pair) *Node {
	return &Node{Position: at, Kind: Mapping, Pairs: pairs}
}

// Is reports whether n is there and of kind k.
func (n *Node) Is(k Kind) bool { return n != nil && n.Kind == k }

// IsNull reports whether the value is absent or null.
func (n *Node) IsNull() bool {
	return n == nil || n.Plain && slices.Contains([]string{"", "~", "null", "Null", "NULL"}, n.Text)
}

// Find returns the index of key in a mapping, or -1.
func (n *Node) Find(key string) int {
	if n == nil {
		return -1
	}
	return slices.IndexFunc(n.Pairs, func(p Pair) bool { return p.Key == key })
}

// Get returns the value of a mapping's key, or nil.
func (n *Node) Get(key string) *Node {
	if i := n.Find(key); i >= 0 {
		return n.Pairs[i].Value
	}
	return nil
}

// With returns a mapping like n, which may be nil, in which key has value.
func (n *Node) With(key string, value *Node) *Node {
	if !n.Is(Mapping) {
		n = MapNode(value.Position)
	}
	result := MapNode(n.Position, slices.Clone(n.Pairs)...)
	if i := n.Find(key); i >= 0 {
		result.Pairs[i].Value = value
	} else {
		result.Pairs = append(result.Pairs, Pair{key, value.Position, value})
	}
	return result
}

// Without returns a mapping like n that lacks keys.
func (n *Node) Without(keys ...string) *Node {
	return MapNode(n.Position, slices.DeleteFunc(slices.Clone(n.Pairs), func(p Pair) bool {
		return slices.Contains(keys, p.Key)
	})...)
}

// Elements returns a list's items, or else the value as the only item.
func (n *Node) Elements() []*Node {
	switch {
	case n.IsNull():
		return nil
	case n.Kind == List:
		return n.Items
	}
	return []*Node{n}
}

// Boolean reads the words that cloud-init takes for true and false, quoted or not.
func (n *Node) Boolean() (value, ok bool) {
	if !n.Is(Scalar) {
		return false, false
	}
	switch strings.ToLower(strings.TrimSpace(n.Text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

// IsFalse reports whether the value is one of the words for false.
func (n *Node) IsFalse() bool {
	value, ok := n.Boolean()
	return ok && !value
}

// IsBoolean reports whether YAML 1.1 itself reads the value as a boolean.
func (n *Node) IsBoolean() bool {
	_, ok := n.Boolean()
	return ok && n.Plain && n.Text != "0" && n.Text != "1"
}

// Integer reads a whole number: YAML 1.1's if plain, else a decimal.
func (n *Node) Integer() (int64, bool) {
	text, base := strings.TrimSpace(n.Text), 10
	if n.Plain && !strings.ContainsAny(text, "oO") {
		base = 0
	}
	value, err := strconv.ParseInt(text, base, 64)
	return value, n.Kind == Scalar && err == nil
}

// Value converts to maps, slices, strings, booleans, ints and nil.
func (n *Node) Value() any {
	switch {
	case n.Kind == Mapping:
		values := make(map[string]any, len(n.Pairs))
		for _, p := range n.Pairs {
			values[p.Key] = p.Value.Value()
		}
		return values
	case n.Kind == List:
		values := make([]any, len(n.Items))
		for i, item := range n.Items {
			values[i] = item.Value()
		}
		return values
	case n.IsNull():
		return nil
	case n.IsBoolean():
		value, _ := n.Boolean()
		return value
	}
	if value, ok := n.Integer(); ok && n.Plain {
		return int(value)
	}
	return n.Text
}

// YAML converts to the library's form, for readers with a decoder of their own.
func (n *Node) YAML() *yaml.Node {
	out := &yaml.Node{Kind: yaml.ScalarNode, Value: n.Text, Line: n.Line, Column: n.Column}
	switch {
	case n.Kind == Mapping:
		out.Kind = yaml.MappingNode
		for _, p := range n.Pairs {
			out.Content = append(out.Content, TextNode(p.Position, p.Key).YAML(), p.Value.YAML())
		}
	case n.Kind == List:
		out.Kind = yaml.SequenceNode
		for _, item := range n.Items {
			out.Content = append(out.Content, item.YAML())
		}
	case !n.Plain:
		out.Style = yaml.DoubleQuotedStyle
	}
	out.Tag = out.ShortTag()
	return out
}

// Describe names the value's type, for a message.
func (n *Node) Describe() string {
	switch {
	case n.IsNull():
		return "nothing"
	case n.Kind == List:
		return "a list"
	case n.Kind == Mapping:
		return "a mapping"
	case n.IsBoolean():
		return "a boolean"
	}
	if _, ok := n.Integer(); ok && n.Plain {
		return "a number"
	}
	return "text"
}

// Hash is the same for values that differ only in their places and the order of their keys.
func (n *Node) Hash(seed maphash.Seed) uint64 {
	sum := maphash.String(seed, n.Text)
	for _, item := range n.Items {
		sum = maphash.Comparable(seed, [2]uint64{sum, item.Hash(seed)})
	}
	for _, p := range n.Pairs {
		sum += maphash.Comparable(seed, [2]uint64{maphash.String(seed, p.Key), p.Value.Hash(seed)})
	}
	return sum
}
