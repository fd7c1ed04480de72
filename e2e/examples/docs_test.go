package examples

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/landfall-agent/landfall/internal/userdata"
)

// shown is a configuration on a page, after as many blank lines as put it on its own line.
type shown struct {
	text string
	// fragment marks YAML without a header, which may be the image's settings.
	fragment bool
}

var (
	fenced       = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")
	hereDocument = regexp.MustCompile(`(?ms)<<-? ?'?\w+'?[^\n]*\n((?:#cloud-config|## template:|landfall:).*?)^[A-Z]+$`)
)

func configurations(page string) []shown {
	var all []shown
	for _, match := range fenced.FindAllStringSubmatchIndex(page, -1) {
		indent, language, text := page[match[2]:match[3]], page[match[4]:match[5]], page[match[6]:match[7]]
		text = strings.ReplaceAll("\n"+text, "\n"+indent, "\n")[1:]
		above := strings.Repeat("\n", strings.Count(page[:match[6]], "\n"))
		switch {
		case strings.HasPrefix(text, "#cloud-config"), strings.HasPrefix(text, "## template:"), strings.HasPrefix(text, "Content-Type:"):
			all = append(all, shown{text: above + text})
		case language == "yaml", language == "yml", strings.HasPrefix(text, "landfall:\n"), strings.HasPrefix(text, "landfall: {"):
			all = append(all, shown{text: above + text, fragment: true})
		default:
			for _, inner := range hereDocument.FindAllStringSubmatchIndex(text, -1) {
				body := text[inner[2]:inner[3]]
				all = append(all, shown{text: above + strings.Repeat("\n", strings.Count(text[:inner[2]], "\n")) + body, fragment: body[0] != '#'})
			}
		}
	}
	return all
}

func TestConfigurationsInTheDocsAreValid(t *testing.T) {
	checked := 0
	for _, name := range repositoryFiles(t, ".md") {
		for _, config := range configurations(read(t, name)) {
			checked++
			if problems := problemsOf(t, name, config); len(problems) > 0 {
				t.Error(problems)
			}
		}
	}
	if checked < 5 {
		t.Errorf("only %d configurations were found", checked)
	}
}

func problemsOf(t *testing.T, name string, config shown) userdata.Findings {
	input := userdata.Input{Name: name, UserData: []byte(config.text), Preview: true}
	// A seed's network-config is not cloud-config.
	if config.fragment && regexp.MustCompile(`(?m)^(version|instance-id):`).MatchString(config.text) {
		return nil
	}
	if config.fragment || strings.Contains(config.text, "# /etc/landfall/") {
		input = userdata.Input{Image: userdata.Image{Landfall: []userdata.File{{Name: name, Data: input.UserData}}}}
	}
	_, findings := userdata.Load(t.Context(), input)
	return findings
}

func TestTheDocsTestSeesMistakes(t *testing.T) {
	const page = "text\n```yaml\n#cloud-config\nhostnme: a\n```\n\n  ```yaml\n  landfall: {stepz: []}\n  ```\n```sh\ncat >a <<'EOF'\n#cloud-config\nruncmd: a\nEOF\n" +
		"cat >b <<EOF\nlandfall:\n  chekcs: []\nEOF\n```\n```\nlandfall: {deadline: soon}\n```\n"
	var lines []int
	for _, config := range configurations(page) {
		for _, problem := range problemsOf(t, "page", config) {
			lines = append(lines, problem.Line)
		}
	}
	if !slices.Equal(lines, []int{4, 8, 13, 17, 21}) {
		t.Errorf("mistakes were found on lines %v", lines)
	}
}

// repositoryFiles lists the files whose names end in one of the ways given, apart from
// test data and what a build writes.
func repositoryFiles(t *testing.T, endings ...string) (names []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS("../.."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".terraform", "bin", "dist", "node_modules", "testdata"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) }):
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}
