package userdata

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

// maxFields counts every key of every entry that is decoded, given or not.
const maxFields = 400_000

// A form is a type that is written in a way that struct tags cannot describe.
type form interface {
	decode(d *decoder, n *yamltree.Node, at yamltree.Place)
	schema() schema
}

// A finisher is a struct that is checked and normalised once its keys are read.
type finisher interface {
	finish(d *decoder)
}

// decoder fills a Config from nodes. It goes on after an error, so that all
// are found at once.
type decoder struct {
	yamltree.Report
	// places maps the address of each value to where it was written, or to
	// where its parent was if it was not.
	places map[any]yamltree.Place
	given  map[any]bool
	// entryPlaces does the same for the entries of maps, which have no address.
	entryPlaces map[any]map[string]yamltree.Place
	// failed holds the keys that have an error, which is not reported twice.
	failed map[string]bool
	fields map[reflect.Type]fields
	// room is how many more bytes file contents may unpack to.
	room        int
	unknownKeys int
	fieldCount  int
}

func newDecoder() *decoder {
	return &decoder{
		places: map[any]yamltree.Place{}, given: map[any]bool{}, failed: map[string]bool{},
		entryPlaces: map[any]map[string]yamltree.Place{}, fields: map[reflect.Type]fields{}, room: MaxSize,
	}
}

func (d *decoder) fieldsOf(t reflect.Type) fields {
	if _, known := d.fields[t]; !known {
		d.fields[t] = fieldsOf(t)
	}
	return d.fields[t]
}

// spend counts values that are about to be made, and reports whether they may be.
// A short entry can stand for many: a name in users has two dozen fields.
func (d *decoder) spend(values int, at yamltree.Place) bool {
	if d.fieldCount += values; d.fieldCount > maxFields {
		d.Stopf(at, yamltree.CodeTooLarge, "with the keys that its entries leave out, the configuration has over %d values; use fewer entries", maxFields)
	}
	return !d.Stopped
}

// refuse reports an error, unless the key has one already.
func (d *decoder) refuse(at yamltree.Place, code, format string, args ...any) {
	if !d.failed[at.Key] && !d.Stopped {
		d.failed[at.Key] = true
		d.Errorf(at, code, format, args...)
	}
}

// invalid reports an error in the decoded value at an address.
func (d *decoder) invalid(address any, format string, args ...any) {
	d.refuse(d.places[address], yamltree.CodeBadValue, format, args...)
}

func (d *decoder) wrongType(n *yamltree.Node, at yamltree.Place, want string) {
	hint := ""
	if n.Kind == yamltree.Mapping && len(n.Pairs) == 1 && strings.Contains(want, "text") {
		hint = "; YAML reads text with ': ' in it as a mapping, so put it in quotes"
	}
	d.refuse(at, yamltree.CodeWrongType, "needs %s, not %s%s", want, n.Describe(), hint)
}

// into decodes n into what address points at.
func (d *decoder) into(address any, n *yamltree.Node, at yamltree.Place) {
	d.decode(reflect.ValueOf(address).Elem(), n, at, field{})
}

func (d *decoder) decode(v reflect.Value, n *yamltree.Node, at yamltree.Place, f field) {
	if !d.spend(1, at) {
		return
	}
	d.places[v.Addr().Interface()] = at
	if n.IsNull() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case form:
		target.decode(d, n, at)
	case **yaml.Node:
		*target = n.YAML()
	case *any:
		*target = n.Value()
	case *time.Duration:
		*target = d.duration(n, at)
	case *string:
		*target = d.text(n, at, f)
	case *bool:
		*target = d.boolean(n, at)
	case *int:
		*target = d.count(n, at)
	default:
		d.compound(v, n, at, f)
	}
}

func (d *decoder) compound(v reflect.Value, n *yamltree.Node, at yamltree.Place, f field) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(v.Elem(), n, at, f)
	case reflect.Struct:
		d.structure(v, n, at)
	case reflect.Map:
		d.dictionary(v, n, at)
	default:
		if name, ok := d.fieldsOf(v.Type().Elem()).special(entryKey); ok {
			d.namedList(v, name, n, at)
		} else {
			d.list(v, n, at, f)
		}
	}
}

