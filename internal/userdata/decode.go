package userdata

import (
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// maxFields counts every key of every entry that is decoded, given or not.
const maxFields = 400_000

// A form is a type that is written in a way that struct tags cannot describe.
type form interface {
	decode(d *decoder, n *node, at place)
	schema() schema
}

// A finisher is a struct that is checked and normalised once its keys are read.
type finisher interface {
	finish(d *decoder)
}

// decoder fills a Config from nodes. It goes on after an error, so that all
// are found at once.
type decoder struct {
	report
	// places maps the address of each value to where it was written, or to
	// where its parent was if it was not.
	places map[any]place
	given  map[any]bool
	// entryPlaces does the same for the entries of maps, which have no address.
	entryPlaces map[any]map[string]place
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
		places: map[any]place{}, given: map[any]bool{}, failed: map[string]bool{},
		entryPlaces: map[any]map[string]place{}, fields: map[reflect.Type]fields{}, room: MaxSize,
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
func (d *decoder) spend(values int, at place) bool {
	if d.fieldCount += values; d.fieldCount > maxFields {
		d.stopf(at, codeTooLarge, "with the keys that its entries leave out, the configuration has over %d values; use fewer entries", maxFields)
	}
	return !d.stopped
}

// refuse reports an error, unless the key has one already.
func (d *decoder) refuse(at place, code, format string, args ...any) {
	if !d.failed[at.key] && !d.stopped {
		d.failed[at.key] = true
		d.errorf(at, code, format, args...)
	}
}

// invalid reports an error in the decoded value at an address.
func (d *decoder) invalid(address any, format string, args ...any) {
	d.refuse(d.places[address], codeBadValue, format, args...)
}

func (d *decoder) wrongType(n *node, at place, want string) {
	hint := ""
	if n.kind == mapping && len(n.pairs) == 1 && strings.Contains(want, "text") {
		hint = "; YAML reads text with ': ' in it as a mapping, so put it in quotes"
	}
	d.refuse(at, codeWrongType, "needs %s, not %s%s", want, n.describe(), hint)
}

// into decodes n into what address points at.
func (d *decoder) into(address any, n *node, at place) {
	d.decode(reflect.ValueOf(address).Elem(), n, at, field{})
}

func (d *decoder) decode(v reflect.Value, n *node, at place, f field) {
	if !d.spend(1, at) {
		return
	}
	d.places[v.Addr().Interface()] = at
	if n.isNull() {
		return
	}
	switch target := v.Addr().Interface().(type) {
	case form:
		target.decode(d, n, at)
	case **yaml.Node:
		*target = n.yaml()
	case *any:
		*target = n.value()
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

func (d *decoder) compound(v reflect.Value, n *node, at place, f field) {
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

func (d *decoder) structure(v reflect.Value, n *node, at place) {
	all := d.fieldsOf(v.Type())
	if short, ok := all.short(); ok && n.kind == scalar {
		n = mapNode(n.position).with(short.keys[0], n)
	}
	if n.kind != mapping {
		d.wrongType(n, at, "a mapping of keys")
		return
	}
	written := map[string]pair{}
	rest, takesRest := all.special(otherKeys)
	others := mapNode(n.position)
	for _, p := range n.pairs {
		f, known := all.named(p.key)
		switch {
		case !known && takesRest:
			others.pairs = append(others.pairs, p)
		case !known:
			d.unknownKey(v.Type(), p, at)
		case f.is("unsupported"):
			d.unsupportedKey(p, at)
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
	if target, ok := reflect.TypeAssert[finisher](v.Addr()); ok && !d.stopped {
		target.finish(d)
	}
}

// field decodes one key of a struct. The pair is zero if the key is absent.
func (d *decoder) field(v reflect.Value, f field, p pair, parent place) {
	n, at := p.value, parent.child(f.keys[0], parent.position)
	if n != nil {
		at = parent.child(p.key, p.position)
	}
	if f.is("optional") && n != nil && n.isBoolean() {
		if !n.isFalse() {
			d.warnf(at, codeBadValue, "needs text, and true is ignored; put it in quotes if you mean the word")
		}
		n = nil
	}
	_, isForm := reflect.TypeAssert[form](v.Addr())
	switch {
	case !n.isNull():
		d.given[v.Addr().Interface()] = true
	case n != nil && f.is("bare"), v.Kind() == reflect.Struct && !isForm:
		n = mapNode(at.position)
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
		d.refuse(at, codeMissingKey, "is required")
	}
}

func (d *decoder) dictionary(v reflect.Value, n *node, at place) {
	if n.kind != mapping {
		d.wrongType(n, at, "a mapping")
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	places := map[string]place{}
	d.entryPlaces[v.Addr().Interface()] = places
	for _, p := range n.pairs {
		value := reflect.New(v.Type().Elem()).Elem()
		places[p.key] = at.child(p.key, p.position)
		d.decode(value, p.value, places[p.key], field{})
		v.SetMapIndex(reflect.ValueOf(p.key), value)
	}
}

// namedList reads a mapping into a slice, to keep its order.
func (d *decoder) namedList(v reflect.Value, name field, n *node, at place) {
	if n.kind != mapping {
		d.wrongType(n, at, "a mapping")
		return
	}
	pairs := slices.DeleteFunc(slices.Clone(n.pairs), func(p pair) bool { return p.value.isNull() })
	v.Set(reflect.MakeSlice(v.Type(), len(pairs), len(pairs)))
	for i, p := range pairs {
		entryAt := at.child(p.key, p.position)
		d.decode(v.Index(i).FieldByIndex(name.index), textNode(p.position, p.key), entryAt, field{traits: []string{"line"}})
		d.decode(v.Index(i), p.value, entryAt, field{})
	}
}

func (d *decoder) list(v reflect.Value, n *node, at place, f field) {
	ofText := v.Type().Elem().Kind() == reflect.String
	if n.kind == mapping || n.kind == scalar && !ofText {
		d.wrongType(n, at, "a list, with '- ' before each entry")
		return
	}
	var items []*node
	var places []place
	for i, item := range n.elements() {
		itemAt := at
		if n.kind == list {
			itemAt = at.item(i, item.position)
		}
		if item.isNull() && v.Type().Elem() != reflect.TypeFor[Command]() {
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
func (d *decoder) pieces(item *node, f field, at place) []*node {
	count := 0
	if f.is("commas") {
		count = strings.Count(item.text, ",")
	} else if f.is("words") {
		for range strings.FieldsSeq(item.text) {
			count++
		}
	}
	if !d.spend(count, at) {
		return nil
	}
	var texts []string
	switch {
	case item.kind == scalar && f.is("commas"):
		texts = splitAt(item.text, ",")
	case item.kind == scalar && f.is("words"):
		texts = strings.Fields(item.text)
	default:
		return []*node{item}
	}
	nodes := make([]*node, len(texts))
	for i, text := range texts {
		nodes[i] = textNode(item.position, text)
	}
	return nodes
}

// text takes any scalar as it was written, so that 1.10 and 0644 stay themselves.
func (d *decoder) text(n *node, at place, f field) string {
	if n.kind != scalar {
		d.wrongType(n, at, "text")
		return ""
	}
	if len(f.enum) > 0 {
		return d.choice(n, at, f.enum)
	}
	if !f.is("line") {
		return n.text
	}
	text := strings.TrimRight(n.text, "\n")
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		d.refuse(at, codeBadValue, "must be one line, without control characters")
	}
	return text
}

func (d *decoder) choice(n *node, at place, choices []string) string {
	text := strings.TrimSpace(n.text)
	if value, ok := n.boolean(); ok && slices.Contains(choices, strconv.FormatBool(value)) {
		text = strconv.FormatBool(value)
	}
	if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, text) }); i >= 0 {
		return choices[i]
	}
	d.refuse(at, codeBadValue, "must be one of %s%s", strings.Join(choices, ", "), didYouMean(text, choices))
	return ""
}

func (d *decoder) boolean(n *node, at place) bool {
	value, ok := n.boolean()
	if !ok {
		d.wrongType(n, at, "true or false")
	}
	return value
}

func (d *decoder) count(n *node, at place) int {
	value, ok := n.integer()
	if !ok {
		d.wrongType(n, at, "a whole number")
		return 0
	}
	if value < 0 || value >= 1<<32-1 {
		d.refuse(at, codeBadValue, "must be from 0 to 4294967294")
		return 0
	}
	return int(value)
}

func (d *decoder) duration(n *node, at place) time.Duration {
	value, err := time.ParseDuration(strings.ReplaceAll(n.text, " ", ""))
	if err != nil || value < 0 {
		d.refuse(at, codeBadValue, "needs a length of time with its unit, such as 90s, 10m or 1h30m")
		return 0
	}
	return value
}
