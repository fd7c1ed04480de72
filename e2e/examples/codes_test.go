package examples

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
)

// codeInSource matches the ways in which the source gives a status code.
var codeInSource = regexp.MustCompile(`(?:\bcause\{|\b[wW]arnf?\(|\bWaiting\(|\bCode: |\b[cC]ode\w* += |\bCode = )"([a-z]+(?:_[a-z]+)+)"`)

func TestEveryCodeIsInTheDocs(t *testing.T) {
	repository := os.DirFS("../..")
	read := func(path string) string {
		text, err := fs.ReadFile(repository, path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	var docs strings.Builder
	pages, _ := fs.Glob(repository, "docs/*.md")
	for _, page := range pages {
		docs.WriteString(read(page))
	}

	found := 0
	for _, top := range []string{"agent", "bootstrap", "mount", "internal"} {
		err := fs.WalkDir(repository, top, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			for _, match := range codeInSource.FindAllStringSubmatch(read(path), -1) {
				if found++; !strings.Contains(docs.String(), "`"+match[1]+"`") {
					t.Errorf("%s: the code %s has no row in the docs", path, match[1])
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if found < 100 {
		t.Errorf("only %d codes were found; the pattern no longer fits the source", found)
	}
}
