package userdata

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/landfall-agent/landfall/internal/userdata/yamltree"
)

func (c *Command) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	switch n.Kind {
	case yamltree.Scalar:
		c.Script = n.Text
	case yamltree.List:
		for i, word := range n.Items {
			c.Argv = append(c.Argv, d.text(word, at.Item(i, word.Position), field{}))
		}
	default:
		d.wrongType(n, at, "text or a list of words")
	}
	if strings.Contains(c.Script+strings.Join(c.Argv, ""), "\x00") {
		d.refuse(at, yamltree.CodeBadValue, `holds a NUL byte, which no command can; in double quotes, write \\0 for a backslash and a zero`)
	}
}

func (*Command) schema() schema {
	return schema{"type": []string{"string", "boolean", "array", "null"}, "items": textSchema()}
}

func (s *Switch) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	*s = Switch(d.text(n, at, field{traits: []string{"line"}}))
	if value, ok := n.Boolean(); ok {
		*s = Switch(strconv.FormatBool(value))
	}
}

func (*Switch) schema() schema { return ofType("string", "boolean") }

func (s *Settings) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind != yamltree.Mapping {
		d.wrongType(n, at, "a mapping")
	}
	for _, p := range n.Pairs {
		*s = append(*s, Setting{Key: p.Key, Value: d.setting(p.Value, at.Child(p.Key, p.Position))})
	}
}

func (d *decoder) setting(n *yamltree.Node, at yamltree.Place) any {
	switch {
	case n.IsNull(), n.IsBoolean():
		return n.Value()
	case n.Kind == yamltree.Scalar:
		return n.Text
	case n.Kind == yamltree.Mapping:
		var nested Settings
		d.into(&nested, n, at)
		return nested
	}
	var texts []string
	d.into(&texts, n, at)
	return texts
}

func (*Settings) schema() schema { return ofType("object") }

func (p *Packages) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.Kind == yamltree.Mapping {
		d.wrongType(n, at, "a list, with '- ' before each entry")
		return
	}
	for i, item := range n.Elements() {
		itemAt := at.Item(i, item.Position)
		if item.Kind != yamltree.Mapping {
			p.add(d, item, itemAt, "")
		}
		for _, group := range item.Pairs {
			groupAt := itemAt.Child(group.Key, group.Position)
			if group.Key != "apt" && group.Key != "snap" {
				d.refuse(groupAt, yamltree.CodeBadValue, "only apt and snap can head a list of packages; write a version as [name, version]")
			}
			for j, member := range group.Value.Elements() {
				p.add(d, member, groupAt.Item(j, member.Position), group.Key)
			}
		}
	}
}

func (p *Packages) add(d *decoder, n *yamltree.Node, at yamltree.Place, manager string) {
	var words []string
	d.decode(reflect.ValueOf(&words).Elem(), n, at, field{traits: []string{"line"}})
	switch {
	case len(words) == 0 || words[0] == "":
	case len(words) > 2:
		d.refuse(at, yamltree.CodeBadValue, "needs a name or [name, version]; give each package an entry of its own")
	default:
		*p = append(*p, Package{Name: words[0], Version: strings.Join(words[1:], ""), Manager: manager})
	}
}

func (*Packages) schema() schema {
	one := schema{"type": []string{"string", "array"}, "items": textSchema(), "maxItems": 2}
	byManager := schema{"type": "object", "additionalProperties": false, "properties": schema{"apt": listOf(one), "snap": listOf(one)}}
	return listOf(anyOf(one, byManager))
}

func (s *SnapAssertions) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	d.into((*[]string)(s), valuesOf(n, n.Pairs), at)
}

func (*SnapAssertions) schema() schema { return anyOf(listOf(textSchema()), mapOf(textSchema())) }

func (s *SnapCommands) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	sorted := slices.SortedStableFunc(slices.Values(n.Pairs), func(a, b yamltree.Pair) int {
		x, errX := strconv.Atoi(a.Key)
		y, errY := strconv.Atoi(b.Key)
		if errX == nil && errY == nil {
			return cmp.Compare(x, y)
		}
		return cmp.Compare(a.Key, b.Key)
	})
	d.into((*[]Command)(s), valuesOf(n, sorted), at)
	*s = slices.DeleteFunc(*s, Command.IsZero)
}

func (*SnapCommands) schema() schema {
	return anyOf(listOf(schemaFor[Command]()), mapOf(schemaFor[Command]()))
}

// valuesOf turns a mapping whose keys only give an order into a list.
func valuesOf(n *yamltree.Node, ordered []yamltree.Pair) *yamltree.Node {
	if n.Kind != yamltree.Mapping {
		return n
	}
	values := yamltree.ListNode(n.Position)
	for _, p := range ordered {
		values.Items = append(values.Items, p.Value)
	}
	return values
}

func (c *Condition) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	if n.IsBoolean() {
		c.Never = !d.boolean(n, at)
		return
	}
	c.Command.decode(d, n, at)
}

func (*Condition) schema() schema { return schemaFor[Command]() }

func (r *Redirect) decode(d *decoder, n *yamltree.Node, at yamltree.Place) {
	switch n.Kind {
	case yamltree.Mapping:
		d.structure(reflect.ValueOf(r).Elem(), n, at)
	case yamltree.Scalar:
		r.Stdout, r.Stderr = n.Text, n.Text
	default:
		streams := []*string{&r.Stdout, &r.Stderr}
		for i, item := range n.Items[:min(len(n.Items), len(streams))] {
			d.into(streams[i], item, at.Item(i, item.Position))
		}
	}
	if strings.TrimSpace(r.Stderr) == "&1" {
		r.Stderr = r.Stdout
	}
	r.Stdout, r.Stderr = withOperator(r.Stdout), withOperator(r.Stderr)
	if words := strings.Fields(r.Stdout); len(words) > 1 && words[0] == "|" && path.Base(words[1]) != "tee" {
		d.Warnf(at, yamltree.CodeUnsupported, "output can go to a file or to tee, and to no other program")
	}
	if r.Stderr != "" && r.Stderr != r.Stdout {
		d.Warnf(at, yamltree.CodeUnsupported, "errors always go to the same place as output")
	}
}

func withOperator(target string) string {
	for _, operator := range []string{">>", ">", "|"} {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(target), operator); ok {
			return operator + " " + strings.TrimSpace(rest)
		}
	}
	if target = strings.TrimSpace(target); target == "" {
		return ""
	}
	return ">> " + target
}

func (*Redirect) schema() schema {
	return anyOf(oneOrListOf(ofType("string", "null")), structSchema(reflect.TypeFor[Redirect]()))
}
