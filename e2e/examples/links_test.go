package examples

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeSpan  = regexp.MustCompile("`[^`]+`")
	link      = regexp.MustCompile(`(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.+?) *$`)
	named     = regexp.MustCompile(`<a name="([^"]+)">`)
	notInSlug = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
	docsPath  = regexp.MustCompile(`(?:[^\w/]|\.\./)(docs/[\w/.-]+\.(?:md|json)(?:#[\w-]+)?)`)
)

// anchors returns those that a page names, and those of its headings, as GitHub makes them.
func anchors(page string) (all []string) {
	for _, match := range named.FindAllStringSubmatch(page, -1) {
		all = append(all, match[1])
	}
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		slug := strings.ReplaceAll(strings.ToLower(notInSlug.ReplaceAllString(match[1], "")), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}
		all = append(all, slug)
	}
	return all
}

// leadsSomewhere reports whether a target, as written in the file from, exists.
func leadsSomewhere(files fs.FS, from, target string) bool {
	name, anchor, _ := strings.Cut(target, "#")
	if name != "" {
		from = path.Join(path.Dir(from), name)
	}
	if anchor == "" {
		_, err := fs.Stat(files, from)
		return err == nil
	}
	page, err := fs.ReadFile(files, from)
	return err == nil && slices.Contains(anchors(string(page)), anchor)
}

func brokenLinks(files fs.FS, name, page string) (broken []string) {
	prose := codeSpan.ReplaceAllString(fenced.ReplaceAllString(page, ""), "code")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if target := match[1] + match[2]; !strings.Contains(target, ":") && !leadsSomewhere(files, name, target) {
			broken = append(broken, target)
		}
	}
	return broken
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for _, name := range repositoryFiles(t, ".md") {
		for _, target := range brokenLinks(os.DirFS("../.."), name, read(t, name)) {
			t.Errorf("%s: broken link to %s", name, target)
		}
	}
}

func TestDocsThatTheSourceNamesExist(t *testing.T) {
	for _, name := range repositoryFiles(t, "") {
		if strings.HasSuffix(name, ".md") {
			continue
		}
		for _, match := range docsPath.FindAllStringSubmatch(read(t, name), -1) {
			if !leadsSomewhere(os.DirFS("../.."), ".", match[1]) {
				t.Errorf("%s: there is no %s", name, match[1])
			}
		}
	}
}

func TestTheLinkTestSeesMistakes(t *testing.T) {
	const page = "# Top\n[a](b.md#a-keyname) [`b`](b.md#twice-1) [c](#top) [d](https://example.com) `[e](code.md)` [f](../a)\n" +
		"[g](c.md) [h](b.md#comment) [i](#bottom)\n\n[j]: d.md\n"
	files := fstest.MapFS{
		"a/a.md": {Data: []byte(page)},
		"a/b.md": {Data: []byte("## A `key.name`\n## Twice\n## Twice\n```sh\n# comment\n```\n")},
	}
	if got := brokenLinks(files, "a/a.md", page); !slices.Equal(got, []string{"c.md", "b.md#comment", "#bottom", "d.md"}) {
		t.Errorf("the broken links are %q", got)
	}
}
