package userdata

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

type schema map[string]any

// Schema returns the JSON Schema of cloud-config with the landfall key. It
// refuses unknown keys, as `agent validate --strict` does.
func Schema() ([]byte, error) {
	root := structSchema(reflect.TypeFor[Config]())
	root["$schema"] = "https://json-schema.org/draft/2019-09/schema"
	root["$defs"] = schema{"text": ofType("string", "number", "boolean"), "boolean": choiceSchema([]string{"true", "false"})}
	root["title"] = "Landfall cloud-config"
	root["type"] = []string{"object", "null"}
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func ofType(types ...string) schema {
	if len(types) == 1 {
		return schema{"type": types[0]}
	}
	return schema{"type": types}
}

func textSchema() schema             { return schema{"$ref": "#/$defs/text"} }
func anyOf(forms ...schema) schema   { return schema{"anyOf": forms} }
func listOf(item schema) schema      { return schema{"type": "array", "items": item} }
func mapOf(value schema) schema      { return schema{"type": "object", "additionalProperties": value} }
func oneOrListOf(item schema) schema { return anyOf(item, listOf(item)) }
func schemaFor[T any]() schema       { return typeSchema(reflect.TypeFor[T](), field{}) }

// booleanWords are YAML 1.1's booleans, which editors read as YAML 1.2's strings.
func booleanWords(value bool) []any {
	if value {
		return []any{true, "true", "True", "yes", "on"}
	}
	return []any{false, "false", "False", "no", "off"}
}

func typeSchema(t reflect.Type, f field) schema {
	switch target := reflect.New(t).Interface().(type) {
	case form:
		return target.schema()
	case **yaml.Node, *any:
		return schema{}
	case *time.Duration:
		return schema{"type": "string", "pattern": `^(\d+(\.\d+)?(ms|s|m|h) ?)+$`}
	case *string:
		return choiceSchema(f.enum)
	case *bool:
		return schema{"$ref": "#/$defs/boolean"}
	case *int:
		return schema{"type": []string{"integer", "string"}, "minimum": 0, "pattern": `^\d+$`}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return typeSchema(t.Elem(), f)
	case reflect.Struct:
		return structSchema(t)
	case reflect.Map:
		return mapOf(typeSchema(t.Elem(), field{}))
	}
	item := typeSchema(t.Elem(), f)
	if _, named := fieldsOf(t.Elem()).special(entryKey); named {
		return mapOf(item)
	}
	if t.Elem().Kind() == reflect.String {
		return oneOrListOf(item)
	}
	return listOf(item)
}

func choiceSchema(choices []string) schema {
	if len(choices) == 0 {
		return textSchema()
	}
	var values []any
	for _, choice := range choices {
		words := []any{choice}
		if choice == "true" || choice == "false" {
			words = booleanWords(choice == "true")
		}
		for _, word := range words {
			if !slices.Contains(values, word) {
				values = append(values, word)
			}
		}
	}
	return schema{"enum": values}
}

func structSchema(t reflect.Type) schema {
	all := fieldsOf(t)
	properties := schema{}
	_, takesRest := all.special(otherKeys)
	result := schema{"type": "object", "properties": properties, "additionalProperties": takesRest}
	var required []string
	for _, f := range all {
		if f.special() {
			continue
		}
		for _, key := range f.keys {
			properties[key] = fieldSchema(f, key)
		}
		if f.is("required") {
			required = append(required, f.keys[0])
		}
	}
	if required != nil {
		result["required"] = required
	}
	if _, ok := all.short(); ok {
		result["type"] = []string{"object", "string"}
	}
	return result
}

func fieldSchema(f field, key string) schema {
	switch {
	case f.is("unsupported") && f.fallback != "":
		return schema{"description": "cloud-init acts on other values than " + f.fallback + ", and Landfall does not."}
	case f.is("unsupported"):
		return schema{"description": "cloud-init acts on this key and Landfall does not.", "not": schema{}}
	case f.is("ignored"):
		return schema{}
	}
	result := typeSchema(f.typ, f)
	if f.is("bare") {
		result["type"] = []string{"object", "null"}
	}
	description := f.doc
	if key != f.keys[0] {
		description = strings.TrimSpace("An older spelling of " + f.keys[0] + ". " + f.doc)
	}
	if description != "" {
		result["description"] = description
	}
	if f.fallback != "" {
		result["default"] = f.defaultNode().Value()
	}
	return result
}