func (d *decoder) structure(v reflect.Value, n *yamltree.Node, at yamltree.Place) {
	all := d.fieldsOf(v.Type())
	if short, ok := all.short(); ok && n.Kind == yamltree.Scalar {
		n = yamltree.MapNode(n.Position).With(short.keys[0], n)
	}
	if n.Kind != yamltree.Mapping {
		d.wrongType(n, at, "a mapping of keys")
		return
	}
	written := map[string]yamltree.Pair{}
	rest, takesRest := all.special(otherKeys)
	others := yamltree.MapNode(n.Position)
	for _, p := range n.Pairs {
		f, known := all.named(p.Key)
		switch {
		case !known && takesRest:
			others.Pairs = append(others.Pairs, p)
		case !known:
			d.unknownKey(v.Type(), p, at)
		case f.is("unsupported"):
			d.unsupportedKey(f, p, at)
		default:
			written[f.keys[0]] = p
		}
	}
	for _, f := range all {
		if f.stored() && !f.special() {
			d.field(v.FieldByIndex(f.index), f, written[f.keys[0]], at)
		}
	}
	if takesRest {
		d.decode(v.FieldByIndex(rest.index), others, at, rest)
	}
	if target, ok := reflect.TypeAssert[finisher](v.Addr()); ok && !d.Stopped {
		target.finish(d)
	}
}

// field decodes one key of a struct. The pair is zero if the key is absent.
func (d *decoder) field(v reflect.Value, f field, p yamltree.Pair, parent yamltree.Place) {
	n, at := p.Value, parent.Child(f.keys[0], parent.Position)
	if n != nil {
		at = parent.Child(p.Key, p.Position)
	}
	if f.is("optional") && n != nil && n.IsBoolean() {
		if !n.IsFalse() {
			d.Warnf(at, yamltree.CodeBadValue, "needs text, and true is ignored; put it in quotes if you mean the word")
		}
		n = nil
	}
	_, isForm := reflect.TypeAssert[form](v.Addr())
	switch {
	case !n.IsNull():
		d.given[v.Addr().Interface()] = true
	case n != nil && f.is("bare"), v.Kind() == reflect.Struct && !isForm:
		n = yamltree.MapNode(at.Position)
	case n != nil && v.Kind() == reflect.Slice:
		// A list that is written as null is empty, whatever its default.
		// That is also how `user` takes sudo and groups from the default user.
		if v.Type() == reflect.TypeFor[Rules]() || v.Type() == reflect.TypeFor[Names]() {
			d.given[v.Addr().Interface()] = true
		}
	case f.fallback != "":
		n = f.defaultNode()
	}
	d.decode(v, n, at, f)
	if f.is("required") && v.IsZero() {
		d.refuse(at, yamltree.CodeMissingKey, "is required")
	}
}

func (d *decoder) dictionary(v reflect.Value, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.Mapping {
		d.wrongType(n, at, "a mapping")
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	places := map[string]yamltree.Place{}
	d.entryPlaces[v.Addr().Interface()] = places
	for _, p := range n.Pairs {
		value := reflect.New(v.Type().Elem()).Elem()
		places[p.Key] = at.Child(p.Key, p.Position)
		d.decode(value, p.Value, places[p.Key], field{})
		v.SetMapIndex(reflect.ValueOf(p.Key), value)
	}
}

// namedList reads a mapping into a slice, to keep its order.
func (d *decoder) namedList(v reflect.Value, name field, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.Mapping {
		d.wrongType(n, at, "a mapping")
		return
	}
	pairs := slices.DeleteFunc(slices.Clone(n.Pairs), func(p yamltree.Pair) bool { return p.Value.IsNull() })
	v.Set(reflect.MakeSlice(v.Type(), len(pairs), len(pairs)))
	for i, p := range pairs {
		entryAt := at.Child(p.Key, p.Position)
		d.decode(v.Index(i).FieldByIndex(name.index), yamltree.TextNode(p.Position, p.Key), entryAt, field{traits: []string{"line"}})
		d.decode(v.Index(i), p.Value, entryAt, field{})
	}
}

func (d *decoder) list(v reflect.Value, n *yamltree.Node, at yamltree.Place, f field) {
	ofText := v.Type().Elem().Kind() == reflect.String
	if n.Kind == yamltree.Mapping || n.Kind == yamltree.Scalar && !ofText {
		d.wrongType(n, at, "a list, with '- ' before each entry")
		return
	}
	var items []*yamltree.Node
	var places []yamltree.Place
	for i, item := range n.Elements() {
		itemAt := at
		if n.Kind == yamltree.List {
			itemAt = at.Item(i, item.Position)
		}
		if item.IsNull() && v.Type().Elem() != reflect.TypeFor[Command]() {
			continue
		}
		for _, piece := range d.pieces(item, f, itemAt) {
			items, places = append(items, piece), append(places, itemAt)
		}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(v.Index(i), item, places[i], f)
	}
}

// pieces splits an item of a list that may be written as "a, b" or "a b".
func (d *decoder) pieces(item *yamltree.Node, f field, at yamltree.Place) []*yamltree.Node {
	count := 0
	if f.is("commas") {
		count = strings.Count(item.Text, ",")
	} else if f.is("words") {
		for range strings.FieldsSeq(item.Text) {
			count++
		}
	}
	if !d.spend(count, at) {
		return nil
	}
	var texts []string
	switch {
	case item.Kind == yamltree.Scalar && f.is("commas"):
		texts = yamltree.SplitAt(item.Text, ",")
	case item.Kind == yamltree.Scalar && f.is("words"):
		texts = strings.Fields(item.Text)
	default:
		return []*yamltree.Node{item}
	}
	nodes := make([]*yamltree.Node, len(texts))
	for i, text := range texts {
		nodes[i] = yamltree.TextNode(item.Position, text)
	}
	return nodes
}

// text takes any scalar as it was written, so that 1.10 and 0644 stay themselves.
func (d *decoder) text(n *yamltree.Node, at yamltree.Place, f field) string {
	if n.Kind != yamltree.Scalar {
		d.wrongType(n, at, "text")
		return ""
	}
	if len(f.enum) > 0 {
		return d.choice(n, at, f.enum)
	}
	if !f.is("line") {
		return n.Text
	}
	text := strings.TrimRight(n.Text, "\n")
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		d.refuse(at, yamltree.CodeBadValue, "must be one line, without control characters")
	}
	return text
}

func (d *decoder) choice(n *yamltree.Node, at yamltree.Place, choices []string) string {
	text := strings.TrimSpace(n.Text)
	if value, ok := n.Boolean(); ok && slices.Contains(choices, strconv.FormatBool(value)) {
		text = strconv.FormatBool(value)
	}
	if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
		return choices[i]
	}
	d.refuse(at, yamltree.CodeBadValue, "must be one of %s%s", strings.Join(choices, ", "), yamltree.DidYouMean(text, choices))
	return ""
}

func (d *decoder) boolean(n *yamltree.Node, at yamltree.Place) bool {
	value, ok := n.Boolean()
	if !ok {
		d.wrongType(n, at, "true or false")
	}
	return value
}

func (d *decoder) count(n *yamltree.Node, at yamltree.Place) int {
	value, ok := n.Integer()
	if !ok {
		d.wrongType(n, at, "a whole number")
		return 0
	}
	if value < 0 || value >= 1<<32-1 {
		d.refuse(at, yamltree.CodeBadValue, "must be from 0 to 4294967294")
		return 0
	}
	return int(value)
}

func (d *decoder) duration(n *yamltree.Node, at yamltree.Place) time.Duration {
	value, err := time.ParseDuration(strings.ReplaceAll(n.Text, " ", ""))
	if err != nil || value < 0 {
		d.refuse(at, yamltree.CodeBadValue, "needs a length of time with its unit, such as 90s, 10m or 1h30m")
		return 0
	}
	return value
}
