package userdata

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/landfall-agent/landfall/internal/testing/reference"
)

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(reference.Notice + "# Keys\n\n" +
		"User-data is cloud-config with one more key, `landfall`. This page describes every key under `landfall`, and then lists the\n" +
		"keys of cloud-config that Landfall applies. A duration needs a unit, as in `90s`, `10m` or `1h30m`. A boolean is false\n" +
		"unless a default is given. A command is a shell script, or a list of a program and its arguments.\n")
	top := fieldsOf(reflect.TypeFor[Config]())
	landfall, _ := top.named("landfall")
	writeSection(t, &page, "landfall", landfall)

	var applied, unsupported []string
	for _, f := range top {
		switch {
		case f.special() || f.keys[0] == "landfall":
		case f.stored():
			applied = append(applied, f.keys[0])
		case f.is("unsupported") && f.fallback == "":
			unsupported = append(unsupported, f.keys...)
		}
	}
	fmt.Fprintf(&page, "\n## Cloud-config keys\n\nLandfall applies these keys, which cloud-init's manual describes. [Cloud-config](cloud-config.md) says where the two differ.\n\n%s.\n",
		codeList(slices.Sorted(slices.Values(applied))))
	fmt.Fprintf(&page, "\nLandfall does not apply these keys, and warns of each: %s.\n", codeList(slices.Sorted(slices.Values(unsupported))))
	reference.Check(t, "../../docs/reference/keys.md", page.String())

	schema, err := Schema()
	if err != nil {
		t.Fatal(err)
	}
	reference.Check(t, publishedSchema, string(schema))
}

// writeSection describes the plain keys of a mapping, and then gives each mapping in it a section.
func writeSection(t *testing.T, page *strings.Builder, path string, section field) {
	fmt.Fprintf(page, "\n## %s\n\n%s", path, reference.Markdown(section.doc))
	page.WriteString(cmp.Or(map[reflect.Kind]string{
		reflect.Slice: " Each entry of the list has these keys:",
		reflect.Map:   " Under each name go these keys:",
	}[section.typ.Kind()], " The keys are:") + "\n\n")
	var inner fields
	var links []string
	for _, f := range keysUnder(section.typ) {
		key := f.keys[0]
		if f.doc == "" {
			t.Errorf("%s.%s has no doc tag", path, key)
		}
		if keysUnder(f.typ) != nil {
			inner = append(inner, f)
			links = append(links, fmt.Sprintf("[`%s`](#%s)", key, strings.ReplaceAll(path, ".", "")+key))
			continue
		}
		facts := typeName(f.typ, f.enum)
		if f.is("required") {
			facts += "; required"
		} else if f.fallback != "" {
			facts += "; default `" + f.fallback + "`"
		}
		fmt.Fprintf(page, "- `%s` (%s): %s\n", key, facts, reference.Markdown(f.doc))
	}
	if links != nil {
		fmt.Fprintf(page, "- %s: See below.\n", strings.Join(links, ", "))
	}
	for _, f := range inner {
		writeSection(t, page, path+"."+f.keys[0], f)
	}
}

func keysUnder(t reflect.Type) fields {
	if slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, t.Kind()) {
		return keysUnder(t.Elem())
	}
	return fieldsOf(t)
}

func typeName(t reflect.Type, choices []string) string {
	switch {
	case t == reflect.TypeFor[Command]():
		return "command"
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t.Kind() == reflect.Pointer:
		return typeName(t.Elem(), choices)
	case t.Kind() == reflect.Slice && len(choices) > 0:
		return "any of " + codeList(choices)
	case len(choices) > 0:
		return "one of " + codeList(choices)
	}
	return map[reflect.Kind]string{
		reflect.String: "text", reflect.Bool: "boolean", reflect.Int: "number", reflect.Slice: "list", reflect.Map: "mapping",
	}[t.Kind()]
}

func codeList(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }
