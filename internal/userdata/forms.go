package userdata

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

func (c *Command) decode(d *decoder, n *node, at place) {
	switch n.kind {
	case scalar:
		c.Script = n.text
	case list:
		for i, word := range n.items {
			c.Argv = append(c.Argv, d.text(word, at.item(i, word.position), field{}))
		}
	default:
		d.wrongType(n, at, "text or a list of words")
	}
	if strings.Contains(c.Script+strings.Join(c.Argv, ""), "\x00") {
		d.refuse(at, codeBadValue, `holds a NUL byte, which no command can; in double quotes, write \\0 for a backslash and a zero`)
	}
}

func (*Command) schema() schema {
	return schema{"type": []string{"string", "boolean", "array", "null"}, "items": textSchema()}
}

func (s *Switch) decode(d *decoder, n *node, at place) {
	*s = Switch(d.text(n, at, field{traits: []string{"line"}}))
	if value, ok := n.boolean(); ok {
		*s = Switch(strconv.FormatBool(value))
	}
}

func (*Switch) schema() schema { return ofType("string", "boolean") }

func (s *Settings) decode(d *decoder, n *node, at place) {
	if n.kind != mapping {
		d.wrongType(n, at, "a mapping")
	}
	for _, p := range n.pairs {
		*s = append(*s, Setting{Key: p.key, Value: d.setting(p.value, at.child(p.key, p.position))})
	}
}

func (d *decoder) setting(n *node, at place) any {
	switch {
	case n.isNull(), n.isBoolean():
		return n.value()
	case n.kind == scalar:
		return n.text
	case n.kind == mapping:
		var nested Settings
		d.into(&nested, n, at)
		return nested
	}
	var texts []string
	d.into(&texts, n, at)
	return texts
}

func (*Settings) schema() schema { return ofType("object") }

func (p *Packages) decode(d *decoder, n *node, at place) {
	if n.kind == mapping {
		d.wrongType(n, at, "a list, with '- ' before each entry")
		return
	}
	for i, item := range n.elements() {
		itemAt := at.item(i, item.position)
		if item.kind != mapping {
			p.add(d, item, itemAt, "")
		}
		for _, group := range item.pairs {
			groupAt := itemAt.child(group.key, group.position)
			if group.key != "apt" && group.key != "snap" {
				d.refuse(groupAt, codeBadValue, "only apt and snap can head a list of packages; write a version as [name, version]")
			}
			for j, member := range group.value.elements() {
				p.add(d, member, groupAt.item(j, member.position), group.key)
			}
		}
	}
}

func (p *Packages) add(d *decoder, n *node, at place, manager string) {
	var words []string
	d.decode(reflect.ValueOf(&words).Elem(), n, at, field{traits: []string{"line"}})
	switch {
	case len(words) == 0 || words[0] == "":
	case len(words) > 2:
		d.refuse(at, codeBadValue, "needs a name or [name, version]; give each package an entry of its own")
	default:
		*p = append(*p, Package{Name: words[0], Version: strings.Join(words[1:], ""), Manager: manager})
	}
}

func (*Packages) schema() schema {
	one := schema{"type": []string{"string", "array"}, "items": textSchema(), "maxItems": 2}
	byManager := schema{"type": "object", "additionalProperties": false, "properties": schema{"apt": listOf(one), "snap": listOf(one)}}
	return listOf(anyOf(one, byManager))
}

func (s *SnapAssertions) decode(d *decoder, n *node, at place) {
	d.into((*[]string)(s), valuesOf(n, n.pairs), at)
}

func (*SnapAssertions) schema() schema { return anyOf(listOf(textSchema()), mapOf(textSchema())) }

func (s *SnapCommands) decode(d *decoder, n *node, at place) {
	sorted := slices.SortedStableFunc(slices.Values(n.pairs), func(a, b pair) int {
		x, errX := strconv.Atoi(a.key)
		y, errY := strconv.Atoi(b.key)
		if errX == nil && errY == nil {
			return cmp.Compare(x, y)
		}
		return cmp.Compare(a.key, b.key)
	})
	d.into((*[]Command)(s), valuesOf(n, sorted), at)
	*s = slices.DeleteFunc(*s, Command.IsZero)
}

func (*SnapCommands) schema() schema {
	return anyOf(listOf(schemaFor[Command]()), mapOf(schemaFor[Command]()))
}

// valuesOf turns a mapping whose keys only give an order into a list.
func valuesOf(n *node, ordered []pair) *node {
	if n.kind != mapping {
		return n
	}
	values := listNode(n.position)
	for _, p := range ordered {
		values.items = append(values.items, p.value)
	}
	return values
}

func (c *Condition) decode(d *decoder, n *node, at place) {
	if n.isBoolean() {
		c.Never = !d.boolean(n, at)
		return
	}
	c.Command.decode(d, n, at)
}

func (*Condition) schema() schema { return schemaFor[Command]() }

func (r *Redirect) decode(d *decoder, n *node, at place) {
	switch n.kind {
	case mapping:
		d.structure(reflect.ValueOf(r).Elem(), n, at)
	case scalar:
		r.Stdout, r.Stderr = n.text, n.text
	default:
		streams := []*string{&r.Stdout, &r.Stderr}
		for i, item := range n.items[:min(len(n.items), len(streams))] {
			d.into(streams[i], item, at.item(i, item.position))
		}
	}
	if strings.TrimSpace(r.Stderr) == "&1" {
		r.Stderr = r.Stdout
	}
	r.Stdout, r.Stderr = withOperator(r.Stdout), withOperator(r.Stderr)
	if words := strings.Fields(r.Stdout); len(words) > 1 && words[0] == "|" && path.Base(words[1]) != "tee" {
		d.warnf(at, codeUnsupported, "output can go to a file or to tee, and to no other program")
	}
	if r.Stderr != "" && r.Stderr != r.Stdout {
		d.warnf(at, codeUnsupported, "errors always go to the same place as output")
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
