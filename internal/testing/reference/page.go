// Package reference owns the writing of the manual's generated pages. The test of each
// package that has the facts calls it, so no program links it.
package reference

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Notice opens each generated page.
const Notice = "<!-- Written by `make reference` from the source. Edit the source, not this page. -->\n\n"

// Check fails unless a file holds want. Under `make reference` it writes the file instead.
func Check(t *testing.T, path, want string) {
	t.Helper()
	if os.Getenv("LANDFALL_WRITE_REFERENCE") != "" {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(want), 0o644)); err != nil {
			t.Fatal(err)
		}
	} else if Read(t, path) != want {
		t.Errorf("%s is out of date; run: make reference", filepath.Base(path))
	}
}

// Read returns a page, which is empty if it has yet to be written.
func Read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return string(text)
}

// literal matches what plain text has that Markdown should show as code: code, a quoted
// command or word, a flag, a path, or a name with underscores or under landfall.
var literal = regexp.MustCompile("`[^`]+`" + `|"(?:agent|landfall-controller|make|systemctl) [^"]+"|\B'[^']+'\B|\B--[a-z][a-z0-9-]*(?: /\B)?|\B/[a-zA-Z/.-]*\w|\blandfall\.[\w.]*\w|\b(?:[A-Z]+-)?[\w.]*_[\w.]*\w`)

// Markdown turns plain text into Markdown that reads the same.
func Markdown(text string) string {
	text = literal.ReplaceAllStringFunc(text, func(word string) string { return "`" + strings.Trim(word, "`\"'") + "`" })
	return strings.ReplaceAll(text, "|", `\|`)
}
