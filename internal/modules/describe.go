package modules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"reflect"
	"strings"
)

// fingerprint identifies a job's input. It passes over fields that are not set,
// so a release that adds a key does not make done steps look changed.
func fingerprint(input any) string {
	hash := sha256.New()
	describe(hash, reflect.ValueOf(input))
	return hex.EncodeToString(hash.Sum(nil))
}

func describe(w io.Writer, value reflect.Value) {
	switch value.Kind() {
	case reflect.Invalid:
	case reflect.Pointer, reflect.Interface:
		describe(w, value.Elem())
	case reflect.Struct:
		fmt.Fprint(w, "{")
		for i := range value.NumField() {
			if field := value.Field(i); !field.IsZero() {
				fmt.Fprint(w, value.Type().Field(i).Name, ":")
				describe(w, field)
			}
		}
		fmt.Fprint(w, "}")
	case reflect.Slice:
		fmt.Fprint(w, "[")
		for i := range value.Len() {
			describe(w, value.Index(i))
			fmt.Fprint(w, ",")
		}
		fmt.Fprint(w, "]")
	default:
		fmt.Fprintf(w, "%q", fmt.Sprint(value)) // which sorts a map
	}
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// listed names the first few of names for a summary.
func listed(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

func counted(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func mapped[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
