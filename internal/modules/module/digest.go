package module

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Fingerprint returns a step's digest: the SHA-256 of its input in this encoding,
// which is a stored format and owes nothing to Go's names:
//
//	nothing     the empty string
//	a scalar    its text, in double quotes with Go's escapes
//	a list      [ITEM,ITEM,]
//	a mapping   the scalar map[KEY:VALUE KEY:VALUE], by key; for text to text only
//	a record    {LABEL:VALUELABEL:VALUE}
//
// A record leaves out the fields that are not set, so a release that adds a key
// without a default does not make done steps look changed. Its labels are those of
// firstLayout, or for a later type its cloud-config keys in alphabetical order.
func Fingerprint(input any) string { return Digest(Encode(reflect.ValueOf(input))) }

// Field is a field of a record.
type Field struct {
	Label   string
	Pointer any
}

// Encode returns what Fingerprint takes the digest of.
func Encode(value reflect.Value) string {
	var text strings.Builder
	switch value.Kind() {
	case reflect.Invalid:
		return ""
	case reflect.Pointer, reflect.Interface:
		return Encode(value.Elem())
	case reflect.Struct:
		for _, field := range layoutOf(value) {
			if inner := reflect.ValueOf(field.Pointer).Elem(); !inner.IsZero() {
				text.WriteString(field.Label + ":" + Encode(inner))
			}
		}
		return "{" + text.String() + "}"
	case reflect.Slice:
		for i := range value.Len() {
			text.WriteString(Encode(value.Index(i)) + ",")
		}
		return "[" + text.String() + "]"
	}
	return strconv.Quote(scalarText(value))
}

// scalarText goes by kind, so that a String method changes nothing.
func scalarText(value reflect.Value) string {
	switch {
	case value.Kind() == reflect.String:
		return value.String()
	case value.Kind() == reflect.Bool:
		return strconv.FormatBool(value.Bool())
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	}
	return fmt.Sprint(value.Interface().(map[string]string))
}

func layoutOf(value reflect.Value) []Field {
	record := reflect.New(value.Type())
	record.Elem().Set(value)
	fields := firstLayout(record.Interface())
	if fields != nil {
		return fields
	}
	for field, inner := range record.Elem().Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("key"), ","); key != "" {
			fields = append(fields, Field{key, inner.Addr().Interface()})
		}
	}
	slices.SortFunc(fields, func(a, b Field) int { return cmp.Compare(a.Label, b.Label) })
	return fields
}

// Digest returns the SHA-256 of text, in hexadecimal.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
